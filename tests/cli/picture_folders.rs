//! A folder of numbered pictures as one stack.

use crate::harness::{Folder, Tensor};

const SIZE: [usize; 2] = [24, 32];

fn slice(number: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(number as u64);
    (0..SIZE[0] * SIZE[1]).map(|_| random.u8(..)).collect()
}

/// A folder `in` with a picture for each number, whose name is `pattern` with the number for its `#`.
fn pictures(pattern: &str, numbers: impl IntoIterator<Item = usize>) -> Folder {
    let folder = Folder::new();
    folder.write("in/notes1.txt", b"not a picture");
    for number in numbers {
        folder.write_npy("slice.npy", "'|u1'", &SIZE, &slice(number));
        folder.ok(&format!("resize slice.npy in/{} --scale 1", pattern.replace('#', &number.to_string())));
    }
    folder
}

#[test]
fn pictures_stack_in_natural_order() {
    let folder = pictures("scan3_z#_c1.png", 8..=12);
    folder.copy("@photo.png", "in/overview.png");
    let values = (8..=12).flat_map(slice).map(f64::from).collect();
    let expected = Tensor { descr: "u1".into(), shape: vec![1, 1, 5, SIZE[0], SIZE[1]], values };
    folder.samples("in").assert_close(&expected, 0.0, "the folder");
    for _ in 0..2 {
        folder.ok("resize in in/stack.tif --scale 1 --force");
    }
    folder.samples("in/stack.tif").assert_close(&expected, 0.0, "the TIFF");
    folder.ok("resize in volume.nii.gz --size 10x12x16");
    assert_eq!(folder.samples("volume.nii.gz").shape, [1, 1, 16, 12, 10]);
}

#[test]
fn a_steep_shrink_of_jpegs_is_that_of_their_stack() {
    let folder = pictures("#.jpg", (0..80).step_by(10));
    folder.ok("resize in whole.tif --scale 1");
    folder.ok("resize in direct.npy --size 2x3x4");
    folder.ok("resize whole.tif expected.npy --size 2x3x4");
    folder.tensor("direct.npy").assert_close(&folder.tensor("expected.npy"), 0.0, "the shrink");
}

#[test]
fn pictures_that_are_no_stack_are_refused_with_the_cause() {
    for (flags, added, words) in [
        ("--scale 1", "z5.png", &["gap", "'z3.png' and 'z5.png'"][..]),
        ("--scale 1", "z03.png", &["same number", "'z03.png'"]),
        ("--scale 1", "mask4.png", &["two ways"]),
        ("--scale 2", "z4.png", &["size or type", "48x64"]),
        ("--scale 1 --dtype u16", "z4.png", &["size or type", "u16"]),
    ] {
        let folder = pictures("z#.png", 1..=3);
        folder.ok(&format!("resize slice.npy in/{added} {flags}"));
        folder.fails("resize in out.tif --scale 1", 1, words);
    }
    pictures("z#_t#.png", 1..=2).fails("resize in out.tif --scale 1", 1, &["more than one number"]);
    pictures("", []).fails("resize in out.tif --scale 1", 1, &["--out-dir"]);
}

#[test]
fn a_damaged_picture_is_named_and_none_is_replaced() {
    let folder = pictures("z#.tif", 1..=3);
    folder.fails("resize in in/z2.tif --scale 1 --force", 1, &["also an input"]);
    let folder = pictures("z#.png", 1..=3);
    folder.patch("in/z3.png", "in/z3.png", 200, &[0x55, 0xaa]);
    folder.fails("resize in out.tif --scale 1", 1, &["z3.png", "damaged"]);
}

#[test]
fn only_a_batch_resizes_the_pictures_one_by_one() {
    let folder = pictures("z#.png", 1..=2);
    folder.fails("resize in out.png --scale 2", 1, &["--out-dir"]);
    folder.ok("resize in --out-dir out --scale 2 --format tif");
    assert_eq!(folder.samples("out/z2.tif").shape, [1, 1, 48, 64]);
}
