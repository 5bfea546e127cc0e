//! NRRD, MetaImage and MGH, against what SimpleITK, pynrrd and nibabel wrote and read.

use serde_json::Value;

use crate::harness::{Folder, holds, text};

const NRRD_START: &str = "NRRD0004\ntype: uchar\ndimension: 2\nsizes: 2 2\nencoding: raw\n";
const META_START: &str = "NDims = 2\nDimSize = 2 2\nElementType = MET_UCHAR\n";

fn numbers(text: &str) -> Vec<f64> {
    text.split(|c| " ,;[]".contains(c)).filter_map(|word| word.parse().ok()).collect()
}

/// The top three rows of the affine, from the sform of a NIfTI copy, which the golden tests check.
fn affine(folder: &Folder, name: &str) -> Vec<f64> {
    folder.ok(&format!("resize {name} affine.nii --scale 1 --force"));
    numbers(&folder.json("info affine.nii")["sform"].to_string())[..12].to_vec()
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], what: &str) {
    let is_close =
        found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4);
    assert!(is_close, "{what}: {found:?} is not {expected:?}");
}

/// The rest of the header's line that starts with `start`.
#[track_caller]
fn line(folder: &Folder, name: &str, start: &str) -> String {
    let header = text(&folder.read(name));
    let found = header.lines().find_map(|line| line.strip_prefix(start));
    found.unwrap_or_else(|| panic!("{name} has no {start}")).trim().to_owned()
}

#[test]
fn every_file_has_its_peers_voxels_and_position_in_every_format() {
    let folder = Folder::new();
    for case in serde_json::from_slice::<Vec<Value>>(&folder.read("@volume_formats/cases.json")).unwrap() {
        let (input, voxels) =
            (case["file"].as_str().unwrap(), folder.tensor(case["voxels"].as_str().unwrap()));
        for output in ["a.nii.gz", "b.nrrd", "c.nhdr", "d.mha", "e.mhd", "f.mgz", "g.mgh"] {
            let what = format!("{input} as {output}");
            folder.ok(&format!("resize {input} {output} --scale 1 --force"));
            assert_eq!(folder.samples(output).values, voxels.values, "{what}");
            assert_close(&affine(&folder, output), &numbers(&case["affine"].to_string()), &what);
        }
    }
}

#[test]
fn a_resize_gives_the_same_in_every_format() {
    let folder = Folder::new();
    folder.ok("resize @volume_formats/vectors.mha in.nii --scale 1");
    // Large enough for several bands, whose checksums have to be joined.
    folder.ok("resize in.nii expected.nii --size 70x61x43");
    for output in ["out.nrrd", "out.mha", "out.mgz"] {
        folder.ok(&format!("resize @volume_formats/vectors.mha {output} --size 70x61x43"));
        assert!(folder.samples(output).values == folder.samples("expected.nii").values, "{output}");
        assert_close(&affine(&folder, output), &affine(&folder, "expected.nii"), output);
    }
}

#[test]
fn a_time_step_passes_through_every_format() {
    let folder = Folder::new();
    folder.copy("@volume_formats/series.nrrd", "a.nrrd");
    for pair in ["a.nrrd", "b.nrrd", "c.mgz", "d.mha", "e.nii", "f.nrrd", "g.nii"].windows(2) {
        folder.ok(&format!("resize {} {} --scale 1", pair[0], pair[1]));
    }
    const PIXDIM_4_AT: usize = 92;
    assert_eq!(folder.read("g.nii")[PIXDIM_4_AT..][..4], 2.5f32.to_le_bytes());
    assert_eq!(line(&folder, "b.nrrd", "space dimension:"), "4");
}

#[test]
fn compression_follows_the_input_unless_it_is_set() {
    let folder = Folder::new();
    for (input, flags, is_compressed) in [
        ("scan.mgz", "", true),
        ("scan.mgh", "", false),
        ("scan.mgz", "--compression 0", false),
        ("scan.mgh", "--compression 6", true),
    ] {
        for output in ["out.nrrd", "out.mha"] {
            folder.ok(&format!("resize @volume_formats/{input} {output} --scale 1 --force {flags}"));
        }
        assert_eq!(line(&folder, "out.nrrd", "encoding:") == "gzip", is_compressed);
        assert_eq!(line(&folder, "out.mha", "CompressedData =") == "True", is_compressed);
    }
    folder.ok("resize @volume_formats/scan.mgz pair.mhd --scale 1");
    assert_eq!(line(&folder, "pair.mhd", "CompressedDataSize ="), folder.read("pair.raw").len().to_string());
}

