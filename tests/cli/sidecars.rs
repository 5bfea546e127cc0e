//! The files that go with a scan, and the names of nnU-Net's.

use crate::harness::{Folder, text};

const JSON: &str = r#"{"SliceTiming": [0, 0.5], "PhaseEncodingDirection": "j-", "EchoTime": 0.03}"#;

fn with_scan() -> Folder {
    let folder = Folder::new();
    folder.copy("@volumes/t1.nii.gz", "in/dwi.nii.gz");
    for (name, content) in [("json", JSON), ("bval", "0 1000\n"), ("bvec", "0 0.6\n0 0.8\n0 0\n")] {
        folder.write(&format!("in/dwi.{name}"), content.as_bytes());
    }
    folder
}

#[test]
fn sidecars_are_copied_as_they_are_while_they_hold() {
    let folder = with_scan();
    let said = folder.ok("resize in --out-dir out --scale 2x2");
    assert!(!said.contains("passed over"), "{said}");
    for name in ["dwi.json", "dwi.bval", "dwi.bvec"] {
        assert_eq!(folder.read(&format!("out/{name}")), folder.read(&format!("in/{name}")), "{name}");
    }
}

#[test]
fn directions_turn_with_the_axes_and_timing_goes_with_the_slices() {
    let folder = with_scan();
    // From LAS: the new i is the old j reversed, and the new j is the old i.
    folder.ok("resize in/dwi.nii.gz out.nii --orient PLS --scale 1x1x2");
    assert_eq!(text(&folder.read("out.bvec")), "0 -0.8\n0 0.6\n0 0\n");
    let json: serde_json::Value = serde_json::from_slice(&folder.read("out.json")).unwrap();
    assert_eq!(json, serde_json::json!({"PhaseEncodingDirection": "i", "EchoTime": 0.03}));
}

#[test]
fn a_sidecar_is_written_under_the_same_rules_as_its_scan() {
    let folder = with_scan();
    folder.write("out.bval", b"precious");
    folder.fails("resize in/dwi.nii.gz out.nii --scale 2", 1, &["'out.bval' exists"]);
    folder.fails("resize in/dwi.nii.gz in/dwi.nii --scale 2 --force", 1, &["share 'in/dwi.json'"]);
    folder.ok("resize in/dwi.nii.gz in/dwi.nii --scale 1");
    assert_eq!(folder.read("in/dwi.json"), JSON.as_bytes());
}

#[test]
fn a_mask_and_its_first_image_are_partners_by_nnunets_names() {
    let folder = Folder::new();
    folder.copy("@volumes/labels.nii.gz", "labels/case_7.nii.gz");
    folder.copy("@volumes/t1.nii.gz", "images/case_7_0000.nii.gz");
    assert_eq!(
        folder.json("resize labels --out-dir a --like images")["output_shape"].to_string(),
        "[12,10,9]"
    );
    assert_eq!(
        folder.json("resize images --out-dir b --like labels")["output_shape"].to_string(),
        "[24,20,18]"
    );
}
