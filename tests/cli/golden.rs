//! The commands in fixtures/golden.json, against what PyTorch, SciPy, Pillow and others gave.

use serde_json::Value;

use crate::harness::{Folder, project};

pub fn cases(group: &str) -> Vec<Value> {
    let all: Value =
        serde_json::from_slice(&std::fs::read(project("fixtures/golden.json")).unwrap()).unwrap();
    let cases = all[group].as_array().unwrap().clone();
    assert!(!cases.is_empty());
    cases
}

/// Runs a case with OUT named `output`, which flags may follow, and compares its samples.
pub fn check(case: &Value, output: &str) -> Folder {
    let (folder, command) = (Folder::new(), case["command"].as_str().unwrap());
    folder.ok(&command.replace("OUT", output).replace("SPARE", "spare.npy"));
    let output = output.split(' ').next().unwrap();
    let found = if output.ends_with(".npy") { folder.tensor(output) } else { folder.samples(output) };
    let expected = folder.tensor(case["expected"].as_str().unwrap());
    found.assert_close(&expected, case["tolerance"].as_f64().unwrap(), &format!("{command} to {output}"));
    folder
}

#[test]
fn forward_and_backward_match_pytorch() {
    cases("pytorch").iter().for_each(|case| drop(check(case, "out.npy")));
}

#[test]
fn pool_and_unpool_match_pytorch() {
    cases("pooling").iter().for_each(|case| drop(check(case, "out.npy")));
}

#[test]
fn every_row_of_the_table_of_other_tools_holds() {
    let page = std::fs::read_to_string(project("docs/operators.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with("To get what")).unwrap();
    let rows: Vec<&str> =
        section.lines().filter(|line| line.starts_with("| ") && line.contains('`')).collect();
    let cases = cases("peers");
    assert_eq!(rows.len(), cases.len());
    for (row, case) in rows.iter().zip(&cases) {
        assert!(
            row.contains(case["row"].as_str().unwrap())
                && row.contains(&format!("{}`", case["flags"].as_str().unwrap())),
            "{row}"
        );
        check(case, "out.npy");
    }
}

#[test]
fn pictures_match_pillow_in_every_lossless_format_that_holds_them() {
    for case in cases("pictures") {
        let tensor = check(&case, "out.npy").tensor("out.npy");
        check(&case, "out.tif");
        if tensor.shape.len() == 4
            && tensor.shape[0] == 1
            && tensor.descr.starts_with('u')
            && !case["command"].to_string().contains("bands")
        {
            check(&case, "out.png");
            if tensor.descr == "u1" && tensor.shape[1] >= 3 {
                check(&case, "out.webp --lossless");
            }
        }
    }
}

#[test]
fn a_canvas_is_torchvisions_center_crop_of_the_resize() {
    cases("canvases").iter().for_each(|case| drop(check(case, "out.png")));
}

#[test]
fn stacks_and_maps_match_pytorch_channel_by_channel_in_every_dialect() {
    for case in cases("stacks") {
        ["out.npy", "out.tif", "out.ome.tif"].iter().for_each(|output| drop(check(&case, output)));
    }
}

#[test]
fn voxels_match_scipy_and_lie_where_they_were_sampled() {
    let cases = [cases("volumes"), cases("frames")].concat();
    for (case, output) in
        cases.iter().zip(["out.nii.gz", "out.nii", "out.hdr", "OUT.IMG.GZ"].into_iter().cycle())
    {
        let info = check(case, output).json(&format!("info {output}"));
        for form in ["qform", "sform"] {
            let code = format!("{form}_code");
            assert_eq!(info[&code], case["forms"][&code], "{case}");
            let numbers = |affine: &Value| {
                serde_json::from_value::<Option<Vec<Vec<f64>>>>(affine.clone())
                    .unwrap()
                    .unwrap_or_default()
                    .concat()
            };
            let (found, expected) = (numbers(&info[form]), numbers(&case["forms"][form]));
            assert_eq!(found.len(), expected.len());
            assert!(
                found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-4 + 1e-6 * b.abs()),
                "{form} is {found:?} for {case}"
            );
        }
    }
}
