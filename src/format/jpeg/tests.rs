//! Our codec against libjpeg-turbo-rs, at every SIMD level.

use anyhow::Result;
use fastrand::Rng;
use fearless_simd::Level;
use libjpeg_turbo_rs::{self as turbo, PixelFormat, Subsampling, Subsampling::*};

use super::decode::Plain;
use super::encode::Encoder;
use super::frame::Frame;
use super::{END, parts, segments, standard};
use crate::format::Input;
use crate::simd;

const KINDS: [(usize, Subsampling); 5] = [(3, S420), (3, S422), (3, S440), (3, S444), (1, S444)];

struct Picture {
    size: [usize; 2],
    channels: usize,
    samples: Vec<u8>,
}

impl Picture {
    /// Waves of colour, with noise of up to `noise` in every other patch.
    fn new(size: [usize; 2], channels: usize, noise: u8, random: &mut Rng) -> Self {
        let sample = |nth: usize| {
            let (x, y, channel) = (nth / channels % size[0], nth / channels / size[0], nth % channels);
            let wave = 128.0 + 100.0 * ((x * (channel + 1) + y * (3 - channel)) as f64 / 60.0).sin();
            (wave as u8).wrapping_add(random.u8(..=noise) * ((x / 11 + y / 9) % 2) as u8)
        };
        Self { size, channels, samples: (0..size[0] * size[1] * channels).map(sample).collect() }
    }

    fn peer(&self, subsampling: Subsampling, quality: u8) -> turbo::Encoder<'_> {
        let pixels = if self.channels == 1 { PixelFormat::Grayscale } else { PixelFormat::Rgb };
        turbo::Encoder::new(&self.samples, self.size[0], self.size[1], pixels)
            .subsampling(subsampling)
            .quality(quality)
    }

    /// The root of the mean squared difference from `samples`.
    fn error(&self, samples: &[u8]) -> f64 {
        assert_eq!(samples.len(), self.samples.len());
        let squares = self.samples.iter().zip(samples).map(|(a, b)| f64::from(a.abs_diff(*b)).powi(2));
        (squares.sum::<f64>() / samples.len() as f64).sqrt()
    }
}

fn plain(file: &[u8], reduction: usize, level: Level) -> Result<Plain> {
    let (stored, (found, scan)) = (tempfile::NamedTempFile::new()?, segments(file)?);
    std::fs::write(&stored, file)?;
    let (frame, input) = (Frame::parse(&found).expect("it is plain").into(), Input::open(stored.path())?);
    Ok(Plain { frame, input, scan_at: file.len() - scan.len(), reduction, level })
}

fn decoded(plain: Plain, alone: bool) -> Result<Vec<u8>> {
    let len = plain.size().iter().product::<usize>() * plain.frame.components.len();
    Ok(parts::stream(plain, alone).read_all(len)?.to_vec())
}

fn simply_decoded(file: &[u8]) -> Result<Vec<u8>> {
    decoded(plain(file, 1, simd::level())?, false)
}

#[test]
fn pixels_are_exactly_those_of_libjpeg() {
    let mut random = Rng::with_seed(1);
    for (channels, subsampling) in KINDS.into_iter().cycle().take(100) {
        // At widths under 5, libjpeg repeats chroma where we blend it.
        let size = [random.usize(5..300), random.usize(1..70)];
        let picture = Picture::new(size, channels, [0, 20, 255][random.usize(..3)], &mut random);
        let peer = picture.peer(subsampling, [10, 75, 95, 100][random.usize(..4)]);
        let file = peer
            .optimize_huffman(random.bool())
            .restart_blocks(random.u16(..40) / 2 * random.u16(..2))
            .encode()
            .unwrap();
        let expected = turbo::decompress(&file).unwrap().data;
        for (name, level) in simd::levels() {
            let found = decoded(plain(&file, 1, level).unwrap(), false).unwrap();
            assert!(found == expected, "{size:?} {subsampling:?} with {name}");
        }
    }
}

#[test]
fn a_reduced_sample_is_close_to_the_mean_of_those_that_it_stands_for() {
    for (channels, subsampling) in KINDS {
        let picture = Picture::new([328, 56], channels, 0, &mut Rng::with_seed(2));
        let file = picture.peer(subsampling, 98).encode().unwrap();
        for reduction in [2, 4, 8] {
            let size = picture.size.map(|length| length / reduction);
            let mut sums = vec![reduction * reduction / 2; size[0] * size[1] * channels];
            for (nth, &sample) in picture.samples.iter().enumerate() {
                let [x, y] = [nth / channels % picture.size[0], nth / channels / picture.size[0]];
                sums[(y / reduction * size[0] + x / reduction) * channels + nth % channels] +=
                    usize::from(sample);
            }
            let samples = sums.iter().map(|sum| (sum / (reduction * reduction)) as u8).collect();
            let means = Picture { size, channels, samples };
            for (name, level) in simd::levels() {
                let error = means.error(&decoded(plain(&file, reduction, level).unwrap(), false).unwrap());
                assert!(
                    error < 0.75 + reduction as f64 / 4.0,
                    "{subsampling:?} at 1/{reduction} with {name} is off by {error}"
                );
            }
        }
    }
}

