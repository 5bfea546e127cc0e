//! Damaged files give an error that names them, never a panic or a partial result.

use fastrand::Rng;

use crate::harness::{Folder, holds, project, text};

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

const PNG_SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";

fn png_chunk(name: &str, content: &[u8]) -> Vec<u8> {
    let named = [name.as_bytes(), content].concat();
    [&(content.len() as u32).to_be_bytes()[..], &named, &crc32fast::hash(&named).to_be_bytes()].concat()
}

/// A small RGB picture with `chunk` after its header.
fn png_with(folder: &Folder, chunk: &[u8]) -> Vec<u8> {
    let plain = folder.read("@pictures/rgb.png");
    let (header, rest) = plain.split_at(PNG_SIGNATURE.len() + png_chunk("IHDR", &[0; 13]).len());
    [header, chunk, rest].concat()
}

fn zlib(bytes: &[u8]) -> Vec<u8> {
    use sirocco::deflate::{Encoder, Flush, Level, compress_bound};
    let mut room = vec![0; compress_bound(sirocco::Format::Zlib, bytes.len())];
    Encoder::new(sirocco::Format::Zlib, Level::new(1))
        .compress(bytes, &mut room, Flush::Finish)
        .output
        .to_vec()
}

#[test]
fn a_png_chunk_that_fails_its_crc_is_refused_if_the_picture_depends_on_it() {
    let folder = Folder::new();
    for name in ["gAMA", "iCCP", "tRNS", "eXIf"] {
        // In the name, in the content, and in the CRC.
        for at in [5, 9, 14] {
            let mut chunk = png_chunk(name, &[0, 0, 1, 2]);
            chunk[at] ^= 1;
            folder.write("bad.png", &png_with(&folder, &chunk));
            folder.fails("resize bad.png out.png --scale 2", 1, &["'bad.png'", name, "checksum"]);
        }
    }
}

#[test]
fn a_png_text_that_fails_its_crc_is_left_out() {
    let folder = Folder::new();
    for (flip, is_kept) in [(0, true), (1, false)] {
        let mut chunk = png_chunk("tEXt", b"Title\0A harbour");
        *chunk.last_mut().unwrap() ^= flip;
        folder.write("in.png", &png_with(&folder, &chunk));
        folder.ok("resize in.png out.png --scale 2 --keep-metadata --force");
        assert_eq!(holds(&folder.read("out.png"), b"A harbour"), is_kept);
    }
}

#[test]
fn metadata_cannot_ask_for_much_more_memory_than_its_file_has_bytes() {
    let folder = Folder::new();
    let profile = png_chunk("iCCP", &[b"title\0\0", &zlib(&vec![0; 17 << 20])[..]].concat());
    folder.write("bad.png", &png_with(&folder, &profile));
    folder.fails("resize bad.png out.png --scale 2", 1, &["colour profile", "16 MiB"]);

    let exif = memchr::memmem::find(&folder.read("@seeds/lossy.webp"), b"EXIF").unwrap();
    folder.patch("@seeds/lossy.webp", "bad.webp", exif + 4, &(3u32 << 30).to_le_bytes());
    folder.fails("resize bad.webp out.png --scale 2", 1, &["cannot hold"]);
}

/// Tiny files of every format and coding, with their names. `UPSAMP_FUZZ_ONLY` picks some by name.
fn seeds() -> Vec<(String, Vec<u8>)> {
    let only = std::env::var("UPSAMP_FUZZ_ONLY").unwrap_or_default();
    let entries = std::fs::read_dir(project("fixtures/seeds")).unwrap().flatten();
    let mut seeds: Vec<_> = entries
        .filter_map(|entry| Some((entry.file_name().into_string().ok()?, std::fs::read(entry.path()).ok()?)))
        .filter(|(name, _)| name.contains(&only))
        .collect();
    seeds.sort();
    assert!(!seeds.is_empty());
    seeds
}

