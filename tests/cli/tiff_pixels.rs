//! Every way to store a TIFF's pixels, sound and damaged. fixtures/tiff_pixel_cases.py makes the files.

use crate::harness::{Folder, project};

const COPY: &str = "--scale 1 --mode nearest --force";
const TILE_WIDTH: u16 = 322;
const STRIP_BYTES: u16 = 279;

fn names() -> Vec<String> {
    let files = std::fs::read_dir(project("fixtures/tiff_pixels/expected")).unwrap();
    let names: Vec<String> =
        files.map(|file| file.unwrap().path().file_stem().unwrap().display().to_string()).collect();
    assert!(names.len() > 20);
    names
}

fn read(folder: &Folder, name: &str) -> Vec<u8> {
    folder.read(&format!("@tiff_pixels/{name}.tif"))
}

/// Where a little-endian file's first directory has the value of `tag`, or points to it.
fn value_at(file: &[u8], tag: u16) -> usize {
    let entries = (number_at(file, 4) + 2..file.len()).step_by(12);
    entries.into_iter().find(|&at| file[at..].starts_with(&tag.to_le_bytes())).unwrap() + 8
}

fn number_at(file: &[u8], at: usize) -> usize {
    u32::from_le_bytes(file[at..at + 4].try_into().unwrap()) as usize
}

#[test]
fn every_kind_of_storage_gives_its_samples() {
    let folder = Folder::new();
    for name in names() {
        folder.ok(&format!("resize @tiff_pixels/{name}.tif out.npy {COPY}"));
        let (found, mut expected) =
            (folder.tensor("out.npy"), folder.tensor(&format!("@tiff_pixels/expected/{name}.npy")));
        expected.shape.insert(0, 1);
        let tolerance = match name.as_str() {
            // libtiff rounds down each of Y, Cb and Cr as it widens their range.
            "ycbcr_video_range" => 3.0,
            name if name.starts_with("ycbcr") => 1.0,
            _ => 0.0,
        };
        found.assert_close(&expected, tolerance, &name);
    }
}

#[test]
fn a_file_without_its_tail_is_refused_or_has_all_its_pixels() {
    let folder = Folder::new();
    for name in names() {
        let whole = read(&folder, &name);
        folder.ok(&format!("resize @tiff_pixels/{name}.tif whole.npy {COPY}"));
        for lost in [1, 5, 13, 50, whole.len() / 2] {
            folder.write("cut.tif", &whole[..whole.len() - lost]);
            let status = folder.command(&format!("resize cut.tif cut.npy {COPY}")).output().unwrap().status;
            let is_whole = status.success() && folder.read("cut.npy") == folder.read("whole.npy");
            assert!(is_whole || status.code() == Some(1), "{name} less {lost} bytes");
        }
    }
}

#[test]
fn a_strip_that_stops_early_is_refused() {
    let folder = Folder::new();
    for name in
        ["deflate_one_strip", "packbits", "zstd_planes", "lzw_five_channels", "bits_12", "fax4", "jpeg_rgba"]
    {
        let mut file = read(&folder, name);
        let at = value_at(&file, STRIP_BYTES);
        let first = if number_at(&file, at - 4) > 2 { number_at(&file, at) } else { at };
        let len = u16::from_le_bytes([file[first], file[first + 1]]);
        file[first..first + 2].copy_from_slice(&(len * 3 / 4).to_le_bytes());
        folder.write("short.tif", &file);
        folder.fails("resize short.tif out.npy --scale 1", 1, &["damaged"]);
    }
}

#[test]
fn a_wrong_checksum_is_noticed_even_after_a_tiles_padding() {
    let folder = Folder::new();
    for name in ["deflate_one_strip", "deflate_tiles_big_endian"] {
        let mut file = read(&folder, name);
        *file.last_mut().unwrap() ^= 1;
        folder.write("bad.tif", &file);
        folder.fails("resize bad.tif out.npy --size 1 --mode nearest", 1, &["damaged"]);
    }
}

#[test]
fn a_tile_far_larger_than_its_page_is_refused() {
    let folder = Folder::new();
    let at = value_at(&read(&folder, "absent_tile"), TILE_WIDTH);
    folder.patch("@tiff_pixels/absent_tile.tif", "wide.tif", at, &(1u32 << 30).to_le_bytes());
    folder.fails("resize wide.tif out.npy --scale 1", 1, &["damaged", "tiles of"]);
}

#[test]
fn a_deflated_stack_is_smaller_and_the_same_on_any_number_of_threads() {
    let folder = Folder::new();
    let enlarge = "resize @tiff_pixels/slices_in_tiles.tif --scale 1x29x23 --mode nearest";
    folder.ok(&format!("{enlarge} plain.tif --compression 0"));
    for threads in [1, 3] {
        folder.ok(&format!("{enlarge} {threads}.tif --compression 2 --threads {threads}"));
        folder.ok(&format!("resize {threads}.tif back.tif {COPY} --compression 0 --threads {threads}"));
        assert!(folder.read("back.tif") == folder.read("plain.tif"));
    }
    assert!(folder.read("1.tif") == folder.read("3.tif"));
    assert!(10 * folder.read("1.tif").len() < folder.read("plain.tif").len());
}

#[test]
fn threads_share_a_wide_row_of_tiles() {
    let folder = Folder::new();
    // As fixtures/tiff_pixel_cases.py has it.
    let sample = |(c, y, x): (usize, usize, usize)| ((85 * c + 3 * y + x + 7 * (x / 128)) % 256) as f64;
    for (name, threads) in [("wide_tiles", 1), ("wide_tiles", 3), ("wide_planar_tiles", 3)] {
        folder.ok(&format!("resize @tiff_pixels/{name}.tif out.npy {COPY} --threads {threads}"));
        let expected = ndarray::indices((3, 330, 1700)).into_iter().map(sample);
        assert!(expected.eq(folder.tensor("out.npy").values), "{name} on {threads} threads");
    }
}
