//! Targets, layouts, value options and gradients on `.npy` files.

use crate::harness::Folder;

/// Resizes a signal, and returns the result.
fn signal(values: &[f32], flags: &str) -> Vec<f64> {
    let folder = Folder::new();
    folder.write_f32("x.npy", &[values.len()], values);
    folder.ok(&format!("resize x.npy y.npy {flags}"));
    folder.tensor("y.npy").values
}

#[test]
fn targets_give_the_stated_shapes() {
    let folder = Folder::new();
    for (flags, shape) in [
        ("--scale 0.7", "[84,112,3]"),
        ("--scale 2×0.5", "[240,80,3]"),
        ("--size 50", "[50,50,3]"),
        ("--width 50", "[38,50,3]"),
        ("--height 1", "[1,1,3]"),
        ("--width 9 --height 7", "[7,9,3]"),
        ("--max-width 80 --max-height 30", "[30,40,3]"),
        ("--max-width 999", "[120,160,3]"),
        ("--like @pictures/orientation_6.jpg", "[26,19,3]"),
    ] {
        assert_eq!(
            folder.json(&format!("resize @photo.png out.png --force {flags}"))["output_shape"].to_string(),
            shape,
            "{flags}"
        );
    }
}

#[test]
fn like_matches_axes_as_conversions_do() {
    let folder = Folder::new();
    folder.ok("resize @pictures/rgb.png flat.nii --scale 1");
    for (input, like, shape) in [
        ("@photo.png out.png", "flat.nii", "[19,26,3]"),
        ("@volumes/t1.nii.gz a.nii", "@pictures/rgb.png", "[26,19,9]"),
        ("@peers/x.npy out.npy", "flat.nii", "[26,19]"),
        ("@volumes/t1.nii.gz b.nii", "@pooling/x3d.npy", "[5,4,7]"),
    ] {
        assert_eq!(
            folder.json(&format!("resize {input} --like {like}"))["output_shape"].to_string(),
            shape,
            "{input}"
        );
    }
}

