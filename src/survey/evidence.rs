//! Figures about how the values of some data are laid out, gathered row by row.
//!
//! A *run* is a stretch of one value in a row, and a *border* is where two runs meet. Missing
//! samples make neither.

use anyhow::Result;
use arrayvec::ArrayVec;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::runs::{Key, key, runs};
use super::subject::Subject;
use super::tally::{Bounds, Shade, Tally, white};
use crate::memory::Buffer;

/// Most sets of classes have no more values than this, and most photos and scans have more.
pub(super) const FEW_VALUES: usize = 32;
/// Bounds the memory for data of very many labels, which is judged by those met first.
const MOST_VALUES: usize = 1 << 16;
/// About the most values that are met before a photo is ruled out.
const ROW_OF_A_PHOTO: usize = 1 << 12;
/// The longest run that is a speck. Antialiasing is about this wide.
const SPECK: usize = 2;
/// The ground is looked for this fraction of the width in from each side, which is inside any frame.
const MARGIN: usize = 32;
/// After this many runs of many values, the figures have settled enough to go on with a sample of the slices.
const PLENTY_OF_RUNS: usize = 1 << 15;
/// The sample is every so many slices. A prime rarely falls in step with a stack's channels.
const SLICE_STRIDE: usize = 5;

/// Counts and sums over the borders.
#[derive(Default)]
struct Borders {
    count: usize,
    after_specks: usize,
    /// Those after a speck whose shade lies between those on its two sides.
    after_ramps: usize,
    /// Those that are not right below another border. Only pictures and colours need it.
    bent: usize,
    /// Of the difference across each, of the level after it, and of that level's square.
    sums: [f64; 3],
    /// Of the distance in colour across each. Only pictures and colours need it.
    distance: f64,
}

/// A run that has been tallied.
#[derive(Clone, Copy)]
struct Run {
    tally: usize,
    len: usize,
}

pub(super) struct Evidence<'a> {
    pub subject: Subject<'a>,
    pub tallies: Vec<Tally>,
    pub runs: usize,
    /// Whether a value that is not whole was met.
    pub has_fractions: bool,
    /// Where each value's tally is.
    index: FxHashMap<Key, usize>,
    borders: Borders,
    rows: usize,
    /// The last row that was added.
    above: Buffer,
}

impl<'a> Evidence<'a> {
    pub(super) fn new(subject: &Subject<'a>) -> Self {
        // Growing to this would take as long as the rest of a photo's verdict.
        let expected = subject.lengths[2].min(ROW_OF_A_PHOTO);
        let tallies = Vec::with_capacity(expected);
        let index = FxHashMap::with_capacity_and_hasher(expected, FxBuildHasher);
        let (runs, has_fractions, borders, rows, above) = Default::default();
        Self { subject: *subject, tallies, runs, has_fractions, index, borders, rows, above }
    }

    /// Whether more rows would add nothing.
    pub(super) fn is_complete(&self) -> bool {
        self.has_fractions || self.tallies.len() >= MOST_VALUES
    }

    /// Takes the next whole rows.
    pub(super) fn add(&mut self, rows: &[u8]) -> Result<()> {
        let mut kept = std::mem::take(&mut self.above);
        let mut last = None;
        for row in rows.chunks_exact(self.subject.row_bytes()) {
            // A plane's first row has nothing above it to differ from.
            let is_first = self.rows.is_multiple_of(self.subject.lengths[1]);
            let above = if is_first { row } else { last.unwrap_or(&kept[..]) };
            match self.subject.label_bytes() == self.subject.pixel_bytes() {
                _ if self.skips_slice() => {}
                true => self.add_row(row, above),
                false => self.add_each_channel(row, above)?,
            }
            last = Some(row);
            self.rows += 1;
        }
        if let Some(last) = last {
            kept.set_len(last.len())?.copy_from_slice(last);
        }
        self.above = kept;
        Ok(())
    }

    fn skips_slice(&self) -> bool {
        self.runs >= PLENTY_OF_RUNS
            && self.tallies.len() > FEW_VALUES
            && !(self.rows / self.subject.lengths[1]).is_multiple_of(SLICE_STRIDE)
    }

