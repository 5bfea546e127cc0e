//! The default filter, the recipes for data sets, and the hints on sizes and modes.

use serde_json::{Value, json};

use crate::golden::{cases, check};
use crate::harness::{Folder, Tensor};

/// The channels of one pixel of a picture that was read as N×C×H×W.
fn pixel(picture: &Tensor, row: usize, column: usize) -> Vec<f64> {
    let [_, _, height, width] = picture.shape[..] else { panic!("{:?} is no picture", picture.shape) };
    picture.values.iter().skip(row * width + column).step_by(height * width).copied().collect()
}

fn numbers(list: &Value) -> Vec<f64> {
    serde_json::from_value(list.clone()).unwrap()
}

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    let is_near = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_near && found.len() == expected.len(), "{found:?} is not {expected:?}");
}

#[test]
fn the_recipes_match_torchvision_opencv_and_matlabs_rule() {
    for case in cases("recipes") {
        let folder = check(&case, "out.npy");
        if case["scale"].is_array() {
            let record = folder.json(&case["command"].as_str().unwrap().replace("OUT", "boxed.png"));
            for key in ["scale", "offset"] {
                assert_near(&numbers(&record[key]), &numbers(&case[key]), 1e-12);
            }
        }
    }
}

#[test]
fn auto_is_cubic_for_pictures_to_look_at_and_linear_for_measurements() {
    let folder = Folder::new();
    folder.ok("resize @photo.png tensor.npy --scale 1");
    folder.ok("resize @pictures/grey.jpg grey16.png --scale 1 --dtype u16 --range 0,255");
    let pictures = ["@photo.png", "@pictures/grey.jpg", "@pictures/rgb16_interlaced.png"];
    let measurements = [
        "grey16.png",
        "tensor.npy",
        "@pictures/float_big.tif",
        "@pictures/stack.tif",
        "@pictures/four_bands.tif",
    ];
    for (inputs, mode) in [(&pictures[..], "cubic"), (&measurements, "linear")] {
        for input in inputs {
            let resize = format!("resize {input} --scale 0.6x1.5 --force");
            assert_eq!(folder.json(&format!("{resize} auto.tif"))["mode"], mode, "{input}");
            folder.ok(&format!("{resize} named.tif --mode {mode} --antialias"));
            folder.samples("auto.tif").assert_close(&folder.samples("named.tif"), 1e-3, input);
        }
    }
    assert_eq!(folder.json("grad @photo.png gradient.npy --scale 0.5")["mode"], "linear");
}

#[test]
fn autos_overshoot_is_held_to_the_inputs_range() {
    let folder = Folder::new();
    let extremes = |flags: &str| {
        folder.ok(&format!("resize @pictures/text.png out.npy --scale 3 --dtype f32 --force {flags}"));
        let values = folder.tensor("out.npy").values.into_iter();
        values.fold([f64::MAX, f64::MIN], |[low, high], value| [low.min(value), high.max(value)])
    };
    let [low, high] = extremes("--mode cubic --antialias");
    assert!(low < 0.0 && high > 255.0, "the named mode gives {low} to {high}");
    assert_eq!([extremes(""), extremes("--clamp 20,999")], [[0.0, 255.0], [20.0, 255.0]]);
}

#[test]
fn auto_keeps_to_the_grid_where_pytorchs_antialiasing_leaves_it() {
    let folder = Folder::new();
    folder.ok("resize @photo.png corners.npy --scale 2 --align-corners");
    let (photo, large) = (folder.samples("@photo.png"), folder.tensor("corners.npy"));
    assert_eq!(
        [pixel(&large, 0, 0), pixel(&large, 239, 319)],
        [pixel(&photo, 0, 0), pixel(&photo, 119, 159)]
    );
}