#[test]
fn cover_crops_both_sides_equally() {
    let folder = Folder::new();
    folder.write_f32("x.npy", &[1, 6], &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
    folder.ok("resize x.npy y.npy --size 1x2 --cover --mode linear");
    assert_eq!(folder.tensor("y.npy").values, [2.0, 3.0]);
}

#[test]
fn a_shrink_too_steep_to_hold_its_input_weighs_alpha_all_the_same() {
    let (folder, side) = (Folder::new(), 3700);
    let row = |y: usize| if y.is_multiple_of(4) { [200, 100, 0, 240] } else { [9, 9, 9, 0] }.repeat(side);
    folder.write_npy("x.npy", "'|u1'", &[side, side, 4], &(0..side).map(row).collect::<Vec<_>>().concat());
    folder.ok("resize x.npy y.png --layout hwc --size 1 --mode area");
    assert_eq!(folder.samples("y.png").values, [200.0, 100.0, 0.0, 60.0]);
}

#[test]
fn a_whole_ratio_repeats_every_input_exactly() {
    assert_eq!(
        signal(&[1.0, 2.0, 3.0], "--scale 41 --mode nearest"),
        [[1.0; 41], [2.0; 41], [3.0; 41]].concat()
    );
}

#[test]
fn nan_is_contained_or_skipped() {
    let values = [1.5, f32::NAN, 3.5, 4.5];
    let nan_at = |result: Vec<f64>| {
        result.iter().map(|value| if value.is_nan() { 'n' } else { '.' }).collect::<String>()
    };
    assert_eq!(nan_at(signal(&values, "--size 7 --align-corners --mode cubic")), ".nnn.n.");
    assert_eq!(signal(&values, "--scale 2 --skip-nan"), [1.5, 1.5, 1.5, 3.5, 3.5, 3.75, 4.25, 4.5]);
    assert_eq!(nan_at(signal(&values, "--size 7 --align-corners --skip-nan")), "..n....");
}

#[test]
fn values_are_clamped_and_mapped() {
    let edge = [0.0, 0.0, 1.0, 1.0];
    assert!(signal(&edge, "--scale 2 --mode cubic").iter().any(|value| *value > 1.0));
    assert!(
        signal(&edge, "--scale 2 --mode cubic --clamp 0,1").iter().all(|value| (0.0..=1.0).contains(value))
    );
    assert_eq!(signal(&[-2.0, 0.2, 9.0], "--scale 1 --dtype u8 --range 0,1"), [0.0, 51.0, 255.0]);
    assert_eq!(
        signal(&[-2.0, 8.0], "--scale 2 --mode nearest --dtype i16 --range auto"),
        [-32768.0, -32768.0, 32767.0, 32767.0]
    );
    assert_eq!(signal(&[-2.0, 300.0], "--scale 1 --dtype u8 --clamp 0,255"), [0.0, 255.0]);
}

#[test]
fn conversions_that_would_lose_values_are_refused() {
    let folder = Folder::new();
    for (values, word) in
        [([-1.0, 300.0], "from -1 to 300"), ([0.25, 1.0], "--range 0,1"), ([f32::NAN, 9.0], "NaN")]
    {
        folder.write_f32("x.npy", &[2], &values);
        folder.fails("resize x.npy y.npy --scale 2 --dtype u8", 1, &["x.npy", word]);
    }
    folder.fails("resize @peers/x.npy y.png --scale 2", 1, &["f32", "--dtype u8"]);
    folder.fails("resize @volumes/t1.nii.gz y.jpg --scale 2", 1, &["one picture"]);
}

#[test]
fn booleans_are_labels_and_an_empty_batch_is_fine() {
    let folder = Folder::new();
    folder.write_npy("b.npy", "'|b1'", &[1, 2], &[0, 1]);
    assert_eq!(folder.json("resize b.npy y.npy --scale 1x2")["mode"], "label");
    let result = folder.tensor("y.npy");
    assert_eq!((result.descr.as_str(), result.values), ("b1", vec![0.0, 0.0, 1.0, 1.0]));
    folder.write_f32("none.npy", &[0, 3, 4, 5], &[]);
    folder.ok("resize none.npy z.npy --scale 2");
    folder.ok("grad none.npy g.npy --scale 2");
    assert_eq!([folder.tensor("z.npy").shape, folder.tensor("g.npy").shape], [[0, 3, 8, 10], [0, 3, 4, 5]]);
}

#[test]
fn doubtful_tensors_are_refused_with_their_numbers() {
    let folder = Folder::new();
    for (descr, shape, flags, words) in [
        ("'|u1'", &[5, 6, 7][..], "", &["5x6x7", "--layout"][..]),
        ("'|u1'", &[1, 16, 16, 3], "", &["1x16x16x3", "nhwc"]),
        ("'|u1'", &[4, 5], "--layout chw", &["3 axes", "4x5"]),
        ("'|u1'", &[1, 1, 4, 5], "--mode trilinear", &["3 axes", "bilinear"]),
        ("'|u1'", &[1, 0, 4, 5], "", &["empty axis"]),
        ("'|O'", &[2], "", &["object"]),
        ("[('a', '<f4')]", &[2], "", &["structured"]),
    ] {
        folder.write_npy("x.npy", descr, shape, &[0; 768]);
        folder.fails(&format!("resize x.npy y.npy --scale 2 {flags}"), 1, words);
    }
}

#[test]
fn pictures_and_volumes_come_back_from_npy() {
    let folder = Folder::new();
    for (file, back) in [
        ("@pictures/rgba.png", "back.png"),
        ("@pictures/stack.tif", "back.tif"),
        ("@volumes/scaled_series.nii", "back.nii"),
    ] {
        folder.ok(&format!("resize {file} x.npy --scale 1 --force"));
        folder.ok(&format!("resize x.npy {back} --scale 1"));
        folder.samples(back).assert_close(&folder.tensor("x.npy"), 0.0, file);
    }
}

#[test]
fn a_gradient_of_ones_shows_how_much_each_input_counts() {
    let folder = Folder::new();
    let record = folder.json("grad 1x1x2x4 g.npy --scale 0.5 --mode nearest");
    assert_eq!(folder.tensor("g.npy").values, [1.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
    assert_eq!(
        ["min", "max", "sum", "no_gradient_share"].map(|key| record[key].as_f64().unwrap()),
        [0.0, 1.0, 2.0, 0.75]
    );
    let message = folder.ok("grad @pictures/rgba.png g.png --scale 1.5");
    assert!(message.contains("per-channel") && message.contains("colours run from"), "{message}");
    assert_eq!(folder.samples("g.png").shape, [1, 3, 19, 26]);
}

#[test]
fn a_gradient_is_the_transpose_across_formats_and_grids() {
    let folder = Folder::new();
    let dot = |a: &str, b: &str| {
        folder.samples(a).values.iter().zip(folder.samples(b).values).map(|(a, b)| a * b).sum::<f64>()
    };
    let like = "--like @volumes/reference.nii.gz";
    for (x, y, gradient, flags) in [
        ("@volumes/t1.nii.gz", "y.nii", "g.nii.gz", format!("{like} --mode bspline")),
        ("@volumes/t1.nii.gz", "y.npy", "g.npy", format!("{like} --mode nearest")),
        ("@pictures/orientation_6.jpg", "y.npy", "g.tif", "--scale 1.3 --mode lanczos".to_owned()),
    ] {
        folder.ok(&format!("resize {x} {y} {flags} --dtype f32 --force"));
        folder.ok(&format!("grad {x} {gradient} {flags} --grad-output {y} --check"));
        assert!((dot(x, gradient) / dot(y, y) - 1.0).abs() < 1e-6, "{x} {flags}");
    }
    assert_eq!(folder.json("info g.nii.gz")["sform"], folder.json("info @volumes/t1.nii.gz")["sform"]);
}

#[test]
fn gradients_and_masks_of_the_wrong_shape_or_range_are_named() {
    let folder = Folder::new();
    folder.fails("grad 8x11 g.npy --scale 2 --grad-output @peers/x.npy", 1, &["axis W", "20, not 22"]);
    folder.fails("grad 8x10 g.npy --scale 2 --mode label", 2, &["no gradient"]);
    folder.fails(
        "unpool @pooling/pooled2d.npy y.npy --mask @pooling/x2d.npy --scale 2",
        1,
        &["axis H", "7, not 3"],
    );
    folder.fails(
        "unpool @pooling/pooled2d.npy y.npy --mask @pooling/mask2d.npy --size 3x4",
        1,
        &["3x4", "0 to 11"],
    );
    folder.fails("unpool @peers/x.npy y.npy --mask @peers/x.npy --scale 2", 1, &["not an index"]);
    folder.fails("unpool @peers/x.npy y.npy --mask @peers/mask.npy --scale 3 --pad-out", 2, &["scale of 2"]);
}