    fn add_each_channel(&mut self, row: &[u8], above: &[u8]) -> Result<()> {
        let (pixel, unit) = (self.subject.pixel_bytes(), self.subject.label_bytes());
        let len = self.subject.lengths[2] * unit;
        let mut both = Buffer::zeroed(2 * len)?;
        for channel in (0..pixel).step_by(unit) {
            let pixels = row.chunks(pixel).chain(above.chunks(pixel));
            for (sample, pixel) in both.chunks_mut(unit).zip(pixels) {
                sample.copy_from_slice(&pixel[channel..][..unit]);
            }
            self.add_row(&both[..len], &both[len..]);
        }
        Ok(())
    }

    fn add_row(&mut self, row: &[u8], above: &[u8]) {
        let (unit, [depth, height, width]) = (self.subject.label_bytes(), self.subject.lengths);
        let (z, y) = (self.rows / height % depth, self.rows % height);
        let margins = [width / MARGIN, width - 1 - width / MARGIN];
        let above = |column: usize| key(above, unit, column);
        let is_picture =
            !self.subject.is_volume || self.subject.channels > 1 || self.subject.palette.is_some();
        let (mut second_last, mut last) = (None, None);
        for columns in runs(row, unit) {
            let label = key(row, unit, columns.start);
            let Some(at) = self.tally_of(label) else {
                if self.is_complete() {
                    return;
                }
                (second_last, last) = (None, None);
                continue;
            };
            let (tally, len) = (&mut self.tallies[at], columns.len());
            tally.add_run(len, above(columns.start + len / 2) == label);
            tally.bounds = tally.bounds.joined(Bounds::of_run(z, y, &columns));
            tally.in_margins += margins.iter().filter(|column| columns.contains(column)).count();
            if let Some(last) = last {
                self.add_border(second_last, last, at);
                let is_bent = is_picture && above(columns.start - 1) == above(columns.start);
                self.borders.bent += usize::from(is_bent);
                if is_picture {
                    self.borders.distance += self.tallies[last.tally].shade.distance(&self.tallies[at].shade);
                }
            }
            (second_last, last) = (last, Some(Run { tally: at, len }));
            self.runs += 1;
        }
    }

    #[inline]
    fn add_border(&mut self, second_last: Option<Run>, last: Run, next: usize) {
        let (before, after) = (&self.tallies[last.tally].shade, &self.tallies[next].shade);
        let terms = [(after.level() - before.level()).abs(), after.level(), after.level().powi(2)];
        for (sum, term) in self.borders.sums.iter_mut().zip(terms) {
            *sum += term;
        }
        self.borders.count += 1;
        if last.len <= SPECK {
            let is_ramp = second_last.is_some_and(|run| {
                run.tally != next && before.lies_between(&self.tallies[run.tally].shade, after)
            });
            self.borders.after_specks += 1;
            self.borders.after_ramps += usize::from(is_ramp);
        }
    }

    /// None for a label that is missing or a fraction, and for a new one when there is no more room.
    #[inline]
    fn tally_of(&mut self, label: Key) -> Option<usize> {
        self.index.get(&label).copied().or_else(|| self.add_value(label))
    }

    fn add_value(&mut self, label: Key) -> Option<usize> {
        let subject = &self.subject;
        let bytes = &label.to_le_bytes()[..subject.label_bytes()];
        let samples: ArrayVec<f64, 4> =
            bytes.chunks(subject.dtype.size()).map(|sample| subject.dtype.value(sample)).collect();
        if self.is_complete() || samples.iter().all(|&sample| subject.is_missing(sample)) {
            return None;
        }
        if !samples.iter().all(|&sample| subject.is_whole(sample)) {
            self.has_fractions = true;
            return None;
        }
        // Floats have two zeros, which share a tally.
        let plain = if samples.iter().all(|&sample| sample == 0.0) { 0 } else { label };
        let at = *self.index.entry(plain).or_insert_with(|| {
            self.tallies.push(Tally::new(Shade::of(subject, &samples)));
            self.tallies.len() - 1
        });
        if plain != label {
            self.index.insert(label, at);
        }
        Some(at)
    }
}

