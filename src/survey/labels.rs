//! Tells a label map from an intensity image. docs/volumes.md states the rules and their limits.
//!
//! Labels are laid out in regions: most samples of a typical value have that same value on both
//! sides. Intensities are not, and show it within a few rows that are not blank.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::peek;
use super::runs::{Key, key, label_bytes, runs};
use crate::format::{Data, Header};
use crate::sample::DType;

/// Blended data with no more values than this gets a hint about label mode.
const FEW_VALUES: usize = 32;
/// The evidence is first weighed after this many runs, and again each time they double.
const FIRST_CHECK: usize = 1 << 12;
/// Bounds the memory for data of very many labels. The rest are not counted.
const MOST_VALUES: usize = 1 << 17;

const VOLUME_THRESHOLD: f64 = 0.2;
/// Photos cut to a few colours, and pages of text, score up to 0.8.
const PICTURE_THRESHOLD: f64 = 0.9;
/// For a plane whose values count up from 0 and would look black: not a picture to be viewed.
const NUMBERED_THRESHOLD: f64 = 0.5;

#[derive(Clone, Copy, Default)]
pub(crate) struct Verdict {
    pub is_label_map: bool,
    /// The number of values, where there are few.
    pub few_values: Option<usize>,
}

#[derive(Default)]
struct Tally {
    samples: usize,
    runs: usize,
    /// The samples of runs whose middle has the same value above it.
    continued: usize,
    /// How many runs have each short length.
    short_runs: [u32; 9],
}

struct Evidence<'a> {
    header: &'a Header,
    unit: usize,
    tallies: FxHashMap<Key, Tally>,
    above: Vec<u8>,
    rows: usize,
    runs: usize,
    /// Neighbouring runs, and those of them whose values differ by 1.
    borders: usize,
    small_steps: usize,
    /// The greatest common divisor of the run lengths: the factor of an earlier `nearest`.
    grain: usize,
    fractions: bool,
}

/// `might_be` is false where only `few_values` is wanted. Gives the data back as `peek` does.
pub(crate) fn judge(data: Data, header: &Header, might_be: bool) -> Result<(Verdict, Option<Data>)> {
    let picture = header.picture();
    let has_alpha = picture.is_some_and(|picture| picture.has_alpha || picture.palette_has_alpha());
    let declared =
        header.dtype == DType::Bool || header.volume().is_some_and(|volume| volume.is_label_intent());
    let complex = header.volume().is_some() && header.channels == 2;
    if declared && might_be || complex {
        return Ok((Verdict { is_label_map: !complex, few_values: None }, Some(data)));
    }
    let might_be = might_be && !has_alpha;
    let mut evidence = Evidence {
        header,
        unit: label_bytes(header),
        tallies: FxHashMap::default(),
        above: Vec::new(),
        rows: 0,
        runs: 0,
        borders: 0,
        small_steps: 0,
        grain: 0,
        fractions: false,
    };
    let (mut next_check, mut ruled_out) = (FIRST_CHECK, false);
    let data = peek(data, header, |rows| {
        evidence.add(rows);
        let many = evidence.tallies.len() > FEW_VALUES;
        if many && evidence.runs >= next_check {
            next_check = 2 * evidence.runs;
            ruled_out = evidence.rules_out();
        }
        ruled_out |= evidence.fractions || many && !might_be;
        !ruled_out
    })?;
    let few_values =
        Some(evidence.tallies.len()).filter(|&count| !ruled_out && (2..=FEW_VALUES).contains(&count));
    Ok((Verdict { is_label_map: might_be && !ruled_out && evidence.convinces(), few_values }, data))
}

