//! Damaged files give an error that names them, never a panic or a partial result.

use crate::harness::{Folder, text};

#[test]
fn a_file_cut_anywhere_is_refused() {
    let folder = Folder::new();
    folder.ok("resize @photo.png streamed.jpg --scale 6");
    let pictures = [
        "rgb.png",
        "rgb16_interlaced.png",
        "sub_422.jpg",
        "progressive.jpg",
        "lossy.webp",
        "lossless.webp",
        "planar_tiled.tif",
        "lzw.tif",
    ];
    let others =
        ["streamed.jpg", "@volumes/t1.nii.gz", "@volumes/big_endian.nii", "@peers/x.npy"].map(String::from);
    for name in pictures.map(|name| format!("@pictures/{name}")).into_iter().chain(others) {
        let whole = folder.read(&name);
        for tenths in 1..10 {
            folder.write("cut", &whole[..whole.len() * tenths / 10]);
            // The top rows alone would do for these outputs.
            folder.fails("resize cut out.npy --size 1 --mode nearest", 1, &["cannot read 'cut'"]);
            folder.fails("resize cut out.npy --size 2", 1, &["cannot read 'cut'"]);
        }
    }
}

#[test]
fn a_jpeg_with_a_hole_is_refused_though_it_ends_well() {
    let folder = Folder::new();
    folder.ok("resize @photo.png streamed.jpg --scale 6");
    folder.ok("resize @photo.png plain.jpg --scale 1");
    for name in ["streamed.jpg", "plain.jpg"] {
        let whole = folder.read(name);
        folder.write("hole.jpg", &[&whole[..whole.len() / 2], b"\xff\xd9"].concat());
        folder.fails("resize hole.jpg out.png --scale 1", 1, &["damaged"]);
        folder.fails("resize hole.jpg out.png --scale 0.1", 1, &["damaged"]);
    }
}

#[test]
fn a_png_whose_pixels_fail_their_checksum_is_refused_though_its_chunks_are_sound() {
    let folder = Folder::new();
    for name in ["rgb", "rgb_trns", "palette_4_bit", "rgb16_interlaced"] {
        let mut file = folder.read(&format!("@pictures/{name}.png"));
        let start = file.windows(4).rposition(|name| name == b"IDAT").unwrap();
        let end = start + 4 + u32::from_be_bytes(file[start - 4..start].try_into().unwrap()) as usize;
        file[end - 1] ^= 1;
        let crc = crc32fast::hash(&file[start..end]);
        file[end..end + 4].copy_from_slice(&crc.to_be_bytes());
        folder.write("bad.png", &file);
        folder.fails("resize bad.png out.png --scale 2", 1, &["'bad.png'", "damaged"]);
    }
}

#[test]
fn checksums_and_headers_are_checked() {
    let folder = Folder::new();
    let nifti = "@volumes/two_forms.nii";
    for (from, at, bytes, word) in [
        ("@volumes/t1.nii.gz", folder.read("@volumes/t1.nii.gz").len() - 7, &[0x55, 0xaa][..], "damaged"),
        ("@photo.png", 9000, &[0x55, 0xaa], "damaged"),
        (nifti, 40, &[9, 0], "impossible dimensions"),
        (nifti, 44, &[0, 0], "impossible dimensions"),
        (nifti, 44, &[0xff, 0xff], "impossible dimensions"),
        (nifti, 42, &[0xff, 0x7f, 0xff, 0x7f], "cannot hold"),
        (nifti, 68, &3001i16.to_le_bytes(), "CIFTI"),
        (nifti, 70, &1536i16.to_le_bytes(), "datatype 1536"),
    ] {
        folder.patch(from, "bad", at, bytes);
        folder.fails("resize bad out.npy --scale 2", 1, &["'bad'", word]);
    }
    let jpeg = folder.read("@pictures/grey.jpg");
    let frame = jpeg.windows(2).position(|marker| marker == b"\xff\xc0").unwrap();
    for (at, bytes, word) in
        [(1, &[0xc9][..], "arithmetic"), (4, &[12], "12-bit"), (5, &[0xff; 4], "cannot hold")]
    {
        folder.patch("@pictures/grey.jpg", "bad", frame + at, bytes);
        folder.fails("resize bad out.png --scale 2", 1, &[word]);
    }
    let mut wider = jpeg[frame..frame + 13].to_vec();
    wider[8] += 1;
    folder.write("bad", &[&jpeg[..frame], &wider, &jpeg[frame..]].concat());
    folder.fails("resize bad out.png --scale 2", 1, &["damaged"]);
    folder.copy("@volumes/pair.hdr", "alone.hdr");
    folder.fails("resize alone.hdr out.nii --scale 2", 1, &["alone.img", "missing"]);
}

