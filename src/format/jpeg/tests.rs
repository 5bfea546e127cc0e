//! Our codec against libjpeg-turbo-rs, at every SIMD level.

use std::sync::Arc;

use anyhow::Result;
use fastrand::Rng;
use fearless_simd::Level;
use libjpeg_turbo_rs::{self as turbo, PixelFormat, ScanScript, Subsampling, Subsampling::*};

use super::bitstream::Bitstream;
use super::blocks::BlockReader;
use super::dct::BLOCKS;
use super::decode::DecodePlan;
use super::encode::Encoder;
use super::groups::{Groups, slots};
use super::guesses::Guesses;
use super::marker::{DHT, EOI, RST0, SOS, segment_bytes, segments};
use super::tables::{AC, DC, Tables};
use super::{parts, standard};
use crate::format::Input;
use crate::simd;

/// Channels, and how chroma is subsampled.
const KINDS: [(usize, Subsampling); 5] = [(3, S420), (3, S422), (3, S440), (3, S444), (1, S444)];
const RARE_KINDS: [(usize, Subsampling); 4] = [(3, S411), (3, S441), (3, S410), (4, S444)];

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
            let wave = 128.0 + 100.0 * ((x * (channel + 1) + y * (3 - channel % 3)) as f64 / 60.0).sin();
            (wave as u8).wrapping_add(random.u8(..=noise) * ((x / 11 + y / 9) % 2) as u8)
        };
        Self { size, channels, samples: (0..size[0] * size[1] * channels).map(sample).collect() }
    }

    fn peer(&self, subsampling: Subsampling, quality: u8) -> turbo::Encoder<'_> {
        let pixels = match self.channels {
            1 => PixelFormat::Grayscale,
            3 => PixelFormat::Rgb,
            _ => PixelFormat::Cmyk,
        };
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

fn plan(file: &[u8], reduction: usize, level: Level) -> Result<Arc<DecodePlan>> {
    let (stored, (found, scan_start)) = (tempfile::NamedTempFile::new()?, segments(file)?);
    std::fs::write(&stored, file)?;
    Ok(DecodePlan::new(&Input::open(stored.path(), 0)?, &found, scan_start, reduction, level)?.into())
}

fn decoded(plan: Arc<DecodePlan>, alone: bool) -> Result<Vec<u8>> {
    let len = plan.size().iter().product::<usize>() * plan.frame.components.len();
    Ok(parts::stream(plan, alone).read_all(len)?.to_vec())
}

/// None if the file is refused.
fn reduced(file: &[u8], reduction: usize) -> Option<Vec<u8>> {
    decoded(plan(file, reduction, simd::level()).ok()?, false).ok()
}

/// Where each marker with this second byte starts.
fn places_of(marker: u8, file: &[u8]) -> Vec<usize> {
    memchr::memmem::find_iter(file, &[0xff, marker]).collect()
}

/// One picture: baseline and progressive, each without and with restart markers.
fn four_codings() -> [Vec<u8>; 4] {
    let picture = Picture::new([150, 70], 3, 40, &mut Rng::with_seed(4));
    [(false, 0), (false, 3), (true, 0), (true, 3)].map(|(progressive, interval)| {
        picture.peer(S420, 90).progressive(progressive).restart_blocks(interval).encode().unwrap()
    })
}

#[test]
fn pixels_are_exactly_those_of_libjpeg() {
    let mut random = Rng::with_seed(1);
    for (channels, subsampling) in KINDS.into_iter().chain(RARE_KINDS).cycle().take(180) {
        let size = [random.usize(5..300), random.usize(1..70)];
        let picture = Picture::new(size, channels, [0, 20, 255][random.usize(..3)], &mut random);
        let peer = picture.peer(subsampling, [10, 75, 95, 100][random.usize(..4)]);
        let progressive = channels < 4 && random.bool();
        let file = peer
            .progressive(progressive)
            .optimize_huffman(random.bool())
            .restart_blocks(random.u16(..40) / 2 * random.u16(..2))
            .encode()
            .unwrap();
        let expected = turbo::decompress(&file).unwrap().data;
        for (name, level) in simd::levels() {
            let found = decoded(plan(&file, 1, level).unwrap(), false).unwrap();
            assert!(found == expected, "{size:?} {subsampling:?}, progressive: {progressive}, with {name}");
        }
    }
}