#[test]
fn the_record_says_where_a_point_goes() {
    let (folder, mut dot) = (Folder::new(), [0.0; 40 * 60]);
    dot[22 * 60 + 27] = 0.5;
    folder.write_f32("dot.npy", &[40, 60], &dot);
    let targets = [
        "--short-side 120 --canvas 101",
        "--long-side 120 --canvas 133",
        "--size 160x90 --cover",
        "--scale 3x2 --coords asymmetric",
        "--size 79x119 --align-corners --mode linear --antialias",
    ];
    for target in targets {
        let record = folder.json(&format!("resize dot.npy out.npy --force {target}"));
        let (out, scale, offset) =
            (folder.tensor("out.npy"), numbers(&record["scale"]), numbers(&record["offset"]));
        // Linear interpolation at a whole ratio keeps the centre of mass.
        let mean = |index: &dyn Fn(usize) -> usize| {
            let moments = out.values.iter().enumerate().map(|(at, value)| (index(at) as f64 + 0.5) * value);
            moments.sum::<f64>() / out.values.iter().sum::<f64>()
        };
        let found = [mean(&|at| at / out.shape[1]), mean(&|at| at % out.shape[1])];
        assert_near(&found, &[22.5 * scale[0] + offset[0], 27.5 * scale[1] + offset[1]], 1e-4);
    }
    // A reduced decode does not show in it, and flipped axes have none.
    folder.ok("resize @photo.png big.jpg --scale 5");
    let record = folder.json("resize big.jpg small.png --short-side 60 --canvas 50");
    assert_eq!([&record["jpeg_reduction"], &record["scale"]], [&json!(4), &json!([0.1, 0.1])]);
    assert_eq!(numbers(&record["offset"]), [-5.0, -15.0]);
    assert!(folder.json("resize @volumes/t1.nii.gz turned.nii --orient PIR")["scale"].is_null());
}

#[test]
fn a_fill_is_a_value_a_colour_or_on_a_palette_mask_an_index() {
    let folder = Folder::new();
    let corner = |input: &str, flags: &str| {
        folder.ok(&format!("resize {input} out.png --canvas 200 --force {flags}"));
        folder.ok("resize out.png corner.npy --scale 1 --force --mode linear");
        pixel(&folder.tensor("corner.npy"), 0, 0)
    };
    assert_eq!(corner("@photo.png", "--fill #ff8000"), [255.0, 128.0, 0.0]);
    assert_eq!(corner("@pictures/rgba.png", "--scale 2 --fill 1,2,3"), [1.0, 2.0, 3.0, 255.0]);
    assert_eq!(corner("@pictures/rgb16_interlaced.png", "--fill 1,2,255"), [257.0, 514.0, 65535.0]);
    // Pillow's grey of pure red.
    assert_eq!(corner("@pictures/grey.jpg", "--fill 255,0,0"), [76.0]);
    // A palette photo gets grey, whether or not it is resized.
    for target in ["", "--scale 2"] {
        assert_eq!(corner("@pictures/palette.tif", &format!("{target} --fill 114")), [114.0; 3]);
    }
    assert_eq!(corner("@pictures/mask_palette.png", "--scale 0.5 --fill 9,8,7")[..3], [9.0, 8.0, 7.0]);
    folder.ok("resize @pictures/mask_palette.png mask.png --long-side 50 --canvas 60 --fill 255");
    folder.ok("resize mask.png indices.npy --scale 1 --mode label");
    assert_eq!(pixel(&folder.tensor("indices.npy"), 0, 0), [255.0]);
    folder.fails(
        "resize @volumes/t1.nii.gz out.nii --canvas 40 --fill white",
        1,
        &["is a colour", "--fill 0"],
    );
}

#[test]
fn fractions_and_percentages_are_exact() {
    let folder = Folder::new();
    folder.write_f32("line.npy", &[4900], &[0.0; 4900]);
    for (scale, length) in [("1/49", 100), ("57%", 2793), ("0.57", 2792), ("3/2", 7350)] {
        let record = folder.json(&format!("resize line.npy out.npy --dry-run --scale {scale}"));
        assert_eq!(record["output_shape"], json!([length]), "{scale}");
    }
}

#[test]
fn imagemagicks_geometry_is_answered_with_flags_that_work() {
    let folder = Folder::new();
    // The shapes are those that ImageMagick documents, for a picture 160 wide and 120 high.
    let geometries = [
        ("--size 80x", "--width 80", [60, 80]),
        ("--size x30", "--height 30", [30, 40]),
        ("--size 80x30>", "--max-width 80 --max-height 30", [30, 40]),
        ("--width 800x>", "--max-width 800", [120, 160]),
        ("--size 80x30!", "--width 80 --height 30", [30, 80]),
        ("--scale 60x60^", "--short-side 60", [60, 80]),
        ("--size 25%", "--scale 25%", [30, 40]),
        ("--scale 2x", "--scale 2", [240, 320]),
    ];
    for (typed, flags, [height, width]) in geometries {
        folder.fails(&format!("resize @photo.png out.png {typed}"), 2, &[&format!("write {flags}")]);
        let record = folder.json(&format!("resize @photo.png out.png --dry-run {flags}"));
        assert_eq!(record["output_shape"], json!([height, width, 3]), "{flags}");
    }
}

