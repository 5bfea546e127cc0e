//! A mode for each axis. fixtures/axis_mode_cases.py makes the peers' results.

use crate::golden::{cases, check};
use crate::harness::Folder;

#[test]
fn both_passes_match_resizing_axis_by_axis() {
    cases("axis_modes").iter().for_each(|case| drop(check(case, "out.npy")));
}

#[test]
fn labels_are_voted_on_within_slices_which_are_only_repeated() {
    const SIDE: usize = 12;
    let folder = Folder::new();
    // A disc that grows from slice to slice, and a lone voxel in a corner of each.
    let label = |at: usize| {
        let (z, y, x) = (at / (SIDE * SIDE), at / SIDE % SIDE, at % SIDE);
        let is_in_disc = y.abs_diff(6).pow(2) + x.abs_diff(6).pow(2) < 8 + 5 * z;
        if (y, x) == (1, 1) { 10 + z as u8 } else { 7 * u8::from(is_in_disc) }
    };
    folder.write_npy(
        "x.npy",
        "'|u1'",
        &[3, SIDE, SIDE],
        &(0..3 * SIDE * SIDE).map(label).collect::<Vec<_>>(),
    );
    folder.ok("resize x.npy slices.npy --scale 1x3x3 --mode label");
    folder.ok("resize x.npy blocks.npy --scale 1x3x3 --mode nearest-exact");
    assert_ne!(folder.read("slices.npy"), folder.read("blocks.npy"));
    for nearest in ["nearest", "nearest-exact"] {
        let record =
            folder.json(&format!("resize x.npy y.npy --size 7x36x36 --mode {nearest},label,label --force"));
        assert_eq!(record["mode"], format!("{nearest},label,label"));
        folder.ok(&format!("resize slices.npy expected.npy --size 7x36x36 --mode {nearest} --force"));
        let found = folder.tensor("y.npy");
        found.assert_close(&folder.tensor("expected.npy"), 0.0, nearest);
        assert_eq!(found.distinct(), [0, 7, 10, 11, 12]);
    }
}

#[test]
fn lists_that_mean_nothing_are_refused() {
    let (folder, resize) = (Folder::new(), "resize @axis_modes/thick.nii y.nii");
    folder.fails(&format!("{resize} --scale 2 --mode cubic,nearest"), 1, &["2 axes", "3 (ixjxk)"]);
    folder.fails(&format!("{resize} --scale 2x2 --mode cubic,cubic,nearest"), 1, &["3 axes", "2 (ixj)"]);
    folder.fails(&format!("{resize} --scale 2 --mode label,label,linear"), 2, &["only with nearest"]);
    folder.fails(&format!("{resize} --scale 2 --mode auto,auto,nearest"), 2, &["auto"]);
    folder.fails(&format!("{resize} --scale 2 --mode area,area,nearest --antialias"), 2, &["--antialias"]);
    folder.fails("grad 4x4 y.npy --scale 2 --mode nearest,label", 2, &["no gradient"]);
}
