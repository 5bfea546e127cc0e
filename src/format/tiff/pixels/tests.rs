//! What the command cannot easily reach. tests/cli/tiff_pixels.rs checks decoding against peers.

use std::io::{self, Cursor, Seek, SeekFrom, Write};

use anyhow::Result;

use super::page::Page;
use super::read::{Options, read};
use super::write::{Layout, write};
use crate::format::ifd::DirectoryReader;
use crate::format::input::Input;
use crate::format::{Band, Deliver, Encode, Pump};
use crate::sample::DType;

/// Gives `samples` in bands of `band_rows`.
struct Bands<'a> {
    samples: &'a [u8],
    row_bytes: usize,
    band_rows: usize,
}

impl Pump for Bands<'_> {
    fn pump(&mut self, _: usize, encode: Encode, deliver: Deliver) -> Result<()> {
        let mut band = Band::default();
        for samples in self.samples.chunks(self.band_rows * self.row_bytes) {
            band.rows = band.rows.end..band.rows.end + samples.len() / self.row_bytes;
            band.samples.set_len(samples.len())?.copy_from_slice(samples);
            encode(&mut band)?;
            deliver(&band)?;
        }
        Ok(())
    }
}

fn pages_of(input: &Input) -> Vec<Page> {
    let reader = DirectoryReader::new(input.len, |at, len| input.bytes(at, len)).unwrap();
    let directory = |at: usize| (at != 0).then(|| reader.directory(at).unwrap());
    let directories = std::iter::successors(directory(reader.first), |last| directory(last.next));
    directories.map(|directory| Page::of(&directory, input, reader.big_endian).unwrap()).collect()
}

fn samples_of(input: &Input, pages: Vec<Page>, options: Options) -> Vec<u8> {
    let len = pages.iter().map(|page| page.shape.height * page.shape.row_bytes()).sum();
    read(input, pages, options).unwrap().read_all(len).unwrap().to_vec()
}

fn fixture(name: &str) -> Input {
    Input::open(format!("{}/fixtures/tiff_pixels/{name}.tif", env!("CARGO_MANIFEST_DIR")).as_ref(), 0)
        .unwrap()
}

const IN_TURN: Options = Options { alone: false, absent: None };

#[test]
fn pages_land_in_their_places_wherever_bands_end() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..24 {
        let dtype = [DType::U8, DType::I16, DType::U32, DType::F32][round % 4];
        let (width, height, channels) = (random.usize(1..300), random.usize(1..400), random.usize(1..5));
        let layout =
            Layout { packed_bits: None, width, height, channels, dtype, pages: 3, predictor: random.bool() };
        let row_bytes = width * channels * dtype.size();
        let samples: Vec<u8> = (0..3 * height * row_bytes).map(|_| random.u8(..4)).collect();
        let mut pump = Bands { samples: &samples, row_bytes, band_rows: random.usize(1..2 * height) };
        let (mut file, compression) = (Cursor::new(Vec::new()), (round % 3 > 0).then_some(1));
        write(&mut file, layout, &|page| (page + 1) % 3, compression, &|_| Vec::new(), &mut pump).unwrap();

        let mut expected = samples.clone();
        expected.rotate_right(height * row_bytes);
        let input = Input::in_memory(file.into_inner());
        let pages = pages_of(&input);
        assert_eq!(pages[0].has_predictor(), layout.predictor && compression.is_some() && !dtype.is_float());
        if compression.is_none() {
            let implied = (0..3).map(|count| pages[0].following(count).unwrap()).collect();
            assert!(samples_of(&input, implied, IN_TURN) == expected, "round {round}");
            assert!(pages[0].following(input.len).is_err());
        }
        assert!(samples_of(&input, pages, Options { alone: random.bool(), absent: None }) == expected);
    }
}

#[test]
fn a_plane_is_one_channel_of_its_page() {
    let input = fixture("zstd_planes");
    let pages = pages_of(&input);
    let blue = samples_of(&input, vec![pages[0].sample(2)], IN_TURN);
    assert!(samples_of(&input, pages, IN_TURN).iter().skip(2).step_by(3).eq(&blue));
}

#[test]
fn an_absent_tile_holds_the_value_that_is_asked_for() {
    let input = fixture("absent_tile");
    let samples = samples_of(&input, pages_of(&input), Options { absent: Some(77.0), ..IN_TURN });
    assert_eq!(samples[..37], [&[9; 16][..], &[77; 16], &[9; 5]].concat());
}

/// Keeps only the first bytes of a file.
#[derive(Default)]
struct FileStart {
    bytes: Vec<u8>,
    position: u64,
}

impl Write for FileStart {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.position == 0 {
            self.bytes = bytes.to_vec();
        }
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl crate::format::pump::Writable for FileStart {
    fn path(&self) -> &std::path::Path {
        "-".as_ref()
    }
}

impl Seek for FileStart {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Start(position) = to else { return Err(io::ErrorKind::Unsupported.into()) };
        self.position = position;
        Ok(position)
    }
}

#[test]
fn a_file_is_bigtiff_as_soon_as_its_directories_pass_4_gib() {
    // Rows of 64 KiB. The directory takes between two and three rows' worth.
    for (height, magic) in [(65_533, 42), (65_535, 43), (65_537, 43)] {
        let layout = Layout {
            packed_bits: None,
            width: 1 << 16,
            height,
            channels: 1,
            dtype: DType::U8,
            pages: 1,
            predictor: false,
        };
        let (mut file, mut pump) = (FileStart::default(), Bands { samples: &[], row_bytes: 1, band_rows: 1 });
        write(&mut file, layout, &|page| page, None, &|_| Vec::new(), &mut pump).unwrap();
        assert_eq!(file.bytes[2], magic, "{height} rows");
    }
}
