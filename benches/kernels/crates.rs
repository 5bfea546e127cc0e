//! The peers that are Rust crates. They do 2D forward jobs, a plane at a time, and always antialias.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fast_image_resize as fir;
use pic_scale::{ImageSize, ImageStore, ImageStoreMut, ResamplingFunction, Scaler, ThreadingPolicy};
use upsamp::Mode;

use crate::support::{Job, best_ms};

fn filters(job: &Job) -> Option<(fir::ResizeAlg, ResamplingFunction)> {
    let enlarges = job.from.iter().zip(&job.to).all(|(from, to)| to >= from);
    let convolution = fir::ResizeAlg::Convolution;
    match (job.mode, job.antialias) {
        _ if job.backward || job.from.len() != 2 => None,
        (Mode::NearestExact, _) => Some((fir::ResizeAlg::Nearest, ResamplingFunction::Nearest)),
        (Mode::Linear, antialias) if antialias || enlarges => {
            Some((convolution(fir::FilterType::Bilinear), ResamplingFunction::Bilinear))
        }
        (Mode::Cubic, true) => {
            Some((convolution(fir::FilterType::CatmullRom), ResamplingFunction::CatmullRom))
        }
        (Mode::Lanczos, _) => Some((convolution(fir::FilterType::Lanczos3), ResamplingFunction::Lanczos3)),
        _ => None,
    }
}

fn planes<'a, T: Pod>(
    job: &Job,
    from: &'a [u8],
    to: &'a mut [u8],
) -> impl Iterator<Item = (&'a [T], &'a mut [T])> {
    let (from, to) = (from.chunks(from.len() / job.planes), to.chunks_mut(to.len() / job.planes));
    from.map(cast_slice).zip(to.map(cast_slice_mut))
}

pub fn fast_image_resize(job: &Job, from: &[u8], to: &mut [u8]) -> Option<f64> {
    use fir::PixelType::*;
    let types = match job.dtype {
        "u8" => [U8, U8x2, U8x3, U8x4],
        "u16" => [U16, U16x2, U16x3, U16x4],
        "f32" => [F32, F32x2, F32x3, F32x4],
        _ => return None,
    };
    let pixel = *types.get(job.channels - 1)?;
    let options = fir::ResizeOptions::new().resize_alg(filters(job)?.0).use_alpha(false);
    let mut resizer = fir::Resizer::new();
    Some(best_ms(|| {
        for (from, to) in planes(job, from, to) {
            let from =
                fir::images::ImageRef::new(job.from[1] as u32, job.from[0] as u32, from, pixel).unwrap();
            let mut to =
                fir::images::Image::from_slice_u8(job.to[1] as u32, job.to[0] as u32, to, pixel).unwrap();
            resizer.resize(&from, &mut to, &options).unwrap();
        }
    }))
}

pub fn pic_scale(job: &Job, threads: usize, from: &[u8], to: &mut [u8]) -> Option<f64> {
    let policy = if threads == 1 { ThreadingPolicy::Single } else { ThreadingPolicy::Fixed(threads) };
    let scaler = Scaler::new(filters(job)?.1).set_threading_policy(policy);
    let [input, output] = [&job.from, &job.to].map(|lengths| ImageSize::new(lengths[1], lengths[0]));
    macro_rules! time {
        ($plan:ident $(, $argument:expr)*) => {{
            let plan = scaler.$plan(input, output $(, $argument)*).ok()?;
            let mut scratch = plan.alloc_scratch();
            best_ms(|| {
                for (from, to) in planes(job, from, to) {
                    let mut from = ImageStore::borrow(from, input.width, input.height).unwrap();
                    let mut to = ImageStoreMut::borrow(to, output.width, output.height).unwrap();
                    (from.bit_depth, to.bit_depth) = (16, 16);
                    plan.resample_with_scratch(&from, &mut to, &mut scratch).unwrap();
                }
            })
        }};
    }
    Some(match (job.dtype, job.channels) {
        ("u8", 1) => time!(plan_planar_resampling),
        ("u8", 3) => time!(plan_rgb_resampling),
        ("u8", 4) => time!(plan_rgba_resampling, false),
        ("u16", 1) => time!(plan_planar_resampling16, 16),
        ("u16", 3) => time!(plan_rgb_resampling16, 16),
        ("u16", 4) => time!(plan_rgba_resampling16, false, 16),
        ("i16", 1) => time!(plan_planar_resampling_s16, 16),
        ("f32", 1) => time!(plan_planar_resampling_f32),
        ("f32", 3) => time!(plan_rgb_resampling_f32),
        ("f32", 4) => time!(plan_rgba_resampling_f32, false),
        _ => return None,
    })
}
