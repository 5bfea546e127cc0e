//! What stays and what goes when a picture is resized.

use crate::harness::{Folder, holds};

fn png_info(folder: &Folder, name: &str) -> png::Info<'static> {
    png::Decoder::new(std::io::Cursor::new(folder.read(name))).read_info().unwrap().info().clone()
}

#[test]
fn a_gps_position_stays_only_on_request() {
    let folder = Folder::new();
    for output in ["out.jpg", "out.png", "out.tif", "out.webp"] {
        assert!(
            folder
                .ok(&format!("resize @pictures/orientation_6.jpg {output} --scale 2"))
                .contains("EXIF orientation 6")
        );
        assert!(
            !holds(&folder.read(output), b"SECRET PLACE") && !holds(&folder.read(output), b"The Artist"),
            "{output}"
        );
        folder.ok(&format!("resize @pictures/orientation_6.jpg {output} --scale 2 --keep-metadata --force"));
        assert!(
            holds(&folder.read(output), b"SECRET PLACE") && holds(&folder.read(output), b"The Artist"),
            "{output}"
        );
        // Its orientation was reset, so it is not turned a second time.
        assert_eq!(folder.samples(output).shape, [1, 3, 52, 38]);
    }
}

#[test]
fn an_orientation_that_is_not_applied_is_passed_on() {
    let folder = Folder::new();
    for (output, flags) in [("out.png", ""), ("out.tif", ""), ("out.webp", "--lossless")] {
        let record = folder
            .json(&format!("resize @pictures/orientation_6.jpg {output} --scale 1 --no-auto-orient {flags}"));
        assert_eq!(record["output_shape"].to_string(), "[19,26,3]");
        folder.samples(output).assert_close(&folder.samples("@pictures/orientation_6.jpg"), 0.0, output);
    }
}

#[test]
fn the_profile_and_the_physical_size_survive_every_format() {
    let folder = Folder::new();
    let before = png_info(&folder, "@pictures/rgb.png");
    for middle in ["m.png", "m.jpg", "m.tif", "m.webp"] {
        folder.ok(&format!("resize @pictures/rgb.png {middle} --scale 2"));
        folder.ok(&format!("resize {middle} out.png --scale 1x2 --force"));
        let after = png_info(&folder, "out.png");
        assert!(before.icc_profile.is_some() && after.icc_profile == before.icc_profile, "{middle}");
        assert_eq!(
            after.pixel_dims.map(|dims| (dims.xppu, dims.yppu)),
            (middle != "m.webp").then_some((40_000, 20_000)),
            "{middle}"
        );
    }
    folder.ok("resize @pictures/stack.tif out.tif --scale 2x1x1");
    assert!(holds(&folder.read("out.tif"), b"slices=8\nunit=um\nspacing=1.5\n"));
}

#[test]
fn masks_keep_their_values_and_other_pictures_are_blended() {
    let folder = Folder::new();
    for name in ["mask_palette", "mask_colour", "mask_grey"] {
        assert_eq!(
            folder.json(&format!("resize @pictures/{name}.png {name}.png --scale 1.7"))["mode"],
            "label"
        );
        assert_eq!(
            folder.samples(&format!("{name}.png")).distinct(),
            folder.samples(&format!("@pictures/{name}.png")).distinct()
        );
    }
    let (before, after) =
        (png_info(&folder, "@pictures/mask_palette.png"), png_info(&folder, "mask_palette.png"));
    assert_eq!((before.palette, before.bit_depth), (after.palette, after.bit_depth));
    assert_eq!(folder.samples("mask_palette.png").distinct(), [0, 1, 2]);
    for name in ["text", "few_colours", "four_colours", "gradient"] {
        assert_eq!(
            folder.json(&format!("resize @pictures/{name}.png {name}.png --scale 2"))["mode"],
            "cubic",
            "{name}"
        );
    }
    assert_eq!(folder.json("resize @pictures/mask_grey.png mask.jpg --scale 2")["mode"], "cubic");
}

#[test]
fn a_palette_gives_indices_only_for_a_label_map() {
    let folder = Folder::new();
    for (name, channels) in [("mask_palette", 1), ("few_colours", 3)] {
        folder.ok(&format!("resize @pictures/{name}.png out.npy --scale 2 --mode nearest --force"));
        assert_eq!(folder.tensor("out.npy").shape[1], channels, "{name}");
    }
}

#[test]
fn a_chosen_fill_is_opaque_and_on_a_palette_it_is_an_index() {
    let folder = Folder::new();
    let corner = |input: &str, flags: &str| {
        folder.ok(&format!("resize @pictures/{input}.png mask.png --canvas 220 --force {flags}"));
        folder.samples("mask.png").values.into_iter().step_by(220 * 220).collect::<Vec<_>>()
    };
    assert_eq!([corner("rgba", ""), corner("rgba", "--fill 114")], [[0.0; 4], [114.0, 114.0, 114.0, 255.0]]);
    assert_eq!(corner("mask_palette", "--fill 255"), [255.0]);
}