impl Evidence<'_> {
    fn add(&mut self, rows: &[u8]) {
        let (pixel, row_bytes) = (self.header.pixel_bytes(), self.header.row_bytes());
        let mut last = std::mem::take(&mut self.above);
        let mut above = &last[..];
        for row in rows.chunks_exact(row_bytes) {
            // A plane's first row has nothing above it to differ from.
            let above_or_same = if self.rows.is_multiple_of(self.header.lengths()[1]) { row } else { above };
            if pixel == self.unit {
                self.add_row(row, above_or_same);
            } else {
                for channel in (0..pixel).step_by(self.unit) {
                    let alone = |row: &[u8]| {
                        row.chunks(pixel)
                            .flat_map(|all| &all[channel..channel + self.unit])
                            .copied()
                            .collect::<Vec<_>>()
                    };
                    let (row, above) = (alone(row), alone(above_or_same));
                    self.add_row(&row, &above);
                }
            }
            (above, self.rows) = (row, self.rows + 1);
        }
        last = above.to_vec();
        self.above = last;
    }

    fn add_row(&mut self, row: &[u8], above: &[u8]) {
        let (unit, dtype) = (self.unit, self.header.dtype);
        let mut before = None;
        for run in runs(row, unit) {
            let (bytes, len) = (&row[run.start..][..unit], run.len() / unit);
            let value = self.real(dtype.value(bytes));
            if !self.is_whole(value) {
                self.fractions = true;
                return;
            }
            let stored = dtype.value(bytes);
            self.borders += usize::from(before.is_some());
            self.small_steps +=
                usize::from(before.replace(stored).is_some_and(|before| (before - stored).abs() == 1.0));
            self.runs += 1;
            if self.grain != 1 {
                self.grain = greatest_common_divisor(self.grain, len);
            }
            if self.tallies.len() < MOST_VALUES {
                let tally = self
                    .tallies
                    .entry(if stored == 0.0 && unit == dtype.size() { 0 } else { key(bytes) })
                    .or_default();
                (tally.samples, tally.runs) = (tally.samples + len, tally.runs + 1);
                tally.continued +=
                    if key(&above[run.start + len / 2 * unit..][..unit]) == key(bytes) { len } else { 0 };
                tally.short_runs.get_mut(len).into_iter().for_each(|count| *count = count.saturating_add(1));
            }
        }
    }

    fn real(&self, stored: f64) -> f64 {
        self.header.scaling().map_or(stored, |[slope, intercept]| stored * slope + intercept)
    }

    /// A mask that was saved with a scale factor is whole only to within half a stored step.
    fn is_whole(&self, value: f64) -> bool {
        let slack = self.header.scaling().map_or(0.0, |[slope, _]| (0.51 * slope.abs()).min(0.05));
        value == value as i64 as f64 || (value - value.round()).abs() <= slack
    }

    fn is_volume(&self) -> bool {
        self.header.volume().is_some()
            || self.header.lengths()[0] > 1
            || self.header.picture().is_some() && self.header.planes() > 1
    }

    fn median(&self, share: impl Fn(&Tally) -> f64) -> f64 {
        let mut shares: Vec<f64> = self.tallies.values().map(share).collect();
        shares.sort_by(f64::total_cmp);
        shares
            .get(shares.len().saturating_sub(1) / 2)
            .map_or(0.0, |low| (low + shares[shares.len() / 2]) / 2.0)
    }

    /// The typical share of a value's samples that have it on both sides.
    fn score(&self) -> f64 {
        let grain = if self.is_volume() && self.tallies.len() > FEW_VALUES && (2..=8).contains(&self.grain) {
            self.grain
        } else {
            1
        };
        self.median(|tally| {
            let samples = (tally.samples / grain) as f64;
            (samples - 2.0 * tally.runs as f64 + f64::from(tally.short_runs[grain])) / samples
        })
    }

    /// The values, where they are plain numbers and not colours.
    fn numbers(&self) -> Option<Vec<f64>> {
        let indexed = self.header.picture().is_some_and(|picture| picture.palette.is_some());
        let number = |key: &Key| self.real(self.header.dtype.value(&key.to_le_bytes())).round();
        (!indexed && self.unit == self.header.dtype.size()).then(|| self.tallies.keys().map(number).collect())
    }

    fn threshold(&self) -> f64 {
        let counts_up = |numbers: Vec<f64>| {
            let dark = (self.header.dtype.bounds().1 / 4.0).min((4 * numbers.len()).max(FEW_VALUES) as f64);
            // 255 is the usual mark for "ignore".
            numbers
                .iter()
                .filter(|number| !(0.0..=dark).contains(*number))
                .all(|&number| number == 255.0 && numbers.len() > 2)
        };
        match self.is_volume() {
            true => VOLUME_THRESHOLD,
            false if self.numbers().is_some_and(counts_up) => NUMBERED_THRESHOLD,
            false => PICTURE_THRESHOLD,
        }
    }

    /// Smooth intensities have long runs too, but go up and down in steps of 1.
    fn is_smooth(&self) -> bool {
        self.tallies.len() > FEW_VALUES && 2 * self.small_steps > self.borders
    }

    /// Stricter than `convinces`, since the first slices through a region are its thin tips.
    fn rules_out(&self) -> bool {
        self.score() < self.threshold() / 3.0
    }

    fn convinces(&self) -> bool {
        let binary =
            self.numbers().is_some_and(|numbers| numbers.iter().all(|number| [0.0, 1.0].contains(number)));
        // Thin structures, such as vessels, score low.
        if binary || self.is_volume() && self.tallies.len() <= 2 {
            return true;
        }
        // A gradient from top to bottom has the longest runs of all.
        let continued = self.median(|tally| tally.continued as f64 / tally.samples as f64);
        self.tallies.len() > 1
            && self.score() >= self.threshold()
            && continued >= 0.7 * self.threshold()
            && !self.is_smooth()
    }
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if a == 0 { b } else { greatest_common_divisor(b % a, a) }
}
