//! Missing values: runs the plain filter, and then mends the outputs that weigh a missing input.
//!
//! Clean data pays for one search and nothing else. Whether an output is mended depends on its own
//! inputs alone, so it has the same bits however bands are cut, and whatever is missing elsewhere.

use std::ops::Range;
use std::sync::OnceLock;

use fearless_simd::{Level, dispatch};

use super::interface::{Kernel, Samples, Scratch, convert};
use super::lanes::MOST_LANES;
use super::pick::Pick;
use super::rows::Rows;
use super::treat::{LEAST_VALID_WEIGHT, Missing, Stage, Treatment};
use super::{cpu, device, scan};
use crate::error::Result;
use crate::memory::{self, Buffer};
use crate::plan::{Operator, Table};
use crate::sample::{DType, Number, with_type};

/// A band is searched and mended in parts of about this many samples, whose sums fit a second-level
/// cache. Parts without a missing value are passed over.
const PART_SAMPLES: usize = 32 << 10;
/// Negative lobes weigh up to about -0.45 in a picture. Dividing by less valid weight than this could
/// overshoot by more than one and a half times the contrast, so the nearest input stands in.
pub(super) const LEAST_WEIGHT_WITH_LOBES: f64 = 0.3;

/// Where an output sample comes from.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// It weighs no missing input.
    Plain,
    /// The valid inputs, with their weights scaled to sum to 1.
    Valid,
    /// The valid inputs weigh too little for that.
    TooFew,
    /// It stays missing, since its nearest input is the nodata value.
    Nodata,
    /// It stays missing, since its nearest input is NaN or infinite.
    NotFinite,
}

pub(super) struct Mend {
    level: Level,
    operator: Operator,
    samples: Samples,
    treatment: Treatment,
    plain: Box<dyn Kernel>,
    /// Made when the first missing value turns up.
    tools: OnceLock<Result<Tools>>,
}

struct Tools {
    /// Gives the three sums of `Treatment::marks_missing`, in the type `working`.
    sums: Box<dyn Kernel>,
    working: DType,
    /// From `working` to the output's type.
    finish: Box<dyn Kernel>,
    nearest: Pick,
    /// From the input's type to the output's.
    finish_nearest: Box<dyn Kernel>,
    /// The valid weight that a blend needs.
    least_weight: f64,
    /// The output's values just below and just above its nodata value.
    beside_nodata: [f64; 2],
}

/// All that the outputs of one part can be taken from.
#[derive(Default)]
struct Candidates {
    sums: Buffer,
    sources: Vec<Source>,
    unfinished: Buffer,
    blended: Buffer,
    /// In the input's type.
    picked: Buffer,
    nearest: Buffer,
}

impl Mend {
    pub(super) fn new(
        level: Level,
        operator: &Operator,
        samples: Samples,
        treatment: Treatment,
    ) -> Result<Self> {
        let plain = device::filter(level, operator, samples, treatment.ignoring_missing())?;
        Ok(Self { level, operator: *operator, samples, treatment, plain, tools: OnceLock::new() })
    }

    fn make_tools(&self) -> Result<Tools> {
        let Self { level, ref operator, samples, ref treatment, .. } = *self;
        let (working, width) = (cpu::working_type(operator, samples), operator.lengths().1[2]);
        let [before, after] = treatment.ignoring_missing().split();
        let marking = Treatment { marks_missing: true, nodata: treatment.nodata, ..before };
        // A copy needs no weighting, which would let a missing alpha spoil its colour.
        let weigh_by_alpha = treatment.weigh_by_alpha && treatment.stage != Stage::Only;
        let copying = Treatment { weigh_by_alpha, ..treatment.ignoring_missing() };
        Ok(Tools {
            sums: device::filter(level, operator, Samples { to: working, ..samples }, marking)?,
            working,
            finish: cpu::converter(level, width, Samples { from: working, ..samples }, after)?,
            nearest: Pick::new(level, operator.nearest_tables()?, treatment.input_pixel_bytes(samples))?,
            finish_nearest: cpu::converter(level, width, samples, copying)?,
            least_weight: match treatment.missing {
                Missing::Spread => f64::INFINITY,
                Missing::Skip => LEAST_VALID_WEIGHT,
                Missing::Keep if operator.has_negative_weights() => LEAST_WEIGHT_WITH_LOBES,
                Missing::Keep => 0.0,
            },
            beside_nodata: values_beside(treatment.nodata_output.unwrap_or(0.0), samples.to, treatment.clamp),
        })
    }