#[test]
fn a_segmentation_is_right_on_its_new_grid() {
    let (folder, lengths) = (Folder::new(), [20, 13, 11]);
    folder.ok("resize @volume_formats/organs.seg.nrrd out.nrrd --size 20x13x11");
    folder.ok("resize @volume_formats/organs.seg.nrrd labels.npy --size 20x13x11 --mode label");
    let layers = folder.samples("out.nrrd").values;
    assert_eq!(layers, folder.tensor("labels.npy").values);
    assert_eq!(line(&folder, "out.nrrd", "sizes:"), "2 20 13 11");
    assert_eq!(line(&folder, "out.nrrd", "Segment0_Name:="), "Liver: left");
    for (number, (layer, label)) in [(0, 1.0), (0, 2.0), (1, 1.0)].into_iter().enumerate() {
        let voxels = layers.chunks(lengths.iter().product()).nth(layer).unwrap();
        let bounds = |axis: usize| {
            let index = |at: usize| at / lengths[axis + 1..].iter().product::<usize>() % lengths[axis];
            let indices = (0..voxels.len()).filter(|&at| voxels[at] == label).map(index);
            [indices.clone().min(), indices.max()].map(|index| index.unwrap() as f64)
        };
        assert_eq!(
            numbers(&line(&folder, "out.nrrd", &format!("Segment{number}_Extent:="))),
            [0, 1, 2].map(bounds).concat()
        );
    }
    assert_eq!(line(&folder, "out.nrrd", "Segmentation_ReferenceImageExtentOffset:="), "0 0 0");
    let parameters = line(&folder, "out.nrrd", "Segmentation_ConversionParameters:=Smoothing factor|0.5|A.&");
    let expected = [affine(&folder, "out.nrrd"), numbers("0 0 0 1 0 19 0 12 0 10")].concat();
    assert_close(&numbers(parameters.split('|').nth(1).unwrap()), &expected, "the reference geometry");

    folder.ok("resize @volume_formats/organs.seg.nrrd same.nrrd --scale 1");
    assert_eq!(line(&folder, "same.nrrd", "Segmentation_ReferenceImageExtentOffset:="), "10 20 30");
    folder.ok("resize @volume_formats/organs.seg.nrrd spread.nrrd --scale 1 --range auto");
    assert!(!holds(&folder.read("spread.nrrd"), b"Segment"));
}

#[test]
fn a_suffix_leaves_a_segmentation_its_ending() {
    let folder = Folder::new();
    folder.ok("resize @volume_formats/organs.seg.nrrd --out-dir out --scale 2 --suffix _2x");
    assert_eq!(folder.files(), ["out/organs_2x.seg.nrrd"]);
}

#[test]
fn gradients_keep_their_frame_and_the_old_grid_goes() {
    let folder = Folder::new();
    folder.ok("resize @volume_formats/diffusion.nrrd out.nrrd --scale 2");
    for start in ["space:", "kinds:", "measurement frame:", "DWMRI_gradient_0001:=", "note:="] {
        assert_eq!(line(&folder, "out.nrrd", start), line(&folder, "@volume_formats/diffusion.nrrd", start));
    }
    assert!(
        !holds(&folder.read("out.nrrd"), b"thicknesses") && !holds(&folder.read("out.nrrd"), b"0028|0030")
    );
}

#[test]
fn spacings_without_a_position_stay_so() {
    let folder = Folder::new();
    folder.write("in.nrrd", format!("{NRRD_START}spacings: 3 0.5\nunits: \"um\" \"mm\"\n\nabcd").as_bytes());
    folder.ok("resize in.nrrd out.nrrd --scale 2");
    assert_close(&numbers(&line(&folder, "out.nrrd", "spacings:")), &[1.5, 250.0], "micrometres");
    assert!(!holds(&folder.read("out.nrrd"), b"space"));
    folder.ok("resize in.nrrd out.mha --scale 2");
    assert_close(&numbers(&line(&folder, "out.mha", "ElementSpacing =")), &[0.0015, 0.25], "millimetres");
}

#[test]
fn an_mgh_footer_keeps_what_still_holds() {
    let folder = Folder::new();
    folder.ok("resize @volume_formats/scan.mgz same.mgh --scale 1");
    assert_eq!(folder.read("same.mgh"), folder.read("@volume_formats/scan.mgh"));
    for input in ["scan.mgh", "scan.mgz", "series.mgz"] {
        folder.ok(&format!("resize @volume_formats/{input} out.mgh --scale 2 --force"));
        let (file, parameters) = (folder.read("out.mgh"), [2500.0, 0.25].map(f32::to_be_bytes).concat());
        assert!(
            holds(&file, &parameters) && holds(&file, b"Liver") && file.ends_with(b"mri_convert a"),
            "{input}"
        );
        assert!(!holds(&file, b"old grid"), "{input}");
    }
}

