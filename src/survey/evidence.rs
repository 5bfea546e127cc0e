//! Figures about how the values of some data are laid out, gathered row by row.

use rustc_hash::FxHashMap;

use super::NEARLY_WHOLE;
use super::runs::{Key, key, label_bytes, runs};
use crate::format::Header;

/// Bounds the memory for data of very many labels. The rest are not counted.
const MOST_VALUES: usize = 1 << 17;

/// Along depth, height and width: the first position, and one past the last.
type Bounds = [[usize; 2]; 3];

fn joined(a: Bounds, b: Bounds) -> Bounds {
    [0, 1, 2].map(|axis| [a[axis][0].min(b[axis][0]), a[axis][1].max(b[axis][1])])
}

/// What is known of one value.
#[derive(Default)]
pub(super) struct Tally {
    samples: usize,
    /// The samples that have this value on both sides.
    interior: usize,
    /// The samples of runs whose middle has this value above it.
    continued: usize,
    runs: usize,
    /// Runs of one or two samples.
    specks: usize,
    bounds: Option<Bounds>,
}

impl Tally {
    pub(super) fn interior_share(&self) -> f64 {
        self.interior as f64 / self.samples as f64
    }

    pub(super) fn speck_share(&self) -> f64 {
        self.specks as f64 / self.runs as f64
    }

    fn extent(&self) -> [f64; 3] {
        self.bounds.unwrap_or_default().map(|[start, end]| (end - start) as f64)
    }
}

pub(super) struct Evidence<'a> {
    pub header: &'a Header,
    pub tallies: FxHashMap<Key, Tally>,
    pub runs: usize,
    /// Whether a value that is not whole was met. Nothing is gathered after that.
    pub fractions: bool,
    unit: usize,
    above: Vec<u8>,
    rows: usize,
    /// Over the borders between runs: their number, and the sums of the difference, of the value
    /// after it, and of that value's square.
    borders: [f64; 4],
}

impl<'a> Evidence<'a> {
    pub(super) fn new(header: &'a Header) -> Self {
        let (tallies, runs, fractions, above, rows, borders) = Default::default();
        Self { header, unit: label_bytes(header), tallies, runs, fractions, above, rows, borders }
    }

    pub(super) fn add(&mut self, rows: &[u8]) {
        let (pixel, last) = (self.header.pixel_bytes(), std::mem::take(&mut self.above));
        let mut above = &last[..];
        for row in rows.chunks_exact(self.header.row_bytes()) {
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
        self.above = above.to_vec();
    }

    fn add_row(&mut self, row: &[u8], above: &[u8]) {
        let (unit, dtype, [depth, height, _]) = (self.unit, self.header.dtype, self.header.lengths());
        let (z, y) = (self.rows / height % depth, self.rows % height);
        let mut before = f64::NAN;
        for run in runs(row, unit) {
            let (bytes, start, len) = (&row[run.start..][..unit], run.start / unit, run.len() / unit);
            let value = dtype.value(bytes);
            self.fractions = self.fractions || !self.is_whole(value);
            if self.fractions {
                return;
            }
            let difference = (value - std::mem::replace(&mut before, value)).abs();
            if difference.is_finite() {
                self.borders
                    .iter_mut()
                    .zip([1.0, difference, value, value * value])
                    .for_each(|(sum, term)| *sum += term);
            }
            self.runs += 1;
            if self.tallies.len() < MOST_VALUES {
                // Floats have two zeros.
                let tally = self
                    .tallies
                    .entry(if value == 0.0 && unit == dtype.size() { 0 } else { key(bytes) })
                    .or_default();
                (tally.samples, tally.interior) =
                    (tally.samples + len, tally.interior + len.saturating_sub(2));
                (tally.runs, tally.specks) = (tally.runs + 1, tally.specks + usize::from(len <= 2));
                tally.continued +=
                    if key(&above[run.start + len / 2 * unit..][..unit]) == key(bytes) { len } else { 0 };
                let own = [[z, z + 1], [y, y + 1], [start, start + len]];
                tally.bounds = Some(joined(tally.bounds.unwrap_or(own), own));
            }
        }
    }

    fn real(&self, stored: f64) -> f64 {
        self.header.scaling().map_or(stored, |[slope, intercept]| stored * slope + intercept)
    }

    /// A mask that was saved with a scale factor is whole only to within half a stored step. Some
    /// tools write NaN around an atlas.
    fn is_whole(&self, stored: f64) -> bool {
        let (value, slack) = (
            self.real(stored),
            self.header.scaling().map_or(0.0, |[slope, _]| (0.51 * slope.abs()).min(NEARLY_WHOLE)),
        );
        value == value as i64 as f64 || value.is_nan() || (value - value.round()).abs() <= slack
    }

    /// The real values, where they are plain numbers and not colours.
    pub(super) fn numbers(&self) -> Option<Vec<f64>> {
        let indexed = self.header.picture().is_some_and(|picture| picture.palette.is_some());
        let numbers =
            self.tallies.keys().map(|key| self.real(self.header.dtype.value(&key.to_le_bytes())).round());
        (!indexed && self.unit == self.header.dtype.size())
            .then(|| numbers.filter(|number| !number.is_nan()).collect())
    }

    fn sorted(&self, figure: impl Fn(&Tally) -> f64) -> Vec<f64> {
        let mut figures: Vec<f64> = self.tallies.values().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures
    }

    /// Over the values.
    pub(super) fn median(&self, figure: impl Fn(&Tally) -> f64) -> f64 {
        let figures = self.sorted(figure);
        figures
            .get(figures.len().saturating_sub(1) / 2)
            .map_or(0.0, |low| (low + figures[figures.len() / 2]) / 2.0)
    }

    /// The share of the samples that have the most common value.
    pub(super) fn background_share(&self) -> f64 {
        let counts = self.sorted(|tally| tally.samples as f64);
        counts.last().map_or(0.0, |most| most / counts.iter().sum::<f64>())
    }

    /// Unrelated values would differ by 1.13 standard deviations on average.
    pub(super) fn neighbours_are_close(&self) -> bool {
        let [_, difference, mean, square] = self.borders.map(|sum| sum / self.borders[0]);
        difference < 0.85 * (square - mean * mean).sqrt()
    }

    /// Whether the typical value's bounding box is a good part of the box around all but the background.
    pub(super) fn values_are_scattered(&self) -> bool {
        let background = self.tallies.values().map(|tally| tally.samples).max();
        let foreground = self.tallies.values().filter(|tally| Some(tally.samples) != background);
        let around =
            Tally { bounds: foreground.filter_map(|tally| tally.bounds).reduce(joined), ..Tally::default() };
        let volume = |tally: &Tally| tally.extent().iter().product::<f64>();
        around.bounds.is_some() && self.median(volume) > 0.25 * volume(&around)
    }

    /// A gradient from row to row, or from slice to slice, has the longest runs of all.
    pub(super) fn is_gradient(&self, least_interior: f64) -> bool {
        let by_slice = self.borders[0] == 0.0
            && self.header.lengths()[0] > 1
            && self.median(|tally| tally.extent()[0]) < 2.0;
        by_slice || self.median(|tally| tally.continued as f64 / tally.samples as f64) < 0.7 * least_interior
    }
}
