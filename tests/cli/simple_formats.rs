//! GIF, BMP and PNM, which are only read.

use crate::golden::{cases, check};
use crate::harness::Folder;

#[test]
fn they_are_read_as_pillow_reads_them_and_masks_keep_their_numbers() {
    for case in cases("simple_formats") {
        ["out.npy", "out.png"].iter().for_each(|output| drop(check(&case, output)));
    }
}

#[test]
fn in_a_batch_they_become_png_and_they_are_never_written() {
    let folder = Folder::new();
    for name in ["grey.gif", "rgb.bmp", "one_bit.pbm"] {
        folder.copy(&format!("@simple_formats/{name}"), &format!("in/{name}"));
        folder.fails(&format!("resize @photo.png {name} --scale 2"), 2, &["does not write", ".png"]);
    }
    folder.ok("resize in --out-dir out --scale 2");
    assert_eq!(folder.files()[3..], ["out/grey.png", "out/one_bit.png", "out/rgb.png"]);
}

#[test]
fn several_pictures_in_one_file_are_refused() {
    let folder = Folder::new();
    folder.fails("resize @simple_formats/animated.gif out.png --scale 2", 1, &["an animated GIF"]);
    folder.write("video.ppm", &folder.read("@simple_formats/rgb.ppm").repeat(2));
    folder.fails("resize video.ppm out.png --scale 2", 1, &["several pictures"]);
}

#[test]
fn a_size_that_the_file_or_the_limit_cannot_hold_is_refused() {
    let folder = Folder::new();
    folder.patch("@simple_formats/grey.gif", "screen.gif", 6, &[0xff; 4]);
    folder.patch("@simple_formats/runs.bmp", "runs.bmp", 18, &[0xff, 0x7f, 0, 0, 0xff, 0x3f]);
    folder.patch("@simple_formats/rgb.bmp", "rows.bmp", 18, &[0xff, 0x7f, 0, 0, 0xff, 0x3f]);
    folder.write("big.ppm", b"P6 50000 50000 255\n");
    folder.write("text.pgm", b"P2 50000 50000 255\n");
    for name in ["screen.gif", "runs.bmp"] {
        folder.fails(&format!("resize {name} out.png --size 2 --limit 1MiB"), 1, &["limit"]);
    }
    for name in ["rows.bmp", "big.ppm", "text.pgm"] {
        folder.fails(&format!("resize {name} out.png --size 2"), 1, &["cannot hold"]);
    }
}

#[test]
fn a_bmp_of_many_bands_is_read_upright() {
    let (folder, [height, width]) = (Folder::new(), [700, 333usize]);
    let sample = |row: usize, at: usize| (row * 7 + at * 3 + at % 3 * 50) as u8;
    let mut file = folder.read("@simple_formats/rgb.bmp")[..54].to_vec();
    file[18..26].copy_from_slice([width, height].map(|length| (length as u32).to_le_bytes()).as_flattened());
    for row in (0..height).rev() {
        file.extend((0..(3 * width).next_multiple_of(4)).map(|at| sample(row, at)));
    }
    folder.write("big.bmp", &file);
    for (at, &found) in folder.samples("big.bmp").values.iter().enumerate() {
        let (channel, row, column) = (at / (height * width), at / width % height, at % width);
        assert_eq!(found, f64::from(sample(row, 3 * column + 2 - channel)), "sample {at}");
    }
}