/// The figures that the rule weighs.
impl Evidence<'_> {
    /// The share of a typical value's samples that have that value on both sides.
    pub(super) fn flat(&self) -> f64 {
        self.median(|tally| tally.share(tally.flat))
    }

    /// The share of a typical value's samples whose run goes on from the row above.
    pub(super) fn continued(&self) -> f64 {
        self.median(|tally| tally.share(tally.continued))
    }

    /// The share of the borders that are soft: they pass through a speck of a shade in between.
    pub(super) fn soft(&self) -> f64 {
        self.share_of_borders(self.borders.after_ramps)
    }

    pub(super) fn specks(&self) -> f64 {
        self.share_of_borders(self.borders.after_specks)
    }

    /// The share of the borders that run straight down.
    pub(super) fn straight(&self) -> f64 {
        1.0 - self.share_of_borders(self.borders.bent)
    }

    /// The share of the samples, the commonest value's aside, that have no equal beside or above them.
    pub(super) fn lone(&self) -> f64 {
        let (lone, samples) = self
            .foreground()
            .fold((0, 0), |(lone, samples), tally| (lone + tally.lone, samples + tally.samples));
        lone as f64 / samples.max(1) as f64
    }

    /// The share of the samples that have the commonest value.
    pub(super) fn emptiness(&self) -> f64 {
        let counts = self.tallies.iter().map(|tally| tally.samples);
        counts.clone().max().unwrap_or(0) as f64 / counts.sum::<usize>().max(1) as f64
    }

    /// The brightness of what everything else lies on: the commonest value in the margins.
    pub(super) fn ground(&self) -> [f64; 3] {
        let ground = self.tallies.iter().max_by_key(|tally| (tally.in_margins, tally.samples));
        ground.map_or([0.0; 3], |tally| tally.shade.brightness(&self.subject))
    }

    pub(super) fn is_opaque(&self) -> bool {
        self.tallies.iter().all(|tally| tally.shade.is_opaque(&self.subject))
    }

    /// Whether the values are plain numbers or opaque greys, and not colours.
    pub(super) fn is_plain(&self) -> bool {
        self.subject.palette.is_none()
            && self.tallies.iter().all(|tally| tally.shade.is_grey())
            && self.is_opaque()
    }

    /// The real values, where they are plain.
    pub(super) fn numbers(&self) -> Option<impl Iterator<Item = f64>> {
        self.is_plain().then(|| self.tallies.iter().map(|tally| tally.shade.level().round()))
    }

    /// Whether there is nothing but 0 and 1.
    pub(super) fn is_binary(&self) -> bool {
        let is_bit = |number: f64| number == 0.0 || number == 1.0;
        !self.has_fractions
            && self.tallies.len() <= 2
            && self.numbers().is_some_and(|mut all| all.all(is_bit))
    }

    /// The mean difference across a border, in standard deviations of the levels there.
    pub(super) fn contrast(&self) -> f64 {
        let [difference, mean, square] = self.borders.sums.map(|sum| sum / self.borders.count as f64);
        difference / (square - mean * mean).sqrt()
    }

    /// The mean distance in colour across a border, as a share of white. None if there are only greys.
    pub(super) fn colour_step(&self) -> Option<f64> {
        let has_colour = self.tallies.iter().any(|tally| !tally.shade.is_grey());
        has_colour.then(|| self.borders.distance / self.borders.count as f64 / white(&self.subject))
    }

    /// A typical value's bounding box, as a share of the box around all but the commonest value.
    pub(super) fn spread(&self) -> f64 {
        let around = self.foreground().map(|tally| tally.bounds).fold(Bounds::EMPTY, Bounds::joined);
        (self.median(|tally| tally.bounds.volume()) / around.volume()).min(1.0)
    }

    /// Whether each row holds one value, and a typical value lasts for just one row or slice.
    pub(super) fn is_gradient(&self) -> bool {
        let by_slice = || self.subject.lengths[0] > 1 && self.median(|tally| tally.bounds.extent()[0]) < 2.0;
        let by_row = || self.subject.lengths[1] > 1 && self.median(|tally| tally.bounds.extent()[1]) < 2.0;
        self.borders.count == 0 && (by_slice() || by_row())
    }

    fn foreground(&self) -> impl Iterator<Item = &Tally> {
        let commonest = (0..self.tallies.len()).max_by_key(|&at| self.tallies[at].samples);
        self.tallies.iter().enumerate().filter(move |(at, _)| Some(*at) != commonest).map(|(_, tally)| tally)
    }

    fn share_of_borders(&self, count: usize) -> f64 {
        count as f64 / self.borders.count.max(1) as f64
    }

    /// Over the values, so that a wide background counts no more than any other.
    fn median(&self, figure: impl Fn(&Tally) -> f64) -> f64 {
        let mut figures: Vec<f64> = self.tallies.iter().map(figure).collect();
        let Some(last) = figures.len().checked_sub(1) else { return 0.0 };
        let mut ranked = |rank: usize| *figures.select_nth_unstable_by(rank, f64::total_cmp).1;
        (ranked(last / 2) + ranked(last.div_ceil(2))) / 2.0
    }
}
