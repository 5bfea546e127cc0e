//! Each clause of the rule, on drawn data, and the figures that it rests on.

use std::path::Path;

use super::Verdict::{CannotTell, LabelMap, NotOne};
use super::evidence::Evidence;
use super::{Judgement, Subject, Verdict, count_values, judge};
use crate::format::Data;
use crate::memory::Buffer;
use crate::sample::DType;

const SIDE: usize = 96;
const BLACK: [u8; 3] = [0; 3];
const RED: [u8; 3] = [220, 20, 60];
const BLUE: [u8; 3] = [0, 0, 142];

/// Samples with their description.
struct Sample {
    subject: Subject<'static>,
    values: Vec<f64>,
}

impl Sample {
    fn new(dtype: DType, lengths: [usize; 3], values: Vec<f64>) -> Self {
        let channels = values.len() / lengths.iter().product::<usize>();
        let subject = Subject {
            dtype,
            planes: 1,
            lengths,
            channels,
            is_colour: true,
            has_alpha: channels == 4,
            palette: None,
            zero_is_white: false,
            scaling: None,
            nodata: None,
            declares_labels: false,
            is_complex: false,
            is_volume: lengths[0] > 1,
        };
        Self { subject, values }
    }

    fn with(mut self, change: impl FnOnce(&mut Subject<'static>)) -> Self {
        change(&mut self.subject);
        self
    }

    fn bytes(&self) -> Vec<u8> {
        self.values.iter().flat_map(|&value| self.subject.dtype.bytes_of(value)).collect()
    }

    fn data(&self) -> Data {
        Data::in_memory(Buffer::copy_of(&self.bytes()).unwrap())
    }

    fn judged_as(&self, name: &str) -> Judgement {
        judge(self.data(), &self.subject, Path::new(name)).unwrap().0
    }

    fn verdict(&self) -> Verdict {
        self.judged_as("-").verdict
    }
}

fn grey(dtype: DType, mut value: impl FnMut(usize, usize) -> f64) -> Sample {
    Sample::new(dtype, [1, SIDE, SIDE], (0..SIDE * SIDE).map(|at| value(at / SIDE, at % SIDE)).collect())
}

fn colour<const N: usize>(mut pixel: impl FnMut(usize, usize) -> [u8; N]) -> Sample {
    let values = (0..SIDE * SIDE).flat_map(|at| pixel(at / SIDE, at % SIDE)).map(f64::from);
    Sample::new(DType::U8, [1, SIDE, SIDE], values.collect())
}

fn volume(dtype: DType, mut value: impl FnMut(usize, usize, usize) -> f64) -> Sample {
    let side = 24;
    let values = (0..side * side * side).map(|at| value(at / side / side, at / side % side, at % side));
    Sample::new(dtype, [side; 3], values.collect())
}

fn distance(y: usize, x: usize, centre: f64) -> f64 {
    (y as f64 - centre).hypot(x as f64 - centre)
}

/// 1 and 2 in two discs, and 0 around them.
fn discs(y: usize, x: usize) -> usize {
    usize::from(distance(y, x, 30.0) < 16.0) + 2 * usize::from(distance(y, x, 65.0) < 20.0)
}

fn grey_discs(dtype: DType, values: [f64; 3]) -> Sample {
    grey(dtype, |y, x| values[discs(y, x)])
}

/// The same number below `count` for the same place, and unrelated ones for different places.
fn noise(place: [usize; 3], count: usize) -> usize {
    fastrand::Rng::with_seed((place[0] << 40 | place[1] << 20 | place[2]) as u64).usize(..count)
}

#[test]
fn the_figures_are_those_counted_by_hand() {
    let rows = [[0, 0, 0, 5, 9, 9, 9, 9], [0, 0, 0, 0, 9, 9, 0, 0]];
    let sample = Sample::new(DType::U8, [1, 2, 8], rows.as_flattened().iter().map(|&n| n.into()).collect());
    // Rows may arrive together or one by one.
    for step in [8, 16] {
        let mut evidence = Evidence::new(&sample.subject);
        for rows in sample.bytes().chunks(step) {
            evidence.add(rows).unwrap();
        }
        assert_eq!((evidence.tallies.len(), evidence.runs), (3, 6));
        assert_eq!((evidence.flat(), evidence.continued()), (1.0 / 3.0, 1.0));
        assert_eq!((evidence.soft(), evidence.specks(), evidence.straight()), (0.25, 0.5, 0.75));
        assert_eq!(evidence.emptiness(), 9.0 / 16.0);
    }
}

#[test]
fn fractions_are_no_labels_but_a_scale_factor_may_leave_labels_nearly_whole() {
    assert_eq!(grey_discs(DType::F32, [0.0, 1.0, 2.5]).verdict(), NotOne);
    let full = f64::from(i32::MAX);
    let scaled = |slope| grey_discs(DType::I32, [0.0, full, full]).with(|it| it.scaling = Some([slope, 0.0]));
    assert!(scaled(0.99999997 / full).judged_as("-").is_binary);
    assert_eq!(scaled(0.99999997 / full).verdict(), LabelMap);
    assert_eq!(scaled(0.99 / full).verdict(), NotOne);
}

#[test]
fn a_declaration_or_only_0_and_1_settles_it() {
    let noisy = |count| grey(DType::U8, |y, x| noise([0, y, x], count) as f64);
    assert_eq!(noisy(2).verdict(), LabelMap);
    assert_eq!(noisy(200).verdict(), NotOne);
    assert_eq!(noisy(200).with(|it| it.declares_labels = true).verdict(), LabelMap);
    assert_eq!(noisy(2).with(|it| it.is_complex = true).verdict(), NotOne);
}

#[test]
fn an_empty_or_nearly_empty_mask_is_left_open() {
    for value in [0.0, 7.0, 255.0, f64::NAN] {
        assert_eq!(grey(DType::F32, |_, _| value).verdict(), CannotTell, "{value}");
    }
    assert_eq!(grey(DType::U8, |_, _| 1.0).verdict(), LabelMap);
    let dots = |y, x| if y % 20 == 9 && x % 20 == 9 { [RED, BLUE][y / 20 % 2] } else { BLACK };
    assert_eq!(colour(dots).verdict(), CannotTell);
}

#[test]
fn missing_samples_are_no_evidence() {
    let lowest = -3.4e38;
    assert_eq!(grey_discs(DType::F32, [f64::NAN, 3.0, 8.0]).verdict(), LabelMap);
    assert_eq!(grey_discs(DType::F32, [lowest, 3.0, 8.0]).verdict(), NotOne);
    let judgement =
        grey_discs(DType::F32, [lowest, 3.0, 8.0]).with(|it| it.nodata = Some(lowest)).judged_as("-");
    assert_eq!((judgement.verdict, judgement.few_values), (LabelMap, Some(2)));
}

#[test]
fn values_are_counted_without_a_verdict() {
    let count = |sample: Sample| {
        let judgement = count_values(sample.data(), &sample.subject).unwrap().0;
        (judgement.verdict, judgement.few_values, judgement.is_binary)
    };
    assert_eq!(count(grey_discs(DType::F32, [-0.0, 0.0, 1.0])), (NotOne, Some(2), true));
    assert_eq!(count(grey_discs(DType::U8, [0.0, 1.0, 2.0])), (NotOne, Some(3), false));
    assert_eq!(count(grey_discs(DType::F32, [0.0, 1.0, 1.5])), (NotOne, None, false));
    assert_eq!(count(grey(DType::U8, |_, x| x as f64)), (NotOne, None, false));
}

#[test]
fn soft_borders_dithering_and_gradients_are_no_labels_under_any_name() {
    let antialiased = grey(DType::U8, |y, x| (30.0 - distance(y, x, 47.3)).clamp(0.0, 1.0) * 255.0);
    let dithered = colour(|y, x| [BLACK, RED, BLUE][noise([0, y, x], 3)]);
    let gradient = grey(DType::U8, |y, _| y as f64);
    let contours = grey(DType::U16, |y, x| 1500.0 + (distance(y, x, 20.0) / 3.0).floor());
    for (n, sample) in [antialiased, dithered, gradient].iter().enumerate() {
        assert_eq!(sample.judged_as("masks/1.png").verdict, NotOne, "{n}");
    }
    assert_ne!(contours.verdict(), LabelMap);
}

#[test]
fn a_sprite_is_left_open_however_it_is_shaded() {
    let values = (0..16 * 16).flat_map(|at| [BLACK, RED, BLUE][noise([0, 0, at], 3)]).map(f64::from);
    assert_eq!(Sample::new(DType::U8, [1, 16, 16], values.collect()).verdict(), CannotTell);
}

#[test]
fn the_more_it_could_be_a_picture_the_wider_its_regions_must_be() {
    // Slanted stripes have runs of one length, and no straight borders.
    let stripe = |y: usize, x: usize, len: usize| (x + y) / len % 3;
    let greys = |dtype, values: [f64; 3], len| grey(dtype, |y, x| values[stripe(y, x, len)]).verdict();
    assert_eq!(greys(DType::U8, [11.0, 42.0, 90.0], 3), LabelMap);
    assert_eq!(greys(DType::I32, [0.0, 5001.0, 5002.0], 3), LabelMap);
    assert_eq!(greys(DType::U8, [0.0, 120.0, 180.0], 3), CannotTell);
    assert_eq!(greys(DType::U8, [0.0, 120.0, 180.0], 5), LabelMap);
    let colours = |len| colour(|y, x| [BLACK, RED, BLUE][stripe(y, x, len)]).verdict();
    assert_eq!((colours(5), colours(12)), (CannotTell, LabelMap));
}

#[test]
fn paper_transparency_ruled_lines_and_blocks_leave_it_to_the_name() {
    let on_paper = colour(|y, x| [[240; 3], RED, BLUE][discs(y, x)]);
    let fax = grey_discs(DType::U8, [0.0, 255.0, 255.0]).with(|it| it.zero_is_white = true);
    let icon = colour(|y, x| [[0; 4], [255, 0, 0, 255], [0, 0, 255, 255]][discs(y, x)]);
    let chart = colour(|y, x| if y % 30 == 15 { [0, 255, 0] } else { [BLACK, RED, BLUE][discs(y, x)] });
    let code = colour(|y, x| [RED, BLUE][noise([0, y / 8, x / 8], 2)]);
    for (n, sample) in [on_paper, fax, icon, chart, code].iter().enumerate() {
        assert_eq!(sample.verdict(), CannotTell, "{n}");
        assert_eq!(sample.judged_as("masks/1.png").verdict, LabelMap, "{n}");
    }
}

#[test]
fn the_ground_is_what_lies_at_the_sides_and_not_the_commonest_value() {
    let close_up = grey(DType::U8, |y, x| if distance(y, x, 47.5) < 44.0 { 255.0 } else { 0.0 });
    assert_eq!(close_up.verdict(), LabelMap);
}

#[test]
fn a_palette_is_judged_by_its_colours() {
    let indexed =
        |palette| grey_discs(DType::U8, [0.0, 1.0, 1.0]).with(|it| it.palette = Some(palette)).judged_as("-");
    let on_black = indexed(&[[0, 0, 0, 255], [128, 0, 0, 255], [0; 4]]);
    assert_eq!((on_black.verdict, on_black.is_binary), (LabelMap, false));
    assert_eq!(indexed(&[[255; 4], [0, 0, 0, 255]]).verdict, CannotTell);
}

#[test]
fn a_tensors_channels_are_judged_one_by_one() {
    let one_hot = colour(|y, x| [0, 1, 2].map(|class| u8::from(discs(y, x) == class)));
    assert!(one_hot.with(|it| it.is_colour = false).judged_as("-").is_binary);
}

#[test]
fn a_volume_needs_two_values_or_patches() {
    let sparse =
        |z, y, x, count| if noise([z, y, x], 20) == 0 { 1 + noise([x, y, z], count) } else { 0 } as f64;
    assert_eq!(volume(DType::U8, |z, y, x| 255.0 * sparse(z, y, x, 1)).verdict(), LabelMap);
    assert_eq!(volume(DType::U16, |z, y, x| sparse(z, y, x, 3)).verdict(), CannotTell);
    assert_eq!(volume(DType::I16, |z, y, x| noise([z / 4, y / 4, x / 4], 900) as f64).verdict(), LabelMap);
    assert_eq!(volume(DType::I16, |z, y, x| noise([z, y, x], 900) as f64).verdict(), NotOne);
    assert_eq!(volume(DType::I16, |z, _, _| z as f64).verdict(), NotOne);
}

#[test]
fn thin_layers_of_tissue_are_labels_though_they_lie_in_order() {
    let tissue =
        |_, y, x| [9.0, 7.0, 5.0].iter().filter(|&&radius| distance(y, x, 11.5) < radius).count() as f64;
    assert_eq!(volume(DType::U8, tissue).verdict(), LabelMap);
}