    /// Whether any of these plain outputs may be wrong.
    fn is_suspect(&self, input: &Rows, rows: Range<usize>, output: &[u8]) -> bool {
        let Self { samples: Samples { from, to, .. }, treatment, .. } = self;
        if treatment.nodata_output.is_some_and(|nodata| scan::contains(*to, output, nodata)) {
            return true;
        }
        let row_bytes = self.operator.lengths().0[2] * treatment.input_pixel_bytes(self.samples);
        let read = weighed_rows(self.plain.tables(), rows);
        // A NaN or an infinity shows on both sides, unless something absorbs it. Search the shorter.
        let absorbs = !to.is_float()
            || treatment.clamp.is_some()
            || treatment.background.is_some()
            || treatment.linear_light.is_some();
        let input_bytes = read.clone().map(|run| run.len() * row_bytes).sum();
        if treatment.nodata.is_none() && !absorbs && output.len() <= input_bytes {
            return scan::has_non_finite(*to, output);
        }
        read.flat_map(|run| input.pieces(run)).any(|piece| {
            scan::has_non_finite(*from, piece)
                || treatment.nodata.is_some_and(|nodata| scan::contains(*from, piece, nodata))
        })
    }

    fn find_candidates(
        &self,
        tools: &Tools,
        input: &Rows,
        rows: Range<usize>,
        found: &mut Candidates,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let Samples { channels, from, to, .. } = self.samples;
        let pixels = rows.len() * self.operator.lengths().1[2];
        let (len, output_bytes) =
            (pixels * channels, pixels * self.treatment.output_channels(channels) * to.size());
        tools.sums.run(input, rows.clone(), found.sums.set_len(3 * len * tools.working.size())?, scratch)?;
        found.unfinished.set_len(len * tools.working.size())?;
        found.sources.clear();
        memory::reserve(&mut found.sources, len)?;
        match tools.working {
            DType::F64 => self.renormalise::<f64>(tools.least_weight, found),
            _ => dispatch!(self.level, _ => self.renormalise::<f32>(tools.least_weight, found)),
        }
        convert(
            &*tools.finish,
            &found.unfinished,
            rows.clone(),
            found.blended.set_len(output_bytes)?,
            scratch,
        )?;
        tools.nearest.run(input, rows.clone(), found.picked.set_len(len * from.size())?, scratch)?;
        if self.treatment.missing == Missing::Keep {
            with_type!(from, In => mark_holes::<In>(&found.picked, self.treatment.nodata, &mut found.sources));
        }
        convert(&*tools.finish_nearest, &found.picked, rows, found.nearest.set_len(output_bytes)?, scratch)
    }

    /// Divides each sum by its valid weight, and notes whether that can be trusted.
    #[inline(always)]
    fn renormalise<F: Number>(&self, least_weight: f64, found: &mut Candidates) {
        let sums = bytemuck::cast_slice::<u8, [F; 3]>(&found.sums);
        let values = bytemuck::cast_slice_mut::<u8, F>(&mut found.unfinished);
        let source = |[_, weight, mark]: [F; 3], least: f64| match mark.as_f64().is_nan() {
            false => Source::Plain,
            true if weight.as_f64() > 0.0 && weight.as_f64() >= least => Source::Valid,
            true => Source::TooFew,
        };
        let mean = |[sum, weight, _]: [F; 3]| sum.as_f64() / weight.as_f64();
        found.sources.resize(sums.len(), Source::Plain);
        for ((&sums, value), own) in sums.iter().zip(&mut *values).zip(&mut found.sources) {
            (*value, *own) = (F::nearest(mean(sums)), source(sums, least_weight));
        }
        if !self.treatment.weigh_by_alpha && self.treatment.background.is_none() {
            return;
        }
        // Colours are finished with their alpha, so they need mending wherever it does.
        let channels = self.samples.channels;
        for alpha in (channels - 1..sums.len()).step_by(channels) {
            for colour in alpha + 1 - channels..alpha {
                if self.treatment.weigh_by_alpha {
                    values[colour] = F::nearest(mean(sums[colour]) * mean(sums[alpha]));
                    found.sources[colour] = source(sums[colour], least_weight * sums[alpha][0].as_f64());
                }
                if found.sources[alpha] == Source::TooFew || found.sources[colour] == Source::Plain {
                    found.sources[colour] = found.sources[alpha];
                }
            }
        }
    }

    /// Replaces the plain outputs that are wrong.
    fn patch<Out: Number>(&self, tools: &Tools, found: &Candidates, output: &mut [u8]) {
        let Self { samples: Samples { channels, from, .. }, treatment, .. } = self;
        let [blended, nearest] =
            [&found.blended, &found.nearest].map(|bytes| bytemuck::cast_slice::<u8, Out>(bytes));
        let written_channels = treatment.output_channels(*channels);
        let nodata = Out::nearest(treatment.nodata_output.unwrap_or(f64::NAN));
        for (at, output) in bytemuck::cast_slice_mut::<u8, Out>(output).iter_mut().enumerate() {
            // Flattening drops a channel.
            let sample = if written_channels == *channels { at } else { at + at / written_channels };
            let valid = match found.sources[sample] {
                Source::Plain => Ok(*output),
                Source::Valid => Ok(blended[at]),
                Source::TooFew if treatment.missing == Missing::Keep => Ok(nearest[at]),
                Source::NotFinite if Out::DTYPE.is_float() => {
                    Err(Out::nearest(from.value(&found.picked[sample * from.size()..])))
                }
                Source::TooFew | Source::Nodata | Source::NotFinite => Err(nodata),
            };
            *output = match valid {
                // It would pass for missing, so it takes one step towards its nearest input.
                Ok(value) if Some(value.as_f64()) == treatment.nodata_output => {
                    Out::nearest(tools.beside_nodata[usize::from(nearest[at] >= value)])
                }
                Ok(value) | Err(value) => value,
            };
        }
    }
}

