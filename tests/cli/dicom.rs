//! DICOM files and series, against the arrays that pydicom and imagecodecs were given to store.

use std::path::Path;

use crate::harness::{Folder, holds, project, text};

/// The grid of the fixtures in RAS, worked out by hand from their attributes.
const AFFINE: [[f32; 4]; 3] = [[-0.6, 0.24, 0.0, -10.0], [-0.45, -0.32, 0.0, 20.0], [0.0, 0.3, 2.5, 30.0]];
/// Where a NIfTI-1 header has its sform.
const SFORM: std::ops::Range<usize> = 280..328;

fn names_in(fixtures: &str) -> Vec<String> {
    let entries = project("fixtures/dicom").join(fixtures).read_dir().unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// Copies the files of a folder of fixtures, with `prefix` before their names.
fn copy_all(folder: &Folder, fixtures: &str, prefix: &str) {
    for name in names_in(fixtures) {
        folder.copy(&format!("@dicom/{fixtures}/{name}"), &format!("{prefix}{name}"));
    }
}

#[track_caller]
fn assert_values(folder: &Folder, input: &str, truth: &str) {
    folder.samples(input).assert_close(&folder.tensor(&format!("@dicom/{truth}.npy")), 0.0, input);
}

#[track_caller]
fn assert_affine(folder: &Folder, input: &str, expected: [[f32; 4]; 3]) {
    folder.ok(&format!("resize {input} placed.nii --scale 1 --force"));
    let found: Vec<f32> = bytemuck::pod_collect_to_vec(&folder.read("placed.nii")[SFORM]);
    assert!(
        found.iter().zip(expected.as_flattened()).all(|(a, b)| (a - b).abs() < 1e-5),
        "{input}: {found:?}"
    );
}

#[test]
fn every_coding_gives_the_stored_values() {
    let (folder, names) = (Folder::new(), names_in("codings"));
    let stems: Vec<&str> = names.iter().filter_map(|name| name.strip_suffix(".dcm")).collect();
    assert!(stems.len() > 20);
    for stem in stems {
        let (found, truth) = (format!("@dicom/codings/{stem}.dcm"), format!("@dicom/codings/{stem}.npy"));
        let (found, truth) = (folder.samples(&found), folder.tensor(&truth));
        // Decoders may round the DCT and the colours differently.
        let is_lossy = stem.ends_with("baseline") || stem.ends_with("extended");
        found.assert_close(&truth, if is_lossy { 2.0 } else { 0.0 }, stem);
        assert_eq!(found.descr, truth.descr, "{stem}");
    }
}

#[test]
fn a_series_has_real_values_in_a_type_that_holds_them() {
    let folder = Folder::new();
    for (series, dtype) in [("ct", "i16"), ("wide_ct", "i16"), ("pet", "f32")] {
        folder.ok(&format!("resize @dicom/{series} {series}.nii.gz --scale 1"));
        assert_eq!(folder.json(&format!("info {series}.nii.gz"))["dtype"], dtype);
        assert_values(&folder, &format!("{series}.nii.gz"), series);
        assert_values(&folder, &format!("@dicom/{series}"), series);
    }
    assert_values(&folder, "@dicom/no_preamble", "no_preamble");
}

#[test]
fn voxels_lie_where_their_slices_do() {
    let folder = Folder::new();
    assert_affine(&folder, "@dicom/ct", AFFINE);
    assert_affine(&folder, "@dicom/codings/i12_big.dcm", AFFINE);
    // A lone slice steps along its normal, by its thickness.
    let mut lone = AFFINE;
    [lone[0][2], lone[1][2], lone[2][2]] = [-1.44, 1.92, 3.2];
    assert_affine(&folder, "@dicom/no_preamble", lone);

    std::fs::create_dir(folder.path("in")).unwrap();
    folder.ok("resize @dicom/ct in/fine.nii --scale 3 --mode nearest");
    folder.ok("resize in/fine.nii back.nii --like @dicom/ct --mode nearest");
    folder.ok("resize in --out-dir out --like @dicom/ct --mode nearest");
    assert_values(&folder, "back.nii", "ct");
    assert_values(&folder, "out/fine.nii", "ct");
}

#[test]
fn stray_files_do_not_spoil_a_series() {
    let folder = Folder::new();
    copy_all(&folder, "ct", "in/");
    copy_all(&folder, "strays", "in/");
    folder.copy("@dicom/pet/IM1", "in/.hidden");
    folder.copy("@dicom/pet/IM1", "in/below/IM1");
    folder.copy("@photo.png", "in/preview1.png");
    folder.write("in/notes.txt", b"four slices");
    folder.write("in/LOCKFILE", b"");
    folder.write("in/cut_report", &folder.read("in/report.dcm")[..350]);
    assert_values(&folder, "in", "ct");
    folder.fails("resize in/report.dcm out.nii --scale 1", 1, &["without pixels"]);
}

#[test]
fn what_is_not_one_volume_is_refused_with_the_cause() {
    for (added, words) in [
        ("misfits/uneven.dcm", &["unevenly"][..]),
        ("misfits/sideways.dcm", &["sideways"]),
        ("misfits/turned.dcm", &["orientation"]),
        ("misfits/finer.dcm", &["pixel spacing"]),
        ("misfits/smaller.dcm", &["rows"]),
        ("misfits/weighted.dcm", &["diffusion", "dcm2niix"]),
        ("misfits/mosaic.dcm", &["mosaic", "dcm2niix"]),
        ("ct/IM1", &["duplicates", "'IM1'", "'added'"]),
        ("pet/IM1", &["2 DICOM series", "2, 11", "--out-dir"]),
    ] {
        let folder = Folder::new();
        copy_all(&folder, "ct", "in/");
        folder.copy(&format!("@dicom/{added}"), "in/added");
        let message = folder.fails("resize in out.nii --scale 1", 1, words);
        assert!(!message.contains("Roe"), "{message}");
    }
    let folder = Folder::new();
    folder.fails("resize @dicom/misfits/time_series.dcm out.nii --scale 1", 1, &["time series", "dcm2niix"]);
    copy_all(&folder, "ct", "in/");
    std::fs::remove_file(folder.path("in/IM1")).unwrap();
    folder.fails("resize in out.nii --scale 1", 1, &["missing", "4 mm", "after slice 1"]);
}

#[test]
fn a_last_slice_that_is_cut_short_is_not_taken_for_a_stray() {
    let folder = Folder::new();
    copy_all(&folder, "ct", "in/");
    let whole = folder.read("in/1.2.3");
    for len in (132..whole.len()).step_by(14) {
        folder.write("in/1.2.3", &whole[..len]);
        folder.fails("resize in out.nii --scale 1", 1, &["'1.2.3'", "damaged"]);
        folder.fails("resize in --out-dir out --scale 1", 1, &["'1.2.3'", "damaged"]);
    }
}

#[test]
fn a_preamble_may_be_the_header_of_another_format() {
    let folder = Folder::new();
    for other in ["@seeds/one.nii", "@seeds/raw.tif"] {
        folder.patch("@dicom/codings/i12_rle.dcm", "in", 0, &folder.read(other)[..128]);
        assert_values(&folder, "in", "codings/i12_rle");
    }
}

#[test]
fn dicom_is_no_output() {
    let folder = Folder::new();
    folder.fails("resize @dicom/ct out.dcm --scale 1", 2, &["does not write"]);
    folder.fails("resize @dicom/ct out --format dicom --scale 1", 2, &["dicom"]);
}

/// A tree with one series in one folder, and three in another, two of which have the same number.
fn tree() -> Folder {
    let folder = Folder::new();
    copy_all(&folder, "ct", "in/a/chest.v2/");
    copy_all(&folder, "strays", "in/a/chest.v2/");
    ["ct", "wide_ct", "pet"].iter().for_each(|series| copy_all(&folder, series, &format!("in/b/{series}")));
    folder
}

const OUTPUTS: [(&str, &str); 4] =
    [("a/chest.v2", "ct"), ("b_11", "pet"), ("b_2_1", "ct"), ("b_2_2", "wide_ct")];

fn files_below(folder: &Folder, top: &str) -> Vec<String> {
    folder.files().into_iter().filter(|name| Path::new(name).starts_with(top)).collect()
}

#[test]
fn a_batch_writes_a_volume_for_each_series_and_no_patient_detail() {
    let folder = tree();
    for shard in ["1/2", "2/2"] {
        let line = format!("resize in --out-dir out --scale 1 --json --shard {shard}");
        let output = folder.command(&line).output().unwrap();
        assert_eq!(text(&output.stdout).matches(r#""status":"done""#).count(), 2);
        assert!(!holds(&output.stdout, b"Roe") && !holds(&output.stdout, b"1.2.3"));
    }
    assert_eq!(files_below(&folder, "out"), OUTPUTS.map(|(name, _)| format!("out/{name}.nii.gz")));
    OUTPUTS.iter().for_each(|(name, truth)| assert_values(&folder, &format!("out/{name}.nii.gz"), truth));

    folder.ok("resize in/a/chest.v2 in/b/petIM1 --out-dir named --scale 1 --format nii");
    assert_eq!(files_below(&folder, "named"), ["named/chest.v2.nii", "named/petIM1.nii"]);
    assert!(!holds(&folder.read("named/chest.v2.nii"), b"Roe"));
}

#[test]
fn a_batch_redoes_only_the_series_that_has_changed() {
    let folder = tree();
    folder.ok("resize in --out-dir out --scale 1");
    let slice = std::fs::File::options().write(true).open(folder.path("in/b/petIM1")).unwrap();
    slice.set_modified(std::time::SystemTime::now() + std::time::Duration::from_secs(60)).unwrap();
    let output = folder.command("resize in --out-dir out --scale 1 --json --skip-existing --force").output();
    let records = text(&output.unwrap().stdout);
    let done: Vec<&str> = records.lines().filter(|record| record.contains(r#""status":"done""#)).collect();
    assert!(done.len() == 1 && done[0].contains("b_11"), "{records}");
    assert_eq!(records.matches(r#""status":"skipped""#).count(), 3);
}

#[cfg(unix)]
#[test]
fn no_slice_is_replaced() {
    let folder = Folder::new();
    copy_all(&folder, "ct", "in/");
    folder.fails("resize in in/IM1 --format nii --scale 1 --force", 1, &["also an input"]);
    std::fs::create_dir(folder.path("out")).unwrap();
    std::os::unix::fs::symlink("../in/IM1", folder.path("out/in.nii.gz")).unwrap();
    folder.fails("resize in --out-dir out --scale 1 --force", 1, &["also an input"]);
    // An output that lies among the slices is not one of them.
    for _ in 0..2 {
        folder.ok("resize in in/volume.nii.gz --scale 1 --force");
    }
}
