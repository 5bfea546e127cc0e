//! Channels, colour spaces, and what metadata may say of other pictures.

use crate::golden::{cases, check};
use crate::harness::{Folder, holds};

const PICTURE_FORMATS: [&str; 4] = ["png", "tif", "webp --lossless", "jpg --quality 100 --subsampling 444"];

fn name_in(output: &str) -> &str {
    output.split(' ').next().unwrap()
}

#[test]
fn channels_depths_and_ranges_match_pillow() {
    for case in cases("channels") {
        let descr = check(&case, "out.npy").tensor("out.npy").descr;
        check(&case, if descr.starts_with('u') { "out.png" } else { "out.tif" });
    }
}

#[test]
fn srgb_converts_from_every_way_to_state_a_colour_space() {
    for case in cases("colour_spaces") {
        let file = check(&case, "out.png").read("out.png");
        assert!(["iCCP", "gAMA", "cHRM", "cICP"].iter().all(|name| !holds(&file, name.as_bytes())), "{case}");
    }
}

#[test]
fn a_picture_looks_the_same_in_every_format() {
    let folder = Folder::new();
    for case in cases("colour_spaces").iter().filter(|case| !case["command"].to_string().contains("deep")) {
        let input = case["command"].as_str().unwrap().split(' ').nth(1).unwrap();
        folder.ok(&format!("resize {input} expected.npy --scale 1 --srgb --channels rgb --force"));
        for (format, flags) in
            PICTURE_FORMATS.iter().flat_map(|format| [(format, ""), (format, "--channels rgb")])
        {
            folder.ok(&format!("resize {input} middle.{format} --scale 1 --force {flags}"));
            folder.ok(&format!(
                "resize middle.{} found.npy --scale 1 --srgb --channels rgb --force",
                name_in(format)
            ));
            let most = if format.starts_with("jpg") { 0.8 } else { 0.1 };
            let gap = folder.tensor("found.npy").mean_gap(&folder.tensor("expected.npy"));
            assert!(gap < most, "{input} as {format} {flags} is off by {gap}");
        }
    }
}

#[test]
fn a_profile_is_made_only_for_what_is_not_srgb_and_is_always_the_same() {
    let folder = Folder::new();
    for (input, needs_one) in [("usual_gamma", false), ("srgb_over_gamma", false), ("linear", true)] {
        folder.ok(&format!("resize @colour_spaces/{input}.png {input}.jpg --scale 1"));
        assert_eq!(holds(&folder.read(&format!("{input}.jpg")), b"ICC_PROFILE"), needs_one, "{input}");
    }
    // The year 2000, and the first of January.
    assert!(holds(&folder.read("linear.jpg"), b"mntrRGB XYZ \x07\xd0\0\x01\0\x01"));
}

#[test]
fn a_converted_picture_is_not_converted_again_for_its_exif() {
    let folder = Folder::new();
    folder.ok("resize @colour_spaces/adobe_rgb.jpg once.png --scale 1 --srgb --keep-metadata");
    folder.ok("resize once.png twice.png --scale 1 --srgb");
    assert!(holds(&folder.read("once.png"), b"R98"));
    folder.samples("twice.png").assert_close(&folder.samples("once.png"), 0.0, "a second conversion");
}

#[test]
fn srgb_leaves_the_numbers_of_a_grey_mask_alone() {
    let folder = Folder::new();
    folder.ok("resize @colour_spaces/grey_profile.png out.png --scale 1 --srgb --mode label");
    folder.samples("out.png").assert_close(&folder.samples("@colour_spaces/grey_profile.png"), 0.0, "labels");
}

