//! Missing values, and what is said when a named mode may have been the wrong one.

use crate::harness::Folder;

const NAN: f32 = f32::NAN;

#[test]
fn under_auto_nan_and_infinity_neither_spread_nor_shrink() {
    let folder = Folder::new();
    folder.write_f32("x.npy", &[5], &[1.5, NAN, 3.5, 4.5, f32::INFINITY]);
    assert!(!folder.ok("resize x.npy y.npy --scale 2").contains("NaN"));
    assert_eq!(
        format!("{:?}", folder.tensor("y.npy").values),
        "[1.5, 1.5, NaN, NaN, 3.5, 3.75, 4.25, 4.5, inf, inf]"
    );
}

#[test]
fn a_named_mode_spreads_nan_and_says_so() {
    let folder = Folder::new();
    folder.write_f32("x.npy", &[4], &[1.5, NAN, 3.5, 4.5]);
    assert!(folder.ok("resize x.npy y.npy --scale 2 --mode linear").contains("--skip-nan"));
    assert_eq!(folder.tensor("y.npy").values.iter().filter(|value| value.is_nan()).count(), 4);
    folder.write_f32("clean.npy", &[2], &[1.5, 2.5]);
    assert!(!folder.ok("resize clean.npy z.npy --scale 2 --mode linear").contains("NaN"));
}

#[test]
fn nodata_stays_in_place_in_every_blending_mode() {
    let folder = Folder::new();
    folder.write_npy("depth.npy", "'<u2'", &[6], bytemuck::cast_slice(&[2000u16, 2000, 0, 2000, 2000, 2000]));
    for mode in ["auto", "linear", "cubic", "lanczos", "area", "bspline"] {
        folder.ok(&format!("resize depth.npy y.npy --scale 2 --nodata 0 --force --mode {mode}"));
        assert_eq!(
            folder.tensor("y.npy").values,
            [&[2000.0; 4][..], &[0.0; 2], &[2000.0; 6]].concat(),
            "{mode}"
        );
    }
    folder.fails("resize depth.npy z.npy --scale 2 --nodata -1", 1, &["u16", "--nodata -1"]);
}

#[test]
fn a_mask_that_is_rounded_back_gets_a_hint() {
    let folder = Folder::new();
    folder.write_npy("mask.npy", "'|u1'", &[4], &[0, 0, 1, 1]);
    assert!(folder.ok("resize mask.npy y.npy --scale 2 --mode linear").contains("--dtype f32"));
    assert!(!folder.ok("resize mask.npy z.npy --scale 2 --mode linear --dtype f32").contains("rounded"));
}

#[test]
fn any_byte_but_zero_is_true() {
    let folder = Folder::new();
    folder.write_npy("b.npy", "'|b1'", &[4], &[0, 255, 2, 1]);
    folder.ok("resize b.npy y.npy --scale 1 --dtype f32");
    assert_eq!(folder.tensor("y.npy").values, [0.0, 1.0, 1.0, 1.0]);
}