/// Resizes `files` in one batch, as `out/0`, `out/1` and so on. Each must be resized, or be refused by name.
/// They are variants of `seed`, and get its ending.
fn resize_all(seed: &str, files: &[Vec<u8>], flags: &str) -> Folder {
    let (folder, ending) = (Folder::new(), seed.split_once('.').unwrap().1);
    for (nth, file) in files.iter().enumerate() {
        folder.write(&format!("in/{nth}.{ending}"), file);
    }
    // Each is named, since the DICOM files of a folder would be one series.
    let mut command =
        folder.command(&format!("resize --files-from - --out-dir out --json --limit 4MiB {flags}"));
    let output = command.write_stdin(folder.files().join("\n")).output().unwrap();
    let (records, case) = (text(&output.stdout), format!("{seed} with {flags}"));
    let [done, failed] =
        ["done", "failed"].map(|status| records.matches(&format!(r#""status":"{status}""#)).count());
    assert!(matches!(output.status.code(), Some(0 | 1)), "{case}: {:?}", output.status);
    assert_eq!(done + failed, files.len(), "{case}");
    assert_eq!(records.lines().find(|record| record.contains("internal check")), None, "{case}");
    assert_eq!(folder.files().len(), files.len() + done, "{case}");
    folder
}

#[test]
fn a_file_cut_at_any_byte_is_refused_or_has_all_of_its_pixels() {
    let mut wrong = Vec::new();
    for (seed, whole) in seeds() {
        let cuts: Vec<_> = (0..=whole.len()).map(|len| whole[..len].to_vec()).collect();
        let folder = resize_all(&seed, &cuts, "--format npy --scale 1 --mode nearest");
        let output = |len: usize| std::fs::read(folder.path(&format!("out/{len}.npy"))).ok();
        let expected = output(whole.len()).unwrap_or_else(|| panic!("{seed} is refused though it is whole"));
        let is_wrong = |len: &usize| output(*len).is_some_and(|found| found != expected);
        wrong.extend((0..whole.len()).find(is_wrong).map(|len| format!("{seed} cut to {len} bytes")));
    }
    assert!(wrong.is_empty(), "other pixels come from {wrong:?}");
}

/// Overwrites `file` from `at` on with a byte, or with a value that parsers tend to trip over.
fn mutate(file: &mut [u8], at: usize, random: &mut Rng) {
    const NAN: [u8; 4] = f32::NAN.to_le_bytes();
    const INFINITY: [u8; 4] = f32::INFINITY.to_le_bytes();
    const TOKENS: [&[u8]; 10] = [
        &[0; 4],
        &[0xff; 4],
        b"\xff\x7f",
        b"\x01\0",
        &NAN,
        &INFINITY,
        b"99999999999",
        b"0,",
        b"()",
        b"True ",
    ];
    let bytes = [random.u8(..), random.u8(b'0'..=b'9'), random.u8(..8), file[at] ^ 1 << random.u8(..8)];
    let byte = [bytes[random.usize(..bytes.len())]];
    let token = if random.bool() { &byte } else { TOKENS[random.usize(..TOKENS.len())] };
    file[at..].iter_mut().zip(token).for_each(|(to, &from)| *to = from);
}

/// Gives a PNG's chunks the CRCs of what they hold, so that a mutation reaches the code behind that check.
fn repair_crcs(file: &mut [u8]) {
    let mut at = PNG_SIGNATURE.len();
    while let Some(&len) = file[at..].first_chunk()
        && let crc_at = at + 8 + u32::from_be_bytes(len) as usize
        && crc_at + 4 <= file.len()
    {
        let crc = crc32fast::hash(&file[at + 4..crc_at]);
        file[crc_at..crc_at + 4].copy_from_slice(&crc.to_be_bytes());
        at = crc_at + 4;
    }
}

/// `whole` with a mutation at `at`, and sometimes with a few more.
fn mutant(whole: &[u8], at: usize, random: &mut Rng) -> Vec<u8> {
    let mut file = whole.to_vec();
    mutate(&mut file, at, random);
    while random.u8(..3) == 0 {
        mutate(&mut file, random.usize(..whole.len()), random);
    }
    if whole.starts_with(PNG_SIGNATURE) && random.bool() {
        repair_crcs(&mut file);
    }
    file
}

/// A round mutates every byte of every seed. `UPSAMP_FUZZ_ROUNDS` makes this a long run.
#[test]
fn mutated_files_are_resized_or_refused() {
    const FOR_ALL: [&str; 3] = [
        "--format npy --size 2 --mode cubic",
        "--format tif --scale 0.5 --keep-metadata",
        "--format npy --scale 2 --mode label",
    ];
    const FOR_VOLUMES: [&str; 3] = [
        "--format nii --scale 1.5",
        "--format nii.gz --spacing 2",
        "--format nii --like @volumes/reference.nii.gz",
    ];
    let rounds = std::env::var("UPSAMP_FUZZ_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let (seeds, mut random) = (seeds(), Rng::with_seed(1));
    for (seed, whole) in seeds.iter().cycle().take(rounds * seeds.len()) {
        let mut targets = if seed.contains(".nii") || seed.ends_with(".dcm") {
            [FOR_ALL, FOR_VOLUMES].concat()
        } else {
            FOR_ALL.to_vec()
        };
        if [".nrrd", ".mha", ".mgh", ".mgz"].iter().any(|ending| seed.ends_with(ending)) {
            targets.extend([
                "--format nrrd --scale 1.5",
                "--format mha --spacing 2",
                "--format mgz --scale 2",
            ]);
        }
        let mut files: Vec<_> = (0..whole.len()).map(|at| mutant(whole, at, &mut random)).collect();
        random.shuffle(&mut files);
        for (files, flags) in files.chunks(files.len().div_ceil(targets.len())).zip(targets) {
            resize_all(seed, files, flags);
        }
    }
}
