//! `--argmax`, against PyTorch (fixtures/argmax_cases.py) and against resizing all of the scores first.

use serde_json::json;

use crate::golden::{cases, check};
use crate::harness::Folder;

/// Two scores that are closer than this may swap places by rounding.
const ROUNDING: f64 = 1e-5;

/// Noise, in which one class stands out over long runs, so that some cells are settled and some are not.
fn write_scores(folder: &Folder, shape: &[usize], class_axis: usize) {
    let (mut random, stride) =
        (fastrand::Rng::with_seed(1), shape[class_axis + 1..].iter().product::<usize>());
    let classes = shape[class_axis];
    let score = |at: usize| {
        let position = at / (stride * classes) * stride + at % stride;
        random.f32() + f32::from(at / stride % classes == position / 150 % (classes + 2))
    };
    folder.write_f32("x.npy", shape, &(0..shape.iter().product()).map(score).collect::<Vec<_>>());
}

/// Requires each winner to have the highest of the resized scores.
#[track_caller]
fn check_against_resized(folder: &Folder, flags: &str, class_axis: usize) {
    folder.ok(&format!("resize x.npy all.npy {flags} --dtype f64 --force"));
    folder.ok(&format!("resize x.npy mask.npy {flags} --argmax --force"));
    let (all, mask) = (folder.tensor("all.npy"), folder.tensor("mask.npy"));
    let (mut shape, stride) = (all.shape.clone(), all.shape[class_axis + 1..].iter().product::<usize>());
    let classes = std::mem::replace(&mut shape[class_axis], 1);
    assert_eq!(mask.shape, shape, "{flags}");
    for (at, &winner) in mask.values.iter().enumerate() {
        let score = |class: usize| all.values[(at / stride * classes + class) * stride + at % stride];
        assert!(
            (0..classes).all(|class| score(class) < score(winner as usize) + ROUNDING),
            "{flags} at {at}"
        );
    }
}

#[test]
fn winners_match_pytorch_in_tensors_volumes_and_stacks() {
    cases("argmax").iter().for_each(|case| drop(check(case, "out.npy")));
}

#[test]
fn every_mode_and_layout_picks_the_highest_resized_score() {
    let folder = Folder::new();
    write_scores(&folder, &[2, 5, 20, 9, 21], 1);
    for mode in ["auto", "nearest", "linear", "cubic", "lanczos", "area", "bspline", "nearest,cubic,linear"] {
        for target in ["--scale 2", "--size 7x4x33", "--size 20x9x21", "--size 1x30x2 --align-corners"] {
            check_against_resized(&folder, &format!("{target} --mode {mode}"), 1);
        }
    }
    for layout in ["nchw", "nhwc", "cnhw", "hcwn", "hwcn", "chwn", "hwnc", "cdhw", "dchw", "ntcw"] {
        let class_axis = layout.find('c').unwrap();
        write_scores(&folder, &[3, 6, 7, 5], class_axis);
        check_against_resized(&folder, &format!("--scale 1.7 --layout {layout}"), class_axis);
    }
}

#[test]
fn many_classes_get_a_wider_type_and_the_same_bytes_on_any_threads() {
    let folder = Folder::new();
    // Large enough for several tiles along both the depth and the height.
    write_scores(&folder, &[1, 300, 18, 20, 8], 1);
    check_against_resized(&folder, "--size 19x22x70", 1);
    assert_eq!(folder.tensor("mask.npy").descr, "u2");
    for threads in [1, 5] {
        folder.ok(&format!("resize x.npy again.npy --size 19x22x70 --argmax --threads {threads} --force"));
        assert!(folder.read("again.npy") == folder.read("mask.npy"));
    }
    folder.fails("resize x.npy y.npy --scale 2 --argmax --dtype u8", 1, &["300 classes"]);
}

#[test]
fn a_tensor_in_either_order_becomes_a_mask_on_the_references_grid() {
    let (folder, like) = (Folder::new(), "--like @argmax/turned.nii.gz");
    let reference = folder.json("info @argmax/turned.nii.gz");
    for (layout, class_axis) in [("cdhw", 0), ("ckji", 0), ("jikc", 3)] {
        write_scores(&folder, &[4, 5, 6, 3], class_axis);
        folder.ok(&format!("resize x.npy mask.nii {like} --layout {layout} --argmax --force"));
        folder.ok(&format!("resize x.npy all.nii {like} --layout {layout} --force"));
        folder.ok("resize all.nii expected.nii --scale 1 --argmax --force");
        folder.samples("mask.nii").assert_close(&folder.samples("expected.nii"), 0.0, layout);
        let info = folder.json("info mask.nii");
        assert_eq!([&info["shape"], &info["sform"]], [&reference["shape"], &reference["sform"]]);
        const INTENT_AT: usize = 68;
        const LABEL_INTENT: u16 = 1002;
        assert!(folder.read("mask.nii")[INTENT_AT..].starts_with(&LABEL_INTENT.to_le_bytes()));
    }
}

#[test]
fn the_lowest_class_wins_a_tie_and_nan_never_wins() {
    let (folder, nan, none) = (Folder::new(), f32::NAN, f32::NEG_INFINITY);
    let scores = [[0.0, nan, nan, none, 1.0], [1.0, -5.0, nan, none, 1.0], [1.0, -6.0, nan, -9.0, 1.0]];
    folder.write_f32("x.npy", &[3, 5], scores.as_flattened());
    let record = folder.json("resize x.npy y.npy --scale 1 --layout cw --argmax --dtype i64");
    assert_eq!([&record["classes"], &record["nan_scores"]], [&json!(3), &json!(true)]);
    let mask = folder.tensor("y.npy");
    assert_eq!((&*mask.descr, mask.values), ("i8", vec![1.0, 1.0, 0.0, 2.0, 0.0]));
}

#[test]
fn what_cannot_go_with_it_is_refused_by_name() {
    let folder = Folder::new();
    write_scores(&folder, &[1, 3, 4, 4], 1);
    for flag in ["--device gpu", "--mode label", "--dtype f32", "--clamp", "--skip-nan"] {
        let value = if flag == "--clamp" { "0,1" } else { "" };
        folder.fails(&format!("resize x.npy y.npy --scale 2 --argmax {flag} {value}"), 2, &[flag]);
    }
    folder.fails("resize x.npy y.jpg --scale 2 --argmax", 1, &["numbers of classes"]);
    folder.fails("resize x.npy y.npy --scale 2 --argmax --layout ndhw", 1, &["axis C"]);
    folder.fails("resize @argmax/turned.nii.gz y.nii --scale 2 --argmax", 1, &["fourth axis"]);
}
