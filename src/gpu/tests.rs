//! The real kernel against the CPU in f64. A software Vulkan driver is enough to run these.

use fastrand::Rng;
use ndarray::{Array, ArrayD, array};

use super::{Card, Chain};
use crate::{Coords, Device, Error, GpuArray, Mode, Plan, Resize};

fn noise(shape: &[usize]) -> ArrayD<f32> {
    let mut random = Rng::with_seed(1);
    Array::from_shape_simple_fn(shape, || 2.0 * random.f32() - 1.0)
}

#[track_caller]
fn assert_close(found: &ArrayD<f32>, expected: &ArrayD<f64>, what: &Plan) {
    assert_eq!(found.shape(), expected.shape());
    let scale =
        expected.iter().filter(|value| value.is_finite()).fold(1.0, |most, value| value.abs().max(most));
    for (at, (&found, &expected)) in found.iter().zip(expected).enumerate() {
        let agrees = (f64::from(found) - expected).abs() <= 1e-5 * scale
            || !found.is_finite() && !expected.is_finite();
        assert!(agrees, "sample {at} is {found}, not {expected}, for {what:?}");
    }
}

/// Resident and in small slabs, which must give the same bits, forward and backward.
fn check(resize: Resize, batch: usize, lengths: &[usize], channels: usize, prepare: fn(&mut ArrayD<f32>)) {
    let plan = resize.channels_last(true).plan(lengths).unwrap();
    for (lengths, backward) in [(lengths.to_vec(), false), (plan.output_lengths(), true)] {
        let mut x = noise(&[&[batch], &lengths[..], &[channels]].concat());
        prepare(&mut x);
        let (precise, resident) = (x.mapv(f64::from), GpuArray::upload(x.view()).unwrap());
        let (expected, found, operator) = match backward {
            false => (plan.forward(precise.view()), resident.forward(&plan), plan.operator),
            true => {
                (plan.backward(precise.view()), resident.backward(&plan), plan.operator.transposed().unwrap())
            }
        };
        let found = found.unwrap().download().unwrap();
        assert_close(&found, &expected.unwrap(), &plan);

        let mut chain = Chain::new(&operator, channels).unwrap();
        chain.slab_samples = x.len().min(found.len()) / 3;
        let [from, to] = [&x, &found].map(|array| array.shape()[array.ndim() - 2] * channels);
        let mut slabs = Vec::<u8>::new();
        for start in (0..found.len() / to).step_by(chain.slab_rows()) {
            let rows = start..(found.len() / to).min(start + chain.slab_rows());
            let slab = chain.run_slab(rows, &mut |rows| {
                chain.card.upload(x.as_slice().unwrap()[rows.start * from..rows.end * from].to_vec())
            });
            chain.card.download(&slab.unwrap(), |bytes| slabs.extend(bytes)).unwrap();
        }
        assert!(
            slabs == bytemuck::cast_slice::<f32, u8>(found.as_slice().unwrap()),
            "slabs differ for {plan:?}"
        );
    }
}

#[test]
fn every_mode_agrees_with_the_cpu() {
    use Mode::*;
    let mut random = Rng::with_seed(2);
    for mode in [Auto, Nearest, NearestExact, Linear, Cubic, Lanczos, Area, BSpline] {
        for (rank, channels) in [(1, 2), (2, 1), (2, 3), (2, 40), (3, 1), (3, 4)] {
            let lengths: Vec<usize> = (0..rank).map(|_| random.usize(5..[900, 150, 30][rank - 1])).collect();
            let scales: Vec<f64> = (0..rank).map(|_| 0.2 + 2.2 * random.f64()).collect();
            let coords = [Coords::HalfPixel, Coords::AlignCorners, Coords::Asymmetric][random.usize(..3)];
            let antialias = matches!(mode, Linear | Cubic) && random.bool();
            let resize = Resize::scale(&scales).mode(mode).coords(coords).antialias(antialias);
            check(resize, random.usize(1..4), &lengths, channels, |_| {});
        }
    }
}