#[test]
fn hdr_stays_in_png_and_is_refused_where_it_would_look_wrong() {
    let folder = Folder::new();
    for output in ["out.jpg", "out.webp", "out.tif", "out.png --srgb"] {
        folder.fails(&format!("resize @colour_spaces/hdr.png {output} --scale 2"), 1, &["HDR"]);
    }
    folder.ok("resize @colour_spaces/hdr.png out.npy --scale 2");
    folder.ok("resize @colour_spaces/hdr.png out.png --scale 2");
    assert!(holds(&folder.read("out.png"), b"cICP\x09\x10\0\x01"));
}

#[test]
fn kept_metadata_holds_and_lists_no_other_picture() {
    let folder = Folder::new();
    for (input, format) in
        ["jpg", "png"].iter().flat_map(|input| PICTURE_FORMATS.map(|format| (input, format)))
    {
        let said = folder.ok(&format!(
            "resize @colour_spaces/thumbnails.{input} out.{format} --scale 2 --keep-metadata --force"
        ));
        let (file, case) = (folder.read(&format!("out.{}", name_in(format))), format!("{input} to {format}"));
        assert_eq!(said.contains("gain map was dropped"), *input == "jpg", "{case}");
        for gone in ["OLD PICTURE", "GainMap", "hdrgm:Version", "Raw profile"] {
            assert!(!holds(&file, gone.as_bytes()), "{case} has {gone}");
        }
        // Only PNG takes a PNG's text.
        let has_metadata = *input == "jpg" || format == "png";
        for kept in ["The Artist", "The Label", "The Nickname"] {
            assert_eq!(holds(&file, kept.as_bytes()), has_metadata, "{case}: {kept}");
        }
    }
    folder.ok("resize @colour_spaces/thumbnails.jpg out.jpg --scale 2 --keep-metadata --force");
    assert!(["The Caption", "The Maker"].iter().all(|kept| holds(&folder.read("out.jpg"), kept.as_bytes())));
}

#[test]
fn webp_is_lossy_where_its_input_was() {
    let folder = Folder::new();
    for (input, flags, is_lossy) in [
        ("sub_444.jpg", "", true),
        ("lossy.webp", "", true),
        ("jpeg.tif", "", true),
        ("lzw.tif", "", false),
        ("lossless.webp", "", false),
        ("rgb.png", "", false),
        ("rgb.png", "--quality 80", true),
        ("sub_444.jpg", "--lossless", false),
        ("sub_444.jpg", "--mode label", false),
    ] {
        folder.ok(&format!("resize @pictures/{input} out.webp --scale 2 --force {flags}"));
        assert_eq!(holds(&folder.read("out.webp"), b"VP8L"), !is_lossy, "{input} {flags}");
    }
    folder.fails("resize @photo.png new.webp --scale 2 --lossless --quality 80", 2, &["--lossless"]);
    folder.fails("resize @photo.png new.jpg --scale 2 --lossless", 2, &["--lossless", ".webp"]);
}

#[test]
fn channels_are_refused_where_they_cannot_be_had() {
    let folder = Folder::new();
    folder.fails("resize @photo.png out.jpg --scale 2 --channels rgba", 2, &["JPEG", "alpha"]);
    folder.fails("resize @volumes/t1.nii.gz out.nii --scale 2 --channels rgb", 1, &["pictures"]);
    for input in ["four_bands.tif", "channels.ome.tif"] {
        folder.fails(&format!("resize @pictures/{input} out.tif --scale 2 --channels rgb"), 1, &["neither"]);
    }
}

#[test]
fn numbers_that_are_no_colours_keep_their_values_in_another_depth() {
    let folder = Folder::new();
    folder.write_npy("x.npy", "'<u2'", &[1, 3, 1, 1], &[7, 0, 8, 0, 9, 0]);
    folder.ok("resize x.npy bytes.png --scale 1 --dtype u8");
    folder.ok("resize x.npy mask.png --scale 1");
    folder.ok("resize mask.png labels.png --scale 1 --dtype u8 --mode label");
    for name in ["bytes.png", "labels.png"] {
        assert_eq!(folder.samples(name).values, [7.0, 8.0, 9.0], "{name}");
    }
}