#[test]
fn threads_give_the_pixels_of_one_and_its_errors() {
    let mut random = Rng::with_seed(3);
    rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap().install(|| {
        for ((channels, subsampling), interval) in KINDS.into_iter().cycle().zip([76, 5, 151, 302, 1, 8]) {
            let picture = Picture::new([1205, 1003], channels, 60, &mut random);
            let mut file = picture.peer(subsampling, 30).restart_blocks(interval).encode().unwrap();
            let both = |file: &[u8], reduction| {
                let plain = plain(file, reduction, simd::level()).unwrap();
                assert!(parts::shared(&plain).is_some());
                [false, true].map(|alone| decoded(plain.clone(), alone).ok())
            };
            for reduction in [1, 2, 4, 8] {
                let [whole, joined] = both(&file, reduction);
                assert!(
                    whole.is_some() && whole == joined,
                    "{subsampling:?}, every {interval}, at 1/{reduction}"
                );
            }
            assert!(both(&file[..file.len() - 100], 1) == [None, None]);
            let is_marker = |at: &usize| file[*at] == 0xff && file[at + 1] != 0;
            let markers: Vec<_> = (file.len() * 2 / 3..file.len()).filter(is_marker).take(2).collect();
            file.drain(markers[0] + 2..markers[1]);
            assert!(both(&file, 1) == [None, None], "an empty interval");
            file.drain(markers[0]..markers[0] + 2);
            assert!(both(&file, 1) == [None, None], "a missing interval");
        }
    });
}

#[test]
fn padding_around_markers_changes_nothing_but_a_missing_end_is_an_error() {
    let picture = Picture::new([70, 50], 3, 40, &mut Rng::with_seed(4));
    let file = picture.peer(S420, 90).restart_blocks(3).encode().unwrap();
    let (end, restart) = (file.len() - 2, file.windows(2).rposition(|pair| pair == b"\xff\xd2").unwrap());
    let with = |at: usize, bytes: &[u8]| simply_decoded(&[&file[..at], bytes, &file[at..]].concat()).ok();
    let expected = Some(turbo::decompress(&file).unwrap().data);
    for padding in [&b"\0\0\0"[..], b"\xff\xff", &[7; 40_000]] {
        assert!(with(end, padding) == expected && with(restart, padding) == expected);
    }
    for ending in [&b"\xff\xd6"[..], b"\xff\xfe\0\x04\xff\xd8"] {
        assert!(with(end, ending) == expected);
    }
    for more in [&b"\xff\xd6more"[..], b"\xff\xd8", b"\xff\xda\0\x02"] {
        assert!(with(end, more).is_none());
    }
    assert!(simply_decoded(&file[..end]).is_err());
    // No word is all ones.
    assert!(with(restart + 2, &b"\xff\0".repeat(4)).is_none());
}

#[test]
fn encoding_is_as_true_and_as_small_as_libjpegs_and_the_same_at_every_level() {
    let mut random = Rng::with_seed(5);
    for (channels, subsampling) in [(3, S420), (3, S444), (1, S444)].into_iter().cycle().take(60) {
        let (size, quality) =
            ([random.usize(1..600), random.usize(1..50)], [1, 40, 90, 100][random.usize(..4)]);
        let picture = Picture::new(size, channels, [0, 20, 255][random.usize(..3)], &mut random);
        let theirs = picture.peer(subsampling, quality).force_baseline(true).encode().unwrap();
        let (found, their_scan) = segments(&theirs).unwrap();
        let frame = Frame::parse(&found).unwrap();
        for (table, codes) in frame.codes.iter().enumerate() {
            assert!(*codes == standard::codes(table));
            assert_eq!(frame.components[table].steps, standard::steps(table, quality));
        }
        let scan = Encoder::new(&frame, simd::level()).encode(&picture.samples);
        for (name, level) in simd::levels() {
            assert!(Encoder::new(&frame, level).encode(&picture.samples) == scan, "{name}");
        }
        let ours = [&theirs[..theirs.len() - their_scan.len()], &scan, &[0xff, END]].concat();
        let [error, usual] =
            [&ours, &theirs].map(|file| picture.error(&turbo::decompress(file).unwrap().data));
        let case = format!("{size:?} {subsampling:?} at {quality}");
        assert!(error <= 1.05 * usual + 0.1, "{case}: off by {error}, not {usual}");
        assert!(ours.len() * 100 <= theirs.len() * 110, "{case}: {} bytes, not {}", ours.len(), theirs.len());
    }
}