#[test]
fn long_sums_and_rows_without_weight_are_right() {
    check(Resize::size(&[2]), 1, &[300_000], 1, |_| {});
    check(Resize::size(&[3, 700]).mode(Mode::Lanczos), 2, &[500, 4], 3, |_| {});
    check(Resize::size(&[2, 3, 2]).mode(Mode::Area), 2, &[200, 150, 140], 1, |_| {});
    check(Resize::size(&[2, 2, 3]).mode(Mode::Linear), 2, &[30, 40, 2000], 1, |_| {});
    check(Resize::cover(&[5, 40]).mode(Mode::Cubic), 3, &[60, 20], 1, |_| {});
    check(Resize::scale(&[1.0]), 1, &[1, 1], 1, |_| {});
}

#[test]
fn a_grid_of_over_32768_cubes_is_covered() {
    check(Resize::scale(&[2.0]).mode(Mode::Linear), 70_001, &[2, 2], 1, |_| {});
}

#[test]
fn nan_reaches_only_the_outputs_that_weigh_it() {
    let spoil = |x: &mut ArrayD<f32>| x.iter_mut().step_by(97).for_each(|value| *value = f32::NAN);
    check(Resize::scale(&[3.0]).mode(Mode::Linear), 2, &[20, 30], 1, spoil);
    check(Resize::scale(&[0.3]).mode(Mode::Linear), 2, &[20, 30, 40], 2, spoil);
}

#[test]
fn nearest_copies_bits() {
    let x = array![-0.0, 1e-42, f32::INFINITY, f32::from_bits(0x7fc0_1234)];
    let plan = Resize::scale(&[2.0]).mode(Mode::Nearest).device(Device::Gpu).plan(&[4]).unwrap();
    let bits: Vec<u32> = plan.forward(x.view()).unwrap().iter().map(|value| value.to_bits()).collect();
    assert_eq!(bits, x.iter().flat_map(|value| [value.to_bits(); 2]).collect::<Vec<_>>());
}

#[test]
fn host_arrays_larger_than_a_slab_agree_with_the_cpu() {
    let resize = Resize::size(&[3000, 3001]).mode(Mode::Linear);
    let x = noise(&[700, 900]).mapv(|value| (value * 30000.0) as i16);
    let [cpu, gpu] = [Device::Cpu, Device::Gpu]
        .map(|device| resize.clone().device(device).plan(&[700, 900]).unwrap().forward(x.view()).unwrap());
    assert!(cpu.iter().zip(&gpu).all(|(a, b)| a.abs_diff(*b) <= 1));
}

#[test]
fn what_the_gpu_lacks_is_an_error() {
    let plan = |mode| Resize::scale(&[2.0]).mode(mode).device(Device::Gpu).plan(&[2]).unwrap();
    assert!(matches!(plan(Mode::Label).forward(array![1u8, 2].view()), Err(Error::NotOnGpu(_))));
    assert!(matches!(plan(Mode::Linear).forward(array![1f64, 2.0].view()), Err(Error::NotOnGpu(_))));
    assert!(matches!(plan(Mode::Nearest).forward(array![1i32, 2].view()), Err(Error::NotOnGpu(_))));
    let x = GpuArray::upload(noise(&[1 << 16, 2]).view()).unwrap();
    let huge = Resize::size(&[1 << 16]).plan(&[2]).unwrap();
    assert!(matches!(x.forward(&huge), Err(Error::TooLargeForGpu { .. })));
    assert_eq!(x.download().unwrap(), noise(&[1 << 16, 2]));
}

#[test]
fn an_empty_batch_stays_empty() {
    let plan = Resize::scale(&[2.0]).plan(&[3]).unwrap();
    let y = GpuArray::upload(noise(&[0, 3]).view()).unwrap().forward(&plan).unwrap();
    assert_eq!(y.download().unwrap().shape(), [0, 6]);
}

#[test]
#[ignore = "the other tests would share the card, so it runs alone"]
fn memory_is_taken_as_needed_and_goes_back_with_the_last_array() {
    // More than one piece of a download.
    let (card, x) = (Card::get().unwrap(), noise(&[3, 3_000_001]));
    let (bytes, resident) = (4 * x.len() as u64, GpuArray::upload(x.view()).unwrap());
    assert!(resident.download().unwrap() == x);
    assert!((bytes..2 * bytes).contains(&card.reserved_bytes()), "{}", card.reserved_bytes());
    drop(resident);
    assert_eq!(card.reserved_bytes(), 0);
}
