//! `--like` onto grids that are rotated or sheared against the input's.

use nifti::NiftiHeader;

use crate::golden::cases;
use crate::harness::Folder;

const SCAN: &str = "@rotated/scan.nii.gz";
const TURNED: &str = "--like @rotated/turned.nii.gz";
/// Where a NIfTI-1 header has its data type and its sform, and where the voxels follow it.
const DATATYPE: usize = 70;
const SFORM: usize = 280;
const VOXELS: usize = 352;

/// A volume of 1 mm voxels about the origin, turned about its third axis and then its first.
fn volume(folder: &Folder, name: &str, shape: [usize; 3], degrees: f32) {
    let [i, j, k] = shape;
    folder.ok(&format!("resize {SCAN} {name} --size {i}x{j}x{k} --force"));
    let (sin, cos) = degrees.to_radians().sin_cos();
    let rows = [[cos, -sin, 0.0], [sin * cos, cos * cos, -sin], [sin * sin, cos * sin, cos]].map(|row| {
        let to_centre: f32 =
            row.iter().zip(shape).map(|(step, length)| step * (length - 1) as f32 / 2.0).sum();
        [row[0], row[1], row[2], -to_centre]
    });
    folder.patch(name, name, SFORM, bytemuck::bytes_of(&rows));
}

/// A copy of a volume with other voxels, of the NIfTI type with this `code`.
fn with_voxels(folder: &Folder, from: &str, to: &str, code: i16, voxels: &[u8]) {
    folder.write(to, &[&folder.read(from)[..VOXELS], voxels].concat());
    folder.patch(to, to, DATATYPE, &code.to_le_bytes());
}

#[test]
fn voxels_and_the_count_of_filled_ones_match_scipy_and_simpleitk() {
    for case in cases("rotated") {
        let (folder, command) = (Folder::new(), case["command"].as_str().unwrap());
        let record = folder.json(&command.replace("OUT", "out.nii.gz"));
        assert_eq!(record["filled"].as_u64().unwrap_or(0), case["filled"], "{command}");
        let (mut found, expected) =
            (folder.samples("out.nii.gz"), folder.tensor(case["expected"].as_str().unwrap()));
        found.shape.clone_from(&expected.shape);
        found.assert_close(&expected, case["tolerance"].as_f64().unwrap(), command);
    }
}

#[test]
fn the_output_has_the_references_position_bit_for_bit() {
    let folder = Folder::new();
    folder.ok("resize @volumes/t1.nii.gz out.nii --like @volumes/rotated.nii.gz --preview look.png");
    let [found, wanted] = ["out.nii", "@volumes/rotated.nii.gz"].map(|name| {
        let header = NiftiHeader::from_file(folder.path(name)).unwrap();
        (header.dim, header.srow_x, header.srow_y, header.srow_z, header.quatern_b, header.quatern_x)
    });
    assert_eq!(found, wanted);
    assert!(folder.samples("look.png").distinct().len() > 50);
}

#[test]
fn a_canvas_or_an_orientation_gives_what_a_second_command_would() {
    let folder = Folder::new();
    for mode in ["nearest", "linear", "bspline"] {
        let like = format!("{TURNED} --mode {mode} --fill -3 --force");
        folder.ok(&format!("resize {SCAN} first.nii {like}"));
        for then in ["--canvas 5x30x4", "--canvas 40x3x19", "--orient SLP --canvas 9"] {
            folder.ok(&format!("resize first.nii second.nii {then} --fill -3 --force"));
            folder.ok(&format!("resize {SCAN} both.nii {like} {then}"));
            folder.samples("both.nii").assert_close(&folder.samples("second.nii"), 0.01, then);
            assert_eq!(folder.read("both.nii")[SFORM..VOXELS], folder.read("second.nii")[SFORM..VOXELS]);
        }
    }
}

#[test]
fn a_reference_with_absurdly_large_voxels_gets_the_mean() {
    let folder = Folder::new();
    volume(&folder, "in.nii", [3, 3, 3], 0.0);
    volume(&folder, "like.nii", [1, 1, 1], 0.0);
    let huge = [[1e30f32, 0.0, 0.0, 0.0], [0.0, 1e30, 0.0, 0.0], [0.0, 0.0, 1e30, 0.0]];
    folder.patch("like.nii", "like.nii", SFORM, bytemuck::bytes_of(&huge));
    let mean = folder.samples("in.nii").values.iter().sum::<f64>() / 27.0;
    for mode in ["auto", "area", "cubic --antialias"] {
        folder.ok(&format!("resize in.nii out.nii --like like.nii --mode {mode} --force"));
        assert!((folder.samples("out.nii").values[0] - mean).abs() < 0.01, "{mode}");
    }
}

#[test]
fn a_hundredth_of_a_degree_loses_no_edge() {
    let folder = Folder::new();
    volume(&folder, "in.nii", [300, 40, 3], 0.0);
    volume(&folder, "like.nii", [300, 40, 3], 0.01);
    folder.ok("resize in.nii out.nii --like like.nii --mode nearest --fill -5");
    assert_eq!(folder.read("out.nii")[VOXELS..], folder.read("in.nii")[VOXELS..]);
}