/// `UPSAMP_FUZZ_ROUNDS` makes this a long run, and `UPSAMP_FUZZ_ONLY` picks seeds by name.
#[test]
fn mutated_files_are_resized_or_refused() {
    const FILES_IN_ROUND: usize = 200;
    let rounds = std::env::var("UPSAMP_FUZZ_ROUNDS").map_or(12, |rounds| rounds.parse().unwrap());
    let only = std::env::var("UPSAMP_FUZZ_ONLY").unwrap_or_default();
    let maker = Folder::new();
    maker.ok("resize @volumes/version_2.nii.gz two.nii --size 4");
    maker.ok("resize @volumes/t1.nii.gz one.nii --size 4");
    let names = [
        "one.nii",
        "two.nii",
        "@volumes/scaled_series.nii",
        "@volumes/big_endian.nii",
        "@peers/x.npy",
        "@pooling/x3d.npy",
        "@pictures/planar_tiled.tif",
        "@pictures/stack.tif",
        "@pictures/palette.tif",
        "@pictures/orientation_6.jpg",
        "@pictures/optimised.jpg",
        "@pictures/lossy.webp",
    ];
    let seeds: Vec<Vec<u8>> =
        names.iter().filter(|name| name.contains(&only)).map(|name| maker.read(name)).collect();
    let targets = [
        "--format nii --scale 1.5",
        "--format npy --size 3 --mode cubic",
        "--format nii.gz --spacing 2",
        "--format nii --like @volumes/reference.nii.gz",
        "--format tif --scale 0.5 --keep-metadata",
        "--format npy --scale 2 --mode label",
    ];
    let tokens: [&[u8]; 10] = [
        b"\0\0\0\0",
        b"\xff\xff\xff\xff",
        b"\xff\x7f",
        b"\x01\0",
        b"\0\0\xc0\x7f",
        b"\0\0\x80\x7f",
        b"99999999999",
        b"0,",
        b"()",
        b"True ",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..rounds {
        let folder = Folder::new();
        for file in 0..FILES_IN_ROUND {
            let mut bytes = seeds[random.usize(..seeds.len())].clone();
            let header = if bytes.starts_with(b"\x93NUMPY") { 80 } else { 560.min(bytes.len() - 11) };
            for _ in 0..random.usize(1..5) {
                let (at, byte) = (
                    random.usize(..header),
                    [random.u8(..), random.u8(b'0'..=b'9'), random.u8(..8)][random.usize(..3)],
                );
                let token = if random.bool() { &[byte] } else { tokens[random.usize(..tokens.len())] };
                bytes[at..at + token.len()].copy_from_slice(token);
            }
            folder.write(&format!("in/{file}.nii"), &bytes);
        }
        let output = folder
            .command(&format!(
                "resize in --out-dir out --json --limit 20MiB {}",
                targets[round % targets.len()]
            ))
            .output()
            .unwrap();
        let records = text(&output.stdout);
        assert!(
            matches!(output.status.code(), Some(0 | 1)) && records.lines().count() == FILES_IN_ROUND,
            "round {round}: {:?}",
            output.status
        );
        assert_eq!(records.lines().find(|record| record.contains("internal check")), None, "round {round}");
        assert_eq!(
            folder.files().len(),
            FILES_IN_ROUND + records.matches(r#""status":"done""#).count(),
            "round {round}"
        );
    }
}
