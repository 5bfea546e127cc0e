//! NIfTI headers, label maps and round trips. Headers are read back with the `nifti` crate.

use nifti::{NiftiHeader, NiftiObject, ReaderOptions};

use crate::harness::Folder;

fn header(folder: &Folder, name: &str) -> NiftiHeader {
    NiftiHeader::from_file(folder.path(name)).unwrap()
}

#[test]
fn everything_but_the_grid_stays() {
    let folder = Folder::new();
    folder.ok("resize @volumes/scaled_series.nii out.nii.gz --scale 2");
    let (before, after) = (header(&folder, "@volumes/scaled_series.nii"), header(&folder, "out.nii.gz"));
    assert_eq!((after.dim, &after.pixdim[1..5]), ([4, 24, 20, 18, 2, 1, 1, 1], &[0.75, 1.0, 1.5, 2.5][..]));
    assert_eq!(
        (after.scl_slope, after.scl_inter, after.xyzt_units, after.datatype),
        (before.scl_slope, before.scl_inter, 10, 2)
    );
    folder.ok("resize @volumes/scaled_series.nii real.nii --scale 2 --dtype f32");
    assert_eq!(header(&folder, "real.nii").scl_slope, 1.0);
    folder.samples("real.nii").assert_close(
        &folder.samples("out.nii.gz"),
        0.501 * f64::from(before.scl_slope),
        "real values",
    );

    folder.ok("resize @volumes/t1.nii.gz slices.nii.gz --scale 2x2");
    let object = ReaderOptions::new().read_file(folder.path("slices.nii.gz")).unwrap();
    assert!(object.extensions().iter().next().unwrap().data().starts_with(b"a comment"));
    assert!(object.header().descrip.starts_with(b"a scan"));
    assert_eq!((object.header().dim[3], object.header().slice_code, object.header().slice_end), (9, 1, 8));
    folder.ok("resize @volumes/t1.nii.gz all.nii --scale 2");
    assert_eq!(header(&folder, "all.nii").slice_code, 0);
}

#[test]
fn a_long_side_makes_nifti_2() {
    let folder = Folder::new();
    folder.ok("resize @volumes/t1.nii.gz long.nii --size 40000x1x1");
    let info = folder.json("info long.nii");
    assert_eq!((info["format"].as_str(), info["shape"].to_string()), (Some("NIfTI-2"), "[40000,1,1]".into()));
}

#[test]
fn the_grid_does_not_depend_on_the_mode() {
    let folder = Folder::new();
    let sform = |mode: &str| {
        folder.ok(&format!(
            "resize @volumes/t1.nii.gz out.nii --force --scale 1.05x0.6x1.7 --align-corners --mode {mode}"
        ));
        folder.json("info out.nii")["sform"].clone()
    };
    assert!(
        ["nearest", "area", "lanczos", "linear --antialias", "label"]
            .iter()
            .all(|mode| sform(mode) == sform("linear"))
    );
}

#[test]
fn auto_tells_label_maps_from_scans() {
    let folder = Folder::new();
    let label_maps = ["labels", "vessels", "blocks", "labels_in_nan"].map(|name| (name, true));
    for (name, is_label_map) in
        [label_maps, ["t1", "smooth_scan", "blocky_scan", "ramp"].map(|name| (name, false))].concat()
    {
        assert_eq!(folder.json(&format!("info @volumes/{name}.nii.gz"))["label_map"], is_label_map, "{name}");
    }
    folder.patch("@volumes/two_forms.nii", "flagged.nii", 68, &1002i16.to_le_bytes());
    assert_eq!(folder.json("resize flagged.nii out.nii --scale 2")["mode"], "label");
}

#[test]
fn labels_are_not_invented_and_lost_ones_are_named() {
    let folder = Folder::new();
    assert!(
        folder
            .ok("resize @volumes/labels.nii.gz small.nii --scale 0.3")
            .contains("label (auto), lost labels: 77,")
    );
    assert_eq!(folder.samples("small.nii").distinct(), [0, 3, 10, 50, 200, 1000]);
    assert!(
        folder
            .ok("resize @volumes/labels.nii.gz blended.nii --scale 2 --mode linear")
            .contains("--mode label")
    );
}

#[test]
fn lost_labels_are_named_by_their_real_values() {
    let folder = Folder::new();
    folder.ok("resize @volumes/labels.nii.gz plain.nii --scale 1 --dtype i16");
    folder.patch("plain.nii", "scaled.nii", 112, &2f32.to_le_bytes());
    for output in ["small.nii", "small.npy"] {
        assert_eq!(
            folder.json(&format!("resize scaled.nii {output} --scale 0.3"))["lost_labels"].to_string(),
            "[154]"
        );
    }
}

#[test]
fn a_mask_returns_to_its_grid_from_nifti_or_npy() {
    let folder = Folder::new();
    let original = "@volumes/labels.nii.gz";
    for fine in ["fine.nii.gz", "fine.npy"] {
        folder.ok(&format!("resize {original} {fine} --spacing 0.5"));
        folder.ok(&format!("resize {fine} back.nii.gz --like {original} --force"));
        folder.samples("back.nii.gz").assert_close(&folder.samples(original), 0.0, fine);
        let (before, after) = (header(&folder, original), header(&folder, "back.nii.gz"));
        assert_eq!(
            (before.dim, before.srow_x, before.quatern_b, before.quatern_x),
            (after.dim, after.srow_x, after.quatern_b, after.quatern_x)
        );
    }
}

