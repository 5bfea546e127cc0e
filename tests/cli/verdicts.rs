//! What `auto` takes for a label map, on files that are drawn here.

use png::ColorType::{self, Grayscale, Rgb, Rgba};

use crate::harness::{Folder, text};

const SIDE: usize = 120;

fn draw<const N: usize>(
    folder: &Folder,
    name: &str,
    colour: ColorType,
    pixel: impl Fn(usize, usize) -> [u8; N],
) {
    let pixels: Vec<u8> = (0..SIDE * SIDE).flat_map(|at| pixel(at / SIDE, at % SIDE)).collect();
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, SIDE as u32, SIDE as u32);
    encoder.set_color(colour);
    encoder.write_header().unwrap().write_image_data(&pixels).unwrap();
    folder.write(name, &file);
}

/// From the centre of the picture.
fn radius(y: usize, x: usize) -> f64 {
    (y as f64 - 59.3).hypot(x as f64 - 59.6)
}

/// 1 in a disc, 2 in a corner, and 0 elsewhere.
fn class(y: usize, x: usize) -> usize {
    usize::from(radius(y, x) < 30.0) + 2 * usize::from(x + y < 50)
}

fn disc_on_white(y: usize, x: usize) -> [u8; 1] {
    [if radius(y, x) < 30.0 { 0 } else { 255 }]
}

fn is_label_map(folder: &Folder, name: &str) -> bool {
    folder.json(&format!("resize {name} out.npy --scale 0.7 --force"))["mode"] == "label"
}

#[test]
fn opaque_alpha_is_no_alpha() {
    let folder = Folder::new();
    for (alpha, expected) in [(255, true), (0, false)] {
        let colours = [[0, 0, 0, alpha], [220, 20, 60, 255], [0, 0, 142, 255]];
        draw(&folder, "in/a.png", Rgba, |y, x| colours[class(y, x)]);
        assert_eq!(is_label_map(&folder, "in/a.png"), expected, "alpha {alpha}");
    }
}

#[test]
fn numbers_may_start_anywhere_and_include_an_ignore_value() {
    let folder = Folder::new();
    for numbers in [[0i16, 5001, 5002], [-1, 1, 1], [11, 90, 42]] {
        let samples: Vec<i16> = (0..SIDE * SIDE).map(|at| numbers[class(at / SIDE, at % SIDE)]).collect();
        folder.write_npy("in/a.npy", "'<i2'", &[SIDE, SIDE], bytemuck::cast_slice(&samples));
        folder.ok("resize in/a.npy out.npy --scale 0.7 --force");
        assert_eq!(folder.tensor("out.npy").distinct(), folder.tensor("in/a.npy").distinct());
    }
}

#[test]
fn a_chart_keeps_its_lines_on_any_ground() {
    let folder = Folder::new();
    for ground in [[255; 3], [0; 3], [40, 44, 52]] {
        let shapes = [ground, [255, 0, 0], [0, 0, 255]];
        draw(
            &folder,
            "in/chart.png",
            Rgb,
            |y, x| if y % 20 == 9 { [0, 128, 0] } else { shapes[class(y, x)] },
        );
        folder.ok("resize in/chart.png out.npy --scale 0.25 --force");
        // The green of the last column, which crosses nothing but the six lines.
        let (side, values) = (SIDE / 4, folder.tensor("out.npy").values);
        let is_ground = |y: usize| values[(side + y) * side + side - 1] == f64::from(ground[1]);
        assert_eq!((1..side).filter(|&y| is_ground(y - 1) && !is_ground(y)).count(), 6, "{ground:?}");
    }
}

#[test]
fn a_name_breaks_a_tie() {
    let folder = Folder::new();
    for (name, expected) in [
        ("in/a.png", false),
        ("in/a_gtFine_labelIds.png", true),
        ("SegmentationClass/a.png", true),
        ("MASKS/a.png", true),
        ("unlabelled/segway_length.png", false),
    ] {
        draw(&folder, name, Grayscale, disc_on_white);
        assert_eq!(is_label_map(&folder, name), expected, "{name}");
    }
}

#[test]
fn a_bare_name_lies_in_the_current_folder_and_standard_input_in_none() {
    let folder = Folder::new();
    draw(&folder, "masks/a.png", Grayscale, disc_on_white);
    folder.write("masks/below/empty", b"");
    for (start, expected) in [
        ("upsamp resize a.png", true),
        ("upsamp resize ./a.png", true),
        ("cd below; upsamp resize ../a.png", true),
        ("upsamp resize - <a.png", false),
    ] {
        let output = folder.shell(&format!("cd masks; {start} out.png --scale 2 --force"));
        assert!(output.status.success(), "{start}");
        assert_eq!(text(&output.stderr).contains("label (auto)"), expected, "{start}");
    }
}

#[test]
fn a_name_does_not_make_labels_of_a_soft_matte() {
    let folder = Folder::new();
    draw(&folder, "masks/a.png", Grayscale, |y, x| [((30.0 - radius(y, x)) * 255.0) as u8]);
    assert!(!is_label_map(&folder, "masks/a.png"));
}

#[test]
fn sparse_counts_are_blended_and_thin_structures_are_not() {
    let (folder, side) = (Folder::new(), 20);
    let mut random = fastrand::Rng::with_seed(1);
    let counts = (0..side * side * side).map(|_| (0..5).filter(|_| random.u8(..50) == 0).count() as u8);
    // Four lines, each one voxel thick, run down the rows of some slices.
    let lines = (0..side * side * side)
        .map(|at| if at % side == 7 && at / side / side % 5 == 0 { 1 + at / 2000 } else { 0 } as u8);
    for (samples, expected) in [(counts.collect::<Vec<_>>(), false), (lines.collect(), true)] {
        folder.write_npy("in/a.npy", "'|u1'", &[1, 1, side, side, side], &samples);
        assert_eq!(is_label_map(&folder, "in/a.npy"), expected);
    }
}