#[test]
fn a_swapped_size_and_a_steep_plain_shrink_get_hints() {
    let folder = Folder::new();
    let hint =
        |flags: &str| folder.json(&format!("resize @photo.png out.png --dry-run {flags}"))["hint"].clone();
    assert!(hint("--size 50x38").as_str().unwrap().contains("--size 38x50"));
    assert!(hint("--scale 0.4 --mode cubic").as_str().unwrap().contains("by 2.5 without --antialias"));
    assert_eq!(hint("--size 40x30 --mode linear").as_str().unwrap().lines().count(), 2);
    let sound = [
        "--size 38x50",
        "--size 50x20",
        "--size 50",
        "--size 50x38 --cover",
        "--scale 0.5 --mode linear",
        "--scale 0.1 --mode linear --antialias",
        "--scale 0.1 --mode nearest",
        "--scale 0.1x2 --mode box,linear",
    ];
    sound.iter().for_each(|flags| assert!(hint(flags).is_null(), "{flags}"));
}

#[test]
fn in_a_mixed_batch_a_setting_is_for_the_files_that_can_take_it() {
    let folder = Folder::new();
    for (from, to) in
        [("@photo.png", "a.png"), ("@pictures/sub_444.jpg", "b.jpg"), ("@volumes/t1.nii.gz", "c.nii.gz")]
    {
        folder.copy(from, &format!("in/{to}"));
    }
    folder.ok("resize in --out-dir all --scale 2 --quality 30 --compression 0 --linear-light");
    let alone = [
        ("a.png", "--compression 0 --linear-light"),
        ("b.jpg", "--quality 30 --linear-light"),
        ("c.nii.gz", "--compression 0"),
    ];
    for (name, flags) in alone {
        folder.ok(&format!("resize in/{name} {name} --scale 2 {flags}"));
        assert!(folder.read(name) == folder.read(&format!("all/{name}")), "{name}");
    }
    folder.ok("resize in --out-dir shard --scale 2 --quality 30 --shard 1/3");
    folder.fails(
        "resize in/a.png in/c.nii.gz --out-dir none --scale 2 --quality 30",
        2,
        &["--quality", ".jpg"],
    );
}

#[test]
fn a_rotated_grid_refuses_a_box_and_a_mirrored_edge() {
    for flags in ["--mode box", "--edge reflect"] {
        let line = format!("resize @peers/scan.nii out.nii --like @peers/rotated.nii {flags}");
        Folder::new().fails(&line, 1, &[flags, "parallel axes only"]);
    }
}

#[test]
fn a_jpeg_that_is_decoded_in_part_gives_what_the_whole_one_does() {
    let folder = Folder::new();
    let crops = [
        "--canvas 21x30",
        "--canvas 900x17",
        "--short-side 100 --canvas 41 --mode lanczos",
        "--scale 0.137 --canvas 9 --mode nearest",
        "--scale 0.137 --canvas 9 --mode area",
        "--scale 3 --canvas 50 --mode bspline",
        "--size 20x200 --cover --mode cubic --antialias",
    ];
    let mut inputs =
        Vec::from(["progressive", "sub_422", "cmyk", "grey"].map(|name| format!("@pictures/{name}.jpg")));
    for orientation in [1, 3, 6] {
        let from = format!("@pictures/orientation_{orientation}.jpg");
        folder.ok(&format!("resize {from} {orientation}.jpg --size 701x1203 --no-auto-orient"));
        inputs.push(format!("{orientation}.jpg"));
    }
    for input in &inputs {
        folder.ok(&format!("resize {input} whole.tif --scale 1 --compression 0 --force"));
        for crop in if input.starts_with('@') { &["--canvas 3x4"][..] } else { &crops } {
            folder.ok(&format!("resize {input} part.npy --force {crop}"));
            folder.ok(&format!("resize whole.tif whole.npy --force {crop}"));
            assert!(folder.read("part.npy") == folder.read("whole.npy"), "{input} {crop}");
        }
    }
    let whole = folder.read("1.jpg");
    folder.write("cut.jpg", &whole[..whole.len() * 9 / 10]);
    folder.fails("resize cut.jpg out.png --canvas 20", 1, &["damaged"]);
}
