//! What a TIFF's axes, sizes and place mean. golden.rs checks the samples of the same files.

use serde_json::json;

use crate::harness::{Folder, holds};

/// The bytes of a GeoTIFF tag of doubles.
fn doubles(numbers: &[f64]) -> Vec<u8> {
    bytemuck::cast_slice(numbers).to_vec()
}

#[test]
fn a_hyperstack_keeps_its_order_names_time_and_calibration() {
    let folder = Folder::new();
    folder.ok("resize @stacks/hyperstack.tif out.tif --spacing 0.5um");
    let file = folder.read("out.tif");
    for line in [
        "channels=2\nslices=20\nframes=2\n",
        "unit=um\nspacing=0.5\n",
        "finterval=1.5\n",
        "cf=0\nc0=-1000.0\nc1=2.0\n",
    ] {
        assert!(holds(&file, line.as_bytes()), "{line}");
    }
    // The width of 1.75 um becomes 2 um about its centre, so the origin lies 0.875 um from the new edge.
    assert!(holds(&file, b"xorigin=1.75\n"));
    let info = folder.json("info out.tif");
    assert_eq!(
        [&info["axes"], &info["voxel_size"], &info["unit"], &info["channels"], &info["time_step"]],
        [&json!("TDCHW"), &json!([0.5, 0.5, 0.5]), &json!("um"), &json!(["a <&> b", "β"]), &json!(1.5)]
    );
    folder.fails(
        "resize @stacks/hyperstack.tif big.tif --spacing 0.5",
        1,
        &["millimetres", "--spacing 0.5um"],
    );
}

#[test]
fn imagej_finds_its_pages_end_to_end_in_its_own_order() {
    let folder = Folder::new();
    folder.ok("resize @stacks/one_directory_imagej.tif out.tif --scale 1");
    let tensor = folder.samples("out.tif");
    let page = |channel: usize, slice: usize| &tensor.values[(channel * 5 + slice) * 42..][..42];
    let expected: Vec<u16> =
        (0..10).flat_map(|nth| page(nth % 2, nth / 2)).map(|&value| value as u16).collect();
    assert!(holds(&folder.read("out.tif"), bytemuck::cast_slice(&expected)));
}

#[test]
fn an_ome_output_is_ome_whatever_the_input() {
    let folder = Folder::new();
    folder.ok("resize @stacks/hyperstack.tif from_imagej.ome.tif --scale 1");
    assert!(holds(&folder.read("from_imagej.ome.tif"), br#"Name="a &lt;&amp;&gt; b""#));
    folder.ok("resize @stacks/named.ome.tif out.ome.tif --scale 2x1x1");
    let file = folder.read("out.ome.tif");
    for part in [
        r#"DimensionOrder="XYCTZ""#,
        r#"SizeZ="10""#,
        r#"PhysicalSizeZ="500" PhysicalSizeZUnit="nm""#,
        r#"Name="actin""#,
    ] {
        assert!(holds(&file, part.as_bytes()), "{part}");
    }
    folder.ok("resize @stacks/series.ome.tif series.ome.tif --scale 2x1x1");
    assert!(holds(&folder.read("series.ome.tif"), br#"<TiffData IFD="10" PlaneCount="10"/>"#));
}

#[test]
fn a_depth_that_the_file_does_not_name_is_not_guessed() {
    let folder = Folder::new();
    assert_eq!(
        folder.json("resize @stacks/unnamed.tif flat.tif --scale 2")["output_shape"],
        json!([5, 2, 12, 14])
    );
    folder.fails("resize @stacks/unnamed.tif deep.tif --scale 2x1x1", 1, &["--layout"]);
    folder.fails("resize @stacks/unnamed.tif deep.tif --scale 2x1x1 --layout zyx", 1, &["3 axes", "5x2x6x7"]);
}

#[test]
fn voxel_size_and_real_values_cross_to_nifti_and_back() {
    let folder = Folder::new();
    folder.ok("resize @stacks/hyperstack.tif out.nii --scale 1");
    let header = nifti::NiftiHeader::from_file(folder.path("out.nii")).unwrap();
    assert_eq!(
        (&header.dim[..6], &header.pixdim[1..5]),
        (&[5, 7, 6, 5, 2, 2][..], &[0.25, 0.25, 2.0, 1.5][..])
    );
    assert_eq!(
        (header.xyzt_to_space().unwrap(), header.scl_slope, header.scl_inter),
        (nifti::Unit::Micron, 2.0, -1000.0)
    );
    folder.ok("resize out.nii back.tif --scale 1");
    let info = folder.json("info back.tif");
    assert_eq!([&info["axes"], &info["voxel_size"]], [&json!("TDCHW"), &json!([2.0, 0.25, 0.25])]);
}

#[test]
fn a_map_stays_in_place_with_its_projection_and_its_missing_value() {
    let folder = Folder::new();
    // GDAL ties a map of points by the centre of its first pixel.
    for (name, [x, y]) in [("map", [5e5, 4e6]), ("map_of_points", [5e5 + 10.0, 4e6 - 10.0])] {
        folder.ok(&format!("resize @stacks/{name}.tif out.tif --spacing 20m --force"));
        let file = folder.read("out.tif");
        assert!(
            holds(&file, &doubles(&[20.0, 20.0, 0.0])) && holds(&file, &doubles(&[0.0, 0.0, 0.0, x, y, 0.0])),
            "{name}"
        );
        assert!(holds(&file, b"UTM zone 33N") && holds(&file, b"-9999\0"), "{name}");
    }
    folder.ok("resize @stacks/map.tif out.png --scale 1 --dtype u8 --range auto");
    assert_eq!(folder.samples("out.png").values[..3], [1.0, 14.0, 28.0]);
}

#[test]
fn stored_values_stay_and_only_a_picture_format_inverts_them() {
    let folder = Folder::new();
    folder.ok("resize @stacks/booleans.tif out.tif --scale 2");
    assert_eq!(folder.json("info out.tif")["white_is_zero"], true);
    let mask = folder.samples("out.tif");
    assert_eq!((mask.descr.as_str(), mask.values[0]), ("b1", 0.0));
    folder.ok("resize @stacks/booleans.tif out.png --scale 1");
    let (shown, stored) = (folder.samples("out.png").values, folder.samples("@stacks/booleans.tif").values);
    assert!(shown.iter().zip(stored).all(|(shown, stored)| *shown == 255.0 * (1.0 - stored)));
    folder.ok("resize @pictures/fax.tif fax.png --scale 1");
    folder.samples("fax.png").assert_close(
        &folder.samples("@pictures/one_bit.png"),
        0.0,
        "a fax as a picture",
    );
}

#[test]
fn an_output_is_compressed_if_its_input_was_or_the_flag_says_so() {
    let folder = Folder::new();
    let size = |input: &str, flags: &str| {
        folder.ok(&format!("resize {input} out.tif --size 300x300 --mode nearest --force {flags}"));
        folder.read("out.tif").len()
    };
    assert!(size("@pictures/lzw.tif", "") < 30_000 && size("@pictures/lzw.tif", "--compression 0") > 270_000);
    assert!(
        size("@pictures/palette.tif", "") > 90_000
            && size("@pictures/palette.tif", "--compression 6") < 10_000
    );
}
