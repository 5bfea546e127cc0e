//! Resolves settings and an input's description into the steps of a resize. No I/O.

use anyhow::Result;

use super::conversion::Conversion;
use super::fill::Fill;
use super::geometry::Geometry;
use super::hints::hints;
use super::opening::check_size;
use super::recolour::Recolour;
use super::report::{Operation, Remark};
use super::spec::Spec;
use super::warp;
use crate::format::Capabilities;
use crate::image::Info;
use crate::kernel::{Missing, Samples, check_device};
use crate::plan::{Device, Method, Mode, Operator, Warp};
use crate::problem::refuse;
use crate::survey::{Judgement, Values, Verdict};

/// Everything that happens to the samples, in order.
pub(super) struct Steps {
    pub recolouring: Vec<Recolour>,
    pub geometry: Geometry,
    pub operator: Operator,
    /// Takes the place of `operator` on a rotated or sheared grid.
    pub warp: Option<Warp>,
    pub samples: Samples,
    pub conversion: Conversion,
    /// The stored pixel of positions outside the input.
    pub fill: Vec<u8>,
    /// The result, still of the input's kind.
    pub output: Info,
    pub mode: Mode,
    pub blends: bool,
    pub operation: Operation,
    pub remarks: Vec<Remark>,
}

impl Steps {
    /// `filter` is what `auto` blends with. `scan` looks through the values that some recolouring gives.
    pub(super) fn resolve(
        spec: &Spec,
        input: &Info,
        geometry: Geometry,
        holds: &Capabilities,
        judgement: Judgement,
        filter: Mode,
        scan: &mut dyn FnMut(&[Recolour]) -> Result<Values>,
    ) -> Result<Self> {
        let is_label_map = judgement.verdict == Verdict::LabelMap || spec.mode == Mode::Label;
        let mode = spec.settled_mode(is_label_map, filter)?;
        let warp = geometry.oblique.as_ref().map(|grid| warp::plan(grid, mode, spec)).transpose()?;
        let blends = mode.method() == Method::Blend && !geometry.only_moves();
        // Around a palette photo goes a colour, and around a mask an index.
        let is_photo = judgement.verdict == Verdict::NotOne || spec.fill.is_some();
        let pads_colour = mode.method() == Method::Blend && is_photo && geometry.outside() > 0;
        let recolouring = Recolour::needed(spec, input, holds, blends || pads_colour, is_label_map)?;
        let (mut filtered, mut output) = (input.clone(), geometry.output.clone());
        for step in &recolouring {
            step.describe(&mut filtered);
            step.describe(&mut output);
        }
        let mut conversion =
            Conversion::new(spec, &filtered, holds, blends, is_label_map, &mut || scan(&recolouring))?;
        if warp.is_some() && conversion.treatment.widening.is_some() {
            refuse!("`channels` cannot add channels on a rotated grid"; "add them in a run of its own, with `scale=1`");
        }
        conversion.describe(&mut output, spec, holds, !blends);
        if blends && spec.mode == Mode::Auto && mode == Mode::Cubic {
            conversion.hold_within(&filtered, [0.0, white_of(input, &filtered)]);
        }
        let (operator, samples) = (geometry.operator(mode, spec), samples_of(&filtered, output.dtype));
        check_operator(warp.as_ref().map_or(&operator, |warp| &warp.framing), samples, spec)?;
        let fill_value = spec.fill.unwrap_or(Fill::Value(filtered.real_missing_value().unwrap_or(0.0)));

        let mut remarks = Vec::from_iter(device_remark(spec)?);
        remarks.extend(
            (geometry.outside() > 0).then(|| Remark::Filled { count: geometry.outside(), value: fill_value }),
        );
        remarks.extend(blends.then(|| remark_on_blending(judgement, spec, &output)).flatten());
        remarks.extend(hints(spec, input, &geometry));
        let operation = operation_of(spec, mode, judgement.verdict, &geometry, warp.as_ref());
        let real_fill = fill_value.real_values(&filtered, white_of(input, &filtered), &mut output)?;
        let fill = conversion.fill(&mut output, &real_fill, spec.fill.is_some())?;
        Ok(Self {
            recolouring,
            geometry,
            operator,
            warp,
            samples,
            conversion,
            fill,
            output,
            mode,
            blends,
            operation,
            remarks,
        })
    }

    /// Whether NaN would reach its neighbours.
    pub(super) fn may_spread(&self) -> bool {
        self.blends && self.samples.from.is_float() && self.conversion.treatment.missing == Missing::Spread
    }
}

/// What is reported of a resize in the settled `mode`.
fn operation_of(
    spec: &Spec,
    mode: Mode,
    verdict: Verdict,
    geometry: &Geometry,
    warp: Option<&Warp>,
) -> Operation {
    let widens_unasked =
        spec.mode == Mode::Auto && mode != Mode::Label && geometry.grids.iter().any(|grid| grid.step > 1.0);
    Operation::Resize {
        mode: if mode == Mode::Auto { Mode::Linear } else { mode },
        antialiased: spec.antialias || widens_unasked || warp.is_some_and(Warp::smooths),
        verdict: (spec.mode == Mode::Auto && !spec.argmax).then_some(verdict),
    }
}

/// The value of a picture's full channel, once `input` has become `filtered`.
fn white_of(input: &Info, filtered: &Info) -> f64 {
    let stored_white = input.values.spread_from.filter(|_| filtered.values.spread_from.is_none());
    let full = if filtered.dtype.is_float() { 1.0 } else { filtered.dtype.bounds().1 };
    stored_white.map_or(full, f64::from)
}

/// How the kernels see `input` on its way to the type `to`.
pub(super) fn samples_of(input: &Info, to: crate::sample::DType) -> Samples {
    Samples {
        planes: input.planes(),
        channels: input.channels(),
        colour: input.is_colour(),
        from: input.dtype,
        to,
    }
}

/// Refuses an operator that the device cannot run, or whose weights are over the limit.
pub(super) fn check_operator(operator: &Operator, samples: Samples, spec: &Spec) -> Result<()> {
    /// Every job needs about this much, so a small limit is for the data alone.
    const ALWAYS_ALLOWED: usize = 16 << 20;
    check_device(operator, samples)?;
    let bytes = if samples.planes == 0 { 0 } else { operator.table_bytes(samples.channels) };
    check_size(|| "the weights for axes this long".to_owned(), bytes, spec.limit.max(ALWAYS_ALLOWED))
}

pub(super) fn device_remark(spec: &Spec) -> Result<Option<Remark>> {
    Ok(if spec.device == Device::Cpu { None } else { Some(Remark::Device(spec.device.name()?)) })
}

/// For data that was blended, and may not have wanted that.
fn remark_on_blending(judgement: Judgement, spec: &Spec, output: &Info) -> Option<Remark> {
    if judgement.is_constant {
        None
    } else if judgement.verdict == Verdict::CannotTell {
        Some(Remark::Undecided)
    } else if judgement.is_binary && !output.dtype.is_float() && !output.values.remapped {
        Some(Remark::RoundedMask)
    } else {
        judgement.few_values.filter(|_| spec.mode != Mode::Auto).map(Remark::FewValues)
    }
}