#[test]
fn threads_change_no_byte_of_a_series() {
    let folder = Folder::new();
    volume(&folder, "like.nii", [70, 60, 50], 20.0);
    volume(&folder, "placed.nii", [60, 70, 80], 0.0);
    folder.ok("resize @rotated/series.nii.gz series.nii --size 60x70x80");
    folder.patch("series.nii", "series.nii", SFORM, &folder.read("placed.nii")[SFORM..SFORM + 48]);
    folder.ok("resize series.nii series.nii.gz --scale 1");
    for mode in ["auto", "bspline", "label"] {
        let [one, many] = [("series.nii", 1), ("series.nii.gz", 5)].map(|(input, threads)| {
            folder.ok(&format!(
                "resize {input} out.nii.gz --like like.nii --mode {mode} --threads {threads} --force"
            ));
            folder.read("out.nii.gz")
        });
        assert!(one == many, "{mode}");
    }
}

#[test]
fn damage_is_reported_wherever_it_is_and_leaves_no_worker_waiting() {
    let folder = Folder::new();
    volume(&folder, "in.nii", [90, 90, 150], 0.0);
    volume(&folder, "like.nii", [80, 80, 40], 5.0);
    folder.ok("resize in.nii in.nii.gz --scale 1");
    let whole = folder.read("in.nii.gz");
    // The reference reads only the middle slices.
    for kept in [whole.len() / 2, whole.len() - 20] {
        folder.write("cut.nii.gz", &whole[..kept]);
        folder.fails("resize cut.nii.gz out.nii --like like.nii --threads 4", 1, &["damaged"]);
    }
}

#[test]
fn wide_labels_and_colours_are_copied_whole_and_lost_ones_are_named() {
    let folder = Folder::new();
    volume(&folder, "in.nii", [12, 12, 12], 0.0);
    volume(&folder, "like.nii", [9, 9, 9], 10.0);
    let region = |voxel: usize| if voxel == 0 { 9 } else { (voxel % 12 / 6 + voxel / 864 * 2) as u8 };
    for (code, start) in [(1280, &[0xfe; 7][..]), (128, &[200, 100]), (2, &[])] {
        let label = |voxel: usize| [&[region(voxel)], start].concat();
        with_voxels(
            &folder,
            "in.nii",
            "labels.nii",
            code,
            &(0..12 * 12 * 12).flat_map(label).collect::<Vec<_>>(),
        );
        for mode in ["nearest", "label"] {
            let message =
                folder.ok(&format!("resize labels.nii out.nii --like like.nii --mode {mode} --force"));
            assert_eq!(message.contains("lost labels"), mode == "label", "{message}");
            let output = folder.read("out.nii");
            let found: std::collections::BTreeSet<_> = output[VOXELS..].chunks(start.len() + 1).collect();
            assert_eq!(Vec::from_iter(found), [1, 6, 865, 870].map(label));
        }
    }
}

#[test]
fn a_thin_structure_keeps_what_nearest_gives_it() {
    let folder = Folder::new();
    volume(&folder, "in.nii", [12, 12, 12], 0.0);
    volume(&folder, "like.nii", [16, 16, 16], 25.0);
    let diagonal: Vec<u8> = (0..12 * 12 * 12).map(|voxel| u8::from(voxel % (144 + 12 + 1) == 0)).collect();
    with_voxels(&folder, "in.nii", "line.nii", 2, &diagonal);
    assert_eq!(folder.json("resize line.nii voted.nii --like like.nii")["mode"], "label");
    folder.ok("resize line.nii picked.nii --like like.nii --mode nearest");
    assert!(folder.samples("picked.nii").values.iter().sum::<f64>() >= 8.0);
    folder.samples("voted.nii").assert_close(&folder.samples("picked.nii"), 0.0, "the line");
}

#[test]
fn what_needs_parallel_axes_is_refused_by_name() {
    let folder = Folder::new();
    for (flags, name) in [
        ("--mode lanczos", "--mode lanczos"),
        ("--mode area", "--mode area"),
        ("--mode label --antialias", "--antialias"),
        ("--mode cubic,cubic,nearest", "one mode"),
        ("--device gpu", "GPU"),
    ] {
        folder.fails(&format!("resize {SCAN} out.nii {TURNED} {flags}"), 1, &["rotated", name]);
    }
    let scores = format!("resize @rotated/series.nii.gz scores.nii {TURNED}");
    folder.fails(&format!("{scores} --argmax"), 1, &["rotated", "--scale 1"]);
    folder.ok(&scores);
    folder.ok("resize scores.nii mask.nii --scale 1 --argmax");
    folder.fails(&format!("grad {SCAN} out.nii {TURNED}"), 1, &["rotated", "grad"]);
    folder.fails(
        &format!("resize {SCAN} out.nii --like @rotated/beside_a_corner.nii.gz"),
        1,
        &["do not overlap"],
    );
}