#[test]
fn jpeg_takes_a_background_and_eight_bits() {
    let folder = Folder::new();
    for (input, flags, corner) in [
        ("rgba", "", [255.0; 3]),
        ("rgba", "--background #0000ff", [0.0, 0.0, 255.0]),
        ("grey_alpha", "--background 255,0,0", [255.0, 0.0, 0.0]),
    ] {
        folder.ok(&format!("resize @pictures/{input}.png out.jpg --scale 4 --force {flags}"));
        let values = folder.samples("out.jpg").values;
        assert!(
            (0..3).all(|channel| (values[channel * values.len() / 3] - corner[channel]).abs() <= 2.0),
            "{input} {flags}"
        );
    }
    folder.ok("resize @pictures/rgb16_interlaced.png out.webp --scale 1");
    let mut expected = folder.samples("@pictures/rgb16_interlaced.png");
    expected.values.iter_mut().for_each(|value| *value /= 257.0);
    folder.samples("out.webp").assert_close(&expected, 0.501, "16 to 8 bits");
}

#[test]
fn outputs_of_many_bands_join_up() {
    let folder = Folder::new();
    folder.ok("resize @photo.png big.npy --scale 7.3");
    for (output, most) in [
        ("big.png", 0.0),
        ("big.jpg", 1.2),
        ("fine.jpg --quality 100 --subsampling 444", 0.5),
        ("big.webp --quality 90", 1.5),
    ] {
        folder.ok(&format!("resize @photo.png {output} --scale 7.3"));
        let gap = folder.samples(output.split(' ').next().unwrap()).mean_gap(&folder.tensor("big.npy"));
        assert!(gap <= most, "{output} is off by {gap}");
    }
}

#[test]
fn a_reduced_jpeg_decode_stays_in_place_in_every_orientation() {
    let folder = Folder::new();
    for orientation in 1..=8 {
        // 245 x 333: neither side is a multiple of the reduction.
        folder.ok(&format!(
            "resize @pictures/orientation_{orientation}.jpg big.jpg --size 245x333 --no-auto-orient --force"
        ));
        assert_eq!(folder.json("resize big.jpg quick.npy --scale 0.11 --force")["jpeg_reduction"], 4);
        folder.ok("resize big.jpg full.npy --scale 0.11 --mode cubic --antialias --force");
        let gap = folder.tensor("quick.npy").mean_gap(&folder.tensor("full.npy"));
        assert!(gap < 0.7, "orientation {orientation} is off by {gap}");
    }
}

#[test]
fn a_photo_that_is_turned_after_its_shrink_or_cropped_is_that_of_its_upright_pixels() {
    let folder = Folder::new();
    for orientation in 1..=8 {
        folder.ok(&format!(
            "resize @pictures/orientation_{orientation}.jpg big.jpg --size 245x333 --no-auto-orient --force"
        ));
        folder.ok("resize big.jpg upright.png --scale 1 --force");
        for target in
            ["--size 91x120", "--size 91x120 --canvas 30x141 --fill 9", "--size 131x97 --canvas 160x24"]
        {
            folder.ok(&format!("resize big.jpg found.npy {target} --force"));
            folder.ok(&format!("resize upright.png expected.npy {target} --mode cubic --antialias --force"));
            let (found, expected) = (folder.tensor("found.npy"), folder.tensor("expected.npy"));
            found.assert_close(&expected, if orientation == 1 { 0.0 } else { 1.0 }, target);
            assert!(found.mean_gap(&expected) < 0.05, "{target} in orientation {orientation}");
        }
    }
}

#[test]
fn content_decides_the_input_format_and_streams_work() {
    let folder = Folder::new();
    folder.copy("@pictures/progressive.jpg", "lies.png");
    folder.ok("resize lies.png OUT.PNG --scale 2");
    let piped = folder
        .command("resize - - --format png --scale 2")
        .write_stdin(folder.read("lies.png"))
        .output()
        .unwrap();
    assert_eq!(piped.stdout, folder.read("OUT.PNG"));
    let jpeg = folder.read("lies.png");
    folder.write("stray.jpg", &[&jpeg[..20], b"\0\0junk", &jpeg[20..], b"trailer"].concat());
    folder.samples("stray.jpg").assert_close(&folder.samples("lies.png"), 0.0, "stray bytes");
}

#[test]
fn animations_are_refused() {
    let folder = Folder::new();
    for name in ["animated.png", "animated.webp"] {
        folder.fails(&format!("resize @pictures/{name} out.png --scale 2"), 1, &[name, "an animated"]);
    }
}