#[test]
fn the_split_into_scans_changes_no_pixel_at_any_reduction() {
    // Each is a band, the bit at which its last scan stopped, and the bit at which this one does.
    let passes = [
        (0, 0, 0, 2),
        (9, 63, 0, 2),
        (1, 8, 0, 2),
        (0, 0, 2, 1),
        (1, 30, 2, 1),
        (31, 63, 2, 1),
        (1, 63, 1, 0),
        (0, 0, 1, 0),
    ];
    let mut random = Rng::with_seed(6);
    for (channels, subsampling) in KINDS {
        let picture = Picture::new([277, 43], channels, 255, &mut random);
        let scans = |component| {
            passes.map(|(ss, se, ah, al)| ScanScript { components: vec![component], ss, se, ah, al })
        };
        let script = (0..channels as u8).flat_map(scans).collect();
        let peer = || picture.peer(subsampling, 99);
        let [baseline, usual, unusual] =
            [peer(), peer().progressive(true), peer().progressive(true).scan_script(script)]
                .map(|peer| peer.encode().unwrap());
        for reduction in [1, 2, 4, 8] {
            let expected = reduced(&baseline, reduction);
            assert!(
                expected.is_some() && reduced(&usual, reduction) == expected,
                "{subsampling:?} at 1/{reduction}"
            );
            assert!(reduced(&unusual, reduction) == expected, "{subsampling:?} at 1/{reduction}");
        }
    }
}

#[test]
fn missing_huffman_tables_are_the_standard_ones() {
    let [file, ..] = four_codings();
    let (found, scan_start) = segments(&file).unwrap();
    let kept = found.iter().filter(|(marker, _)| *marker != DHT);
    let header: Vec<u8> = kept.flat_map(|&(marker, content)| segment_bytes(marker, &[content])).collect();
    let bare = [&file[..2], &header, &file[scan_start..]].concat();
    assert!(bare.len() < file.len() && reduced(&bare, 1).unwrap() == reduced(&file, 1).unwrap());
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
                let error = means.error(&decoded(plan(&file, reduction, level).unwrap(), false).unwrap());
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
                let plan = plan(file, reduction, simd::level()).unwrap();
                assert!(parts::shared(&plan).is_some());
                [false, true].map(|alone| decoded(plan.clone(), alone).ok())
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
fn without_restart_markers_too_threads_give_the_pixels_of_one_and_its_errors() {
    let mut random = Rng::with_seed(8);
    for (nth, (channels, subsampling)) in KINDS.into_iter().chain([(3, S411), (4, S444)]).enumerate() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(2 + nth % 3).build().unwrap();
        let picture = Picture::new([random.usize(520..700), 900], channels, 120, &mut random);
        for progressive in [false, channels < 4] {
            let peer = picture.peer(subsampling, 92).progressive(progressive).optimize_huffman(random.bool());
            let file = peer.encode().unwrap();
            let agreed = |file: &[u8], reduction| {
                let plan = plan(file, reduction, simd::level()).unwrap();
                let [one, many] =
                    [false, true].map(|alone| pool.install(|| decoded(plan.clone(), alone).ok()));
                assert!(one == many, "{subsampling:?} at 1/{reduction}, progressive: {progressive}");
                one.is_some()
            };
            assert!([1, 2, 4, 8].iter().all(|&reduction| agreed(&file, reduction)));
            assert!(agreed(&[&file[..], &file].concat(), 8), "with a second picture");
            assert!(!agreed(&file[..file.len() - 100], 8));
            for _ in 0..4 {
                let (at, mut changed) = (random.usize(2000..file.len() - 9000), file.clone());
                assert!(!agreed(&[&file[..at], &file[at + 8000..]].concat(), 8), "a hole at {at}");
                changed[at] ^= 1 << random.u8(..8);
                agreed(&changed, 4);
            }
        }
    }
}