#[test]
fn mgh_takes_other_integers_if_they_fit() {
    let folder = Folder::new();
    for (name, highest) in [("small.npy", 70_000), ("large.npy", 1 << 40)] {
        folder.write_npy(name, "'<i8'", &[1, 1, 2, 2], bytemuck::cast_slice(&[-3i64, 0, 1, highest]));
    }
    folder.ok("resize small.npy small.mgz --scale 1");
    assert_eq!(folder.samples("small.mgz").values, [-3.0, 0.0, 1.0, 70_000.0]);
    folder.fails("resize large.npy large.mgz --scale 1", 1, &["i32 cannot hold"]);
}

#[cfg(unix)]
#[test]
fn a_data_file_lies_in_its_headers_folder_or_below() {
    let folder = Folder::new();
    folder.write("outside.raw", b"abcd");
    folder.write("in/below/two words.raw", &[1, 2, 3, 4]);
    std::os::unix::fs::symlink("../outside.raw", folder.path("in/link.raw")).unwrap();
    std::os::unix::fs::symlink("..", folder.path("in/up")).unwrap();
    let absolute = folder.path("outside.raw").display().to_string();
    for (header, start) in [
        ("in/a.nhdr", format!("{NRRD_START}data file: ")),
        ("in/a.mhd", format!("{META_START}ElementDataFile = ")),
    ] {
        for (name, cause) in [
            ("../outside.raw", "header's folder"),
            (&absolute, "header's folder"),
            ("link.raw", "a link"),
            ("up/outside.raw", "a link"),
            ("gone.raw", "missing"),
            ("LIST", "LIST"),
            ("z%03d.raw 1 2 1", "numbered"),
        ] {
            folder.write(header, format!("{start}{name}\n").as_bytes());
            folder.fails(&format!("resize {header} out.nii --scale 1"), 1, &[cause]);
        }
        folder.write(header, format!("{start}below/two words.raw\n").as_bytes());
        assert_eq!(folder.samples(header).values, [1.0, 3.0, 2.0, 4.0]);
    }
}

#[test]
fn a_data_file_is_never_replaced_and_a_pair_counts_once() {
    let folder = Folder::new();
    folder.write("in/a.raw", b"abcd");
    folder.write("in/a.nhdr", format!("{NRRD_START}data file: a.raw\n").as_bytes());
    folder.fails("resize in/a.nhdr in/a.mhd --scale 2 --force", 1, &["a.raw", "also an input"]);
    assert!(!folder.ok("resize in --out-dir out --scale 2").contains("passed over"));
    assert_eq!(folder.files(), ["in/a.nhdr", "in/a.raw", "out/a.nhdr", "out/a.raw"]);
    folder.write("in/a.mhd", format!("{META_START}ElementDataFile = a.raw\n").as_bytes());
    folder.fails("resize in --out-dir both --scale 2 --force", 1, &["a.raw", "both be written"]);
    folder.fails("resize in/a.nhdr 50%.mhd --scale 2", 1, &["cannot name"]);
    folder.ok("resize in/a.nhdr LIST.mhd --scale 2");
    assert_eq!(line(&folder, "LIST.mhd", "ElementDataFile ="), "./LIST.raw");
}

#[test]
fn bad_headers_are_refused_with_their_cause() {
    let folder = Folder::new();
    for (name, content, cause) in [
        ("a.nrrd", format!("{NRRD_START}byte skip: -5\n\nabcd"), "byte skip"),
        ("a.nrrd", format!("{NRRD_START}\nabc"), "cut short"),
        ("a.nrrd", format!("{NRRD_START}space directions: (1,0,0) (2,0,0)\n\nabcd"), "singular"),
        ("a.nrrd", NRRD_START.replace("uchar", "block") + "\nabcd", "block"),
        ("a.nrrd", NRRD_START.replace("uchar", "short") + "\nabcdefgh", "endian"),
        ("a.nrrd", NRRD_START.replace("raw", "text") + "\n1 2 3 256", "256"),
        ("a.nrrd", NRRD_START.replace("raw", "gzip").replace("2 2", "9999 9999") + "\nabcd", "promises"),
        ("a.mha", format!("ObjectType = Tube\n{META_START}"), "Tube"),
        ("a.mha", format!("{META_START}ElementSpacing = 0 1\nElementDataFile = LOCAL\nabcd"), "singular"),
    ] {
        folder.write(name, content.as_bytes());
        folder.fails(&format!("resize {name} out.nii --scale 1"), 1, &[cause]);
    }
}
