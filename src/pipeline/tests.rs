//! Cancelling a pipeline, and the two stages of a steep shrink.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::*;
use crate::kernel::Missing;
use crate::memory::Buffer;
use crate::plan::{Coords, Mode, Target};
use crate::sample::DType;

const SIDE: usize = 1024;

/// Shrinks a square of heights, in which every seventh is missing, to 8×8.
fn shrink(in_two_stages: bool) -> Pipeline<'static> {
    let heights: Vec<i16> = (0..SIDE * SIDE).map(|at| if at % 7 == 0 { -9999 } else { 500 }).collect();
    let data = Data::in_memory(Buffer::copy_of(bytemuck::cast_slice(&heights)).unwrap());
    let grids = Target::Size(vec![8]).grids(&[SIDE; 2], Coords::HalfPixel, false).unwrap();
    let operator = Operator::new(&grids, Mode::Auto, false, false).unwrap();
    let samples = Samples { planes: 1, channels: 1, colour: false, from: DType::I16, to: DType::I16 };
    let treatment = Treatment { missing: Missing::Keep, nodata: Some(-9999.0), ..Treatment::default() };
    if in_two_stages {
        let [first, second] = Resampler::in_two_stages(&operator, samples, &treatment).unwrap().unwrap();
        Pipeline { first_stage: Some(first), ..Pipeline::new(data, second) }
    } else {
        Pipeline::new(data, Resampler::new(&operator, samples, treatment).unwrap())
    }
}

#[test]
fn holes_stay_in_place_through_one_stage_or_two() {
    let nearest = |output: usize| output * SIDE / 8 + SIDE / 16;
    let height =
        |at: usize| if (nearest(at / 8) * SIDE + nearest(at % 8)).is_multiple_of(7) { -9999 } else { 500 };
    for in_two_stages in [false, true] {
        let found = shrink(in_two_stages).collect(64 * 2).unwrap();
        assert_eq!(bytemuck::cast_slice::<u8, i16>(&found), (0..64).map(height).collect::<Vec<i16>>());
    }
}

#[test]
fn a_failed_check_stops_the_reading_in_either_stage() {
    for in_two_stages in [false, true] {
        let (calls, read) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
        let (mut pipeline, counter) = (shrink(in_two_stages), read.clone());
        pipeline.watch.push(Box::new(move |_, rows| _ = counter.fetch_add(rows.len(), Relaxed)));
        pipeline.check = Some(Arc::new(move || {
            anyhow::ensure!(calls.fetch_add(1, Relaxed) < 3, "cancelled");
            Ok(())
        }));
        assert_eq!(pipeline.collect(64 * 2).err().unwrap().to_string(), "cancelled");
        assert!(read.load(Relaxed) < SIDE * SIDE / 2);
    }
}

#[test]
fn an_inspector_can_fail_the_run() {
    let mut pipeline = shrink(false);
    pipeline.inspect.push(Box::new(|_, _| anyhow::bail!("seen enough")));
    assert_eq!(pipeline.collect(64 * 2).err().unwrap().to_string(), "seen enough");
}