/// Notes which of the outputs that weigh a missing input have `picked` one as their nearest.
fn mark_holes<In: Number>(picked: &[u8], nodata: Option<f64>, sources: &mut [Source]) {
    let nodata = nodata.unwrap_or(f64::NAN);
    for (source, picked) in sources.iter_mut().zip(bytemuck::cast_slice::<u8, In>(picked)) {
        let picked = picked.as_f64();
        let hole = if picked == nodata { Source::Nodata } else { *source };
        let hole = if picked.is_finite() { hole } else { Source::NotFinite };
        *source = if *source == Source::Plain { Source::Plain } else { hole };
    }
}

impl Kernel for Mend {
    fn tables(&self) -> [&Table; 2] {
        self.plain.tables()
    }

    fn run(&self, input: &Rows, rows: Range<usize>, output: &mut [u8], scratch: &mut Scratch) -> Result<()> {
        self.plain.run(input, rows.clone(), output, scratch)?;
        if !self.is_suspect(input, rows.clone(), output) {
            return Ok(());
        }
        let tools = self.tools.get_or_init(|| self.make_tools()).as_ref().map_err(Clone::clone)?;
        let row_bytes = output.len() / rows.len();
        let part_rows =
            (PART_SAMPLES * self.samples.to.size()).div_ceil(row_bytes).next_multiple_of(MOST_LANES);
        let mut found = Candidates::default();
        for (start, output) in rows.step_by(part_rows).zip(output.chunks_mut(part_rows * row_bytes)) {
            let part = start..start + output.len() / row_bytes;
            if self.is_suspect(input, part.clone(), output) {
                self.find_candidates(tools, input, part, &mut found, scratch)?;
                with_type!(self.samples.to, Out => self.patch::<Out>(tools, &found, output));
            }
        }
        Ok(())
    }
}

/// Runs of input rows that hold all that the output `rows` weigh. Unlike `rows_read`, they are not
/// whole slices.
fn weighed_rows(
    [depth, height]: [&Table; 2],
    rows: Range<usize>,
) -> impl Iterator<Item = Range<usize>> + Clone {
    let slices = rows.start / height.outputs()..rows.end.div_ceil(height.outputs());
    slices.flat_map(move |slice| {
        let top = slice * height.outputs();
        let within = height.reach(rows.start.saturating_sub(top)..(rows.end - top).min(height.outputs()));
        let first_slice = slice / depth.outputs() * depth.inputs();
        depth.row(slice % depth.outputs()).iter().map(move |tap| {
            let base = (first_slice + tap.index as usize) * height.inputs();
            base + within.start..base + within.end
        })
    })
}

/// The values of `dtype` next below and next above `value`. Where the type or `clamp` has none on
/// one side, both are the other.
fn values_beside(value: f64, dtype: DType, clamp: Option<[f64; 2]>) -> [f64; 2] {
    let [lowest, highest] = clamp.unwrap_or(dtype.bounds().into());
    let [below, above] = [-1.0, 1.0].map(|direction: f64| {
        let steps = std::iter::successors(Some(0f64.next_up()), |step| Some(2.0 * step));
        let stored = |step: f64| dtype.value(&dtype.bytes_of(value + direction * step));
        let next = steps.take_while(|step| step.is_finite()).map(stored).find(|&next| next != value);
        next.filter(|next| (lowest..=highest).contains(next))
    });
    [below.or(above).unwrap_or(value), above.or(below).unwrap_or(value)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_values_beside_nodata_stay_within_the_type_and_the_clamp() {
        assert_eq!(values_beside(-9999.0, DType::I16, None), [-10000.0, -9998.0]);
        assert_eq!(values_beside(0.0, DType::U16, None), [1.0, 1.0]);
        assert_eq!(values_beside(255.0, DType::U8, None), [254.0, 254.0]);
        assert_eq!(values_beside(10.0, DType::U8, Some([0.0, 10.0])), [9.0, 9.0]);
        assert_eq!(
            values_beside(1.0, DType::F32, None),
            [1f32.next_down(), 1f32.next_up()].map(|x| x as f64)
        );
        assert_eq!(values_beside(f32::MIN.into(), DType::F32, None), [f64::from(f32::MIN.next_up()); 2]);
    }
}