#[test]
fn most_of_the_guesses_of_another_thread_are_right() {
    let picture = Picture::new([1024, 768], 3, 120, &mut Rng::with_seed(9));
    let plan = plan(&picture.peer(S420, 92).encode().unwrap(), 8, simd::level()).unwrap();
    let (scan, mut groups) = (&plan.first_scan, Groups::new());
    let mut blocks = BlockReader::new(scan, &slots(&plan.frame));
    let planes = plan.planes(std::slice::from_ref(scan)).unwrap();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    let mut guesses = pool.install(|| Guesses::start(&plan, &planes, &blocks)).unwrap();
    let (mut stream, mcus, mut guessed) = (Bitstream::new(&plan.input, scan), scan.mcus[0] * scan.mcus[1], 0);
    for _ in 0..mcus {
        guessed += BLOCKS * usize::from(guesses.take(stream.bits_read(), &mut groups).unwrap().is_some());
        blocks.rewind();
        while blocks.next < plan.frame.mcu_blocks() {
            stream.read(|bits| blocks.read(bits, plan.frame.mcu_blocks(), &mut groups)).unwrap();
        }
    }
    assert!(guessed > mcus / 3, "{guessed} of {mcus}");
}

#[test]
fn pixels_within_the_margins_are_those_of_the_whole_picture() {
    let mut random = Rng::with_seed(10);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    for (channels, subsampling) in KINDS.into_iter().chain(RARE_KINDS) {
        let picture = Picture::new([random.usize(550..650), 400], channels, 255, &mut random);
        for (progressive, interval) in [(false, 0), (false, 7), (channels < 4, 0)] {
            let file = picture
                .peer(subsampling, 95)
                .progressive(progressive)
                .restart_blocks(interval)
                .encode()
                .unwrap();
            for reduction in [1, 2, 8] {
                let (plan, whole) =
                    (plan(&file, reduction, simd::level()).unwrap(), reduced(&file, reduction).unwrap());
                let [width, _] = plan.size();
                let [left, top] = plan.size().map(|length| random.usize(..length / 2));
                plan.margins.set(left, top);
                let [columns, rows] = plan.margins.within(plan.size());
                let found = pool.install(|| decoded(plan, true)).unwrap();
                for row in rows {
                    let wanted =
                        (row * width + columns.start) * channels..(row * width + columns.end) * channels;
                    assert!(
                        found[wanted.clone()] == whole[wanted],
                        "{subsampling:?} at 1/{reduction}: {row}, {columns:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn stray_bytes_around_markers_change_nothing() {
    for file in four_codings() {
        let with = |at: usize, bytes: &[u8]| reduced(&[&file[..at], bytes, &file[at..]].concat(), 1);
        let expected = Some(turbo::decompress(&file).unwrap().data);
        for at in [EOI, RST0 + 2, DHT].iter().filter_map(|&marker| places_of(marker, &file).pop()) {
            for stray in [&b"\0\0\0"[..], b"\xff\xff", b"a few bytes", &[7; 40_000]] {
                assert!(with(at, stray) == expected, "{} bytes at {at}", stray.len());
            }
        }
        for ending in [&b"\xff\xd0"[..], b"\xff\xfe\0\x04\xff\xd8"] {
            assert!(with(file.len() - 2, ending) == expected);
        }
    }
}

#[test]
fn the_end_marker_may_be_missing_whatever_follows() {
    let mut random = Rng::with_seed(7);
    for file in four_codings() {
        let expected = Some(turbo::decompress(&file).unwrap().data);
        let junk: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(30_000).collect();
        for trailer in [&[][..], b"\xff", &[0; 999], &junk, &file] {
            assert!(
                reduced(&[&file[..file.len() - 2], trailer].concat(), 1) == expected,
                "{}",
                trailer.len()
            );
        }
    }
}

#[test]
fn a_lost_tail_is_refused_whatever_takes_its_place() {
    for file in four_codings() {
        let between_scans = places_of(DHT, &file).into_iter().chain(places_of(SOS, &file));
        for len in (2..file.len() - 10).step_by(61).chain(between_scans) {
            for tail in [&[][..], &[0xff, EOI], &[0; 50_000]] {
                let cut = [&file[..len], tail].concat();
                assert!([1, 8].map(|by| reduced(&cut, by)) == [None, None], "{len} and {} bytes", tail.len());
            }
        }
    }
}

#[test]
fn a_hole_or_a_repeated_stretch_is_refused() {
    for file in four_codings() {
        let whole = reduced(&file, 2);
        for at in (segments(&file).unwrap().1 + 10..file.len() - 600).step_by(97) {
            assert!(reduced(&[&file[..at], &file[at + 512..]].concat(), 2).is_none(), "a hole at {at}");
            // A repeat that falls between two scans harms no pixel.
            let repeated = reduced(&[&file[..at + 512], &file[at..]].concat(), 2);
            assert!(repeated.is_none() || repeated == whole, "a repeat at {at}");
        }
    }
}

#[test]
fn a_missing_scan_or_a_misnumbered_restart_marker_is_refused() {
    let [_, baseline, _, progressive] = four_codings();
    for scans in places_of(SOS, &progressive).windows(2) {
        let without = [&progressive[..scans[0]], &progressive[scans[1]..]].concat();
        assert!(reduced(&without, 1).is_none(), "without the scan at {}", scans[0]);
    }
    for file in [baseline, progressive] {
        for at in places_of(RST0 + 2, &file) {
            let mut misnumbered = file.clone();
            misnumbered[at + 1] += 1;
            assert!(reduced(&misnumbered, 1).is_none(), "at {at}");
        }
    }
}

#[test]
fn encoding_is_as_true_and_as_small_as_libjpegs_and_the_same_at_every_level() {
    let mut random = Rng::with_seed(5);
    for (channels, subsampling) in [(3, S420), (3, S444), (1, S444)].into_iter().cycle().take(60) {
        let (size, quality) =
            ([random.usize(1..600), random.usize(1..50)], [1, 40, 90, 100][random.usize(..4)]);
        let picture = Picture::new(size, channels, [0, 20, 255][random.usize(..3)], &mut random);
        let theirs = picture.peer(subsampling, quality).force_baseline(true).encode().unwrap();
        let (found, scan_start) = segments(&theirs).unwrap();
        let (frame, mut tables) = (&plan(&theirs, 1, simd::level()).unwrap().frame, Tables::default());
        tables.define(&found).unwrap();
        for number in 0..channels.min(2) {
            assert!(
                [DC, AC].map(|class| tables.huffman(class, number).unwrap())
                    == *standard::huffman_tables(number)
            );
            assert_eq!(tables.quantisation(number).unwrap(), standard::quantisation_table(number, quality));
        }
        let scan = Encoder::new(frame, quality, simd::level()).encode(&picture.samples);
        for (name, level) in simd::levels() {
            assert!(Encoder::new(frame, quality, level).encode(&picture.samples) == scan, "{name}");
        }
        let ours = [&theirs[..scan_start], &scan, &[0xff, EOI]].concat();
        let [error, usual] =
            [&ours, &theirs].map(|file| picture.error(&turbo::decompress(file).unwrap().data));
        let case = format!("{size:?} {subsampling:?} at {quality}");
        assert!(error <= 1.05 * usual + 0.1, "{case}: off by {error}, not {usual}");
        assert!(ours.len() * 100 <= theirs.len() * 110, "{case}: {} bytes, not {}", ours.len(), theirs.len());
    }
}