#[test]
fn voxels_outside_the_input_are_filled_and_counted() {
    let folder = Folder::new();
    let record =
        folder.json("resize @volumes/t1.nii.gz out.nii --like @volumes/reference.nii.gz --fill -1000");
    // The reference's first five voxels along i lie outside the field of view.
    assert_eq!(record["filled"], 5 * 6 * 11);
    assert_eq!(
        folder.samples("out.nii").values.iter().filter(|&&value| value == -1000.0).count(),
        5 * 6 * 11
    );
}

#[test]
fn grids_that_cannot_be_matched_are_refused() {
    let folder = Folder::new();
    folder.fails(
        "resize @volumes/t1.nii.gz out.nii --like @volumes/rotated.nii.gz --mode area",
        1,
        &["rotated"],
    );
    folder.fails("resize @volumes/t1.nii.gz out.nii --like @volumes/far_away.nii.gz", 1, &["do not overlap"]);
    folder.fails("resize @volumes/t1.nii.gz out.nii --scale 2 --mode bilinear", 1, &["trilinear", "2x2"]);
    folder.fails("resize @photo.png out.png --spacing 1", 1, &["NIfTI"]);
    for spacing in [0.0, f32::NAN, 9.0] {
        folder.patch("@volumes/two_forms.nii", "odd.nii", 88, &spacing.to_le_bytes());
        folder.fails("resize odd.nii out.nii --spacing 1", 1, &["odd.nii", "along k"]);
    }
}

#[test]
fn info_and_preview_show_true_proportions() {
    let folder = Folder::new();
    let info = folder.json("info @volumes/t1.nii.gz");
    assert_eq!(
        (info["orientation"].as_str(), info["voxel_size"].to_string()),
        (Some("LAS"), "[1.5,2.0,3.0]".into())
    );
    folder.ok("resize @volumes/t1.nii.gz out.nii --spacing 1 --preview look.png");
    // The volume is 18 x 20 x 27 mm, and its longest side gets 384 pixels.
    assert_eq!(folder.samples("look.png").shape, [1, 3, 2 * 384 + 8, 3 * 284 + 16]);
}

#[test]
fn a_tensor_goes_onto_a_volume_in_nibabels_order_unless_it_looks_like_another() {
    let (folder, like) = (Folder::new(), "--like @volumes/t1.nii.gz");
    folder.write_f32("scores.npy", &[3, 6, 5, 7], &[0.5; 630]);
    assert_eq!(
        folder.json(&format!("resize scores.npy frames.nii {like}"))["output_shape"].to_string(),
        "[12,10,9,3]"
    );
    let voxels: Vec<u8> = (0..9 * 10 * 12).map(|nth| (nth % 251) as u8).collect();
    folder.write_npy("itk.npy", "'|u1'", &[9, 10, 12], &voxels);
    folder.fails(&format!("resize itk.npy out.nii {like}"), 1, &["--layout kji", "--layout ijk"]);
    folder.ok(&format!("resize itk.npy out.nii {like} --layout kji"));
    assert_eq!(folder.read("out.nii")[352..], voxels);
}

#[test]
fn a_crop_is_pasted_back_as_it_was_and_a_round_trip_keeps_its_edges() {
    let folder = Folder::new();
    folder.write_npy("ones.npy", "'|u1'", &[12, 10, 9], &[1; 1080]);
    folder.ok("resize ones.npy whole.nii --like @volumes/t1.nii.gz");
    folder.ok("resize whole.nii crop.nii --size 12x4x5 --cover");
    let sum = |input: &str| {
        folder.ok(&format!("resize {input} back.nii --like whole.nii --force"));
        folder.samples("back.nii").values.iter().sum::<f64>()
    };
    assert_eq!(sum("crop.nii"), 12.0 * 4.0 * 5.0);
    folder.ok("resize whole.nii coarse.nii --spacing 8");
    assert_eq!(sum("coarse.nii"), 1080.0);
}

#[test]
fn analyze_voxels_may_start_like_gzip_and_have_spm2s_scale() {
    let folder = Folder::new();
    folder.patch("@volumes/analyze.img", "a.img", 0, &[0x1f, 0x8b, 8, 0]);
    // No slope; cal_max and cal_min at 124; glmax and glmin at 140.
    folder.patch("@volumes/analyze.hdr", "a.hdr", 112, &[0; 4]);
    folder.patch("a.hdr", "a.hdr", 124, bytemuck::cast_slice(&[30f32, 10.0]));
    folder.patch("a.hdr", "a.hdr", 140, bytemuck::cast_slice(&[100i32, 60]));
    assert_eq!(folder.samples("a.hdr").values[0], f64::from(i16::from_le_bytes([0x1f, 0x8b])) * 0.5 - 20.0);
}
