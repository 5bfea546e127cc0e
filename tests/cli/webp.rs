//! WebPs that are large enough to be decoded in parts, and at a reduced size.

use crate::harness::Folder;

/// Neither side is a multiple of a reduction.
const ENLARGE: &str = "--size 725x1003 --mode cubic --force";

#[test]
fn rows_come_out_as_another_decoder_gives_them_on_any_number_of_threads() {
    let folder = Folder::new();
    for (source, coding) in
        [("@photo.png", "--quality 90"), ("@pictures/lossless.webp", "--quality 90"), ("@photo.png", "")]
    {
        folder.ok(&format!("resize {source} big.webp {ENLARGE} {coding}"));
        let expected = image::load_from_memory(&folder.read("big.webp")).unwrap();
        let (channels, samples) = (usize::from(expected.color().channel_count()), expected.as_bytes());
        let planes = (0..channels).flat_map(|channel| samples[channel..].iter().step_by(channels));
        for threads in [1, 3] {
            folder.ok(&format!("resize big.webp out.npy --scale 1 --force --threads {threads}"));
            assert!(
                planes.clone().map(|&sample| f64::from(sample)).eq(folder.tensor("out.npy").values),
                "{source} {coding}"
            );
        }
    }
}

#[test]
fn a_reduced_decode_is_close_to_the_whole_one() {
    let folder = Folder::new();
    folder.ok(&format!("resize @photo.png big.webp {ENLARGE} --quality 90"));
    for (scale, reduction) in [(0.25, 2), (0.11, 4), (0.06, 8)] {
        assert_eq!(
            folder.json(&format!("resize big.webp quick.npy --scale {scale} --force"))["jpeg_reduction"],
            reduction
        );
        folder.ok(&format!("resize big.webp full.npy --scale {scale} --mode cubic --antialias --force"));
        let gap = folder.tensor("quick.npy").mean_gap(&folder.tensor("full.npy"));
        assert!(gap < 0.7, "at 1/{reduction} it is off by {gap}");
    }
}

#[test]
fn lossless_and_transparent_pictures_are_decoded_whole() {
    let folder = Folder::new();
    for (source, coding) in [("@photo.png", ""), ("@pictures/lossless.webp", "--quality 90")] {
        folder.ok(&format!("resize {source} big.webp {ENLARGE} {coding}"));
        assert!(
            folder.json("resize big.webp out.png --scale 0.1 --force").get("jpeg_reduction").is_none(),
            "{source}"
        );
    }
}

#[test]
fn pixels_that_end_early_are_refused_though_the_rows_above_them_decode() {
    let folder = Folder::new();
    folder.ok(&format!("resize @photo.png big.webp {ENLARGE} --quality 90"));
    // The lengths of the file and of its one chunk are made to fit.
    let mut file = folder.read("big.webp");
    assert_eq!(&file[12..16], b"VP8 ");
    file.truncate(file.len() / 20 * 18);
    for at in [4, 16] {
        let rest = (file.len() - at - 4) as u32;
        file[at..at + 4].copy_from_slice(&rest.to_le_bytes());
    }
    folder.write("cut.webp", &file);
    for target in ["--scale 1", "--scale 0.1", "--canvas 8"] {
        folder.fails(&format!("resize cut.webp out.png {target}"), 1, &["damaged"]);
    }
}
