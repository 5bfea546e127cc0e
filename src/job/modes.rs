//! Which mode each axis gets: those that the settings name, or the one that `auto` chooses.

use anyhow::Result;

use super::spec::Spec;
use super::words::ModeName;
use crate::image::{Info, Kind};
use crate::plan::{Device, Method, Mode};
use crate::problem::refuse;
use crate::sample::DType;

fn listed(modes: &[Mode]) -> String {
    modes.iter().map(Mode::to_string).collect::<Vec<_>>().join(",")
}

/// The filter of `auto` for an input that is no label map. A picture to be looked at gets the sharper
/// one, whose overshoot would falsify a measurement.
pub(super) fn auto_filter(input: &Info) -> Mode {
    let is_one_picture = input.kind == Kind::Picture && input.planes() * input.lengths()[0] == 1;
    let colours = input.channels() - usize::from(input.colour.has_alpha);
    let is_measured = input.colour.bands || input.values.scaling.is_some() || ![1, 3].contains(&colours);
    let has_picture_type = match input.dtype {
        DType::Bool | DType::U8 => true,
        DType::U16 => colours == 3,
        _ => false,
    };
    if is_one_picture && has_picture_type && !is_measured { Mode::Cubic } else { Mode::Linear }
}

impl Spec {
    /// Sets `mode`, `mode_axes` and `modes` from one name, or from one for each axis.
    #[must_use]
    pub fn with_modes(self, names: &[ModeName]) -> Self {
        match names {
            [only] => Self { mode: only.mode, mode_axes: only.axes, modes: Vec::new(), ..self },
            list => {
                let modes = list.iter().map(|name| name.mode).collect();
                Self { mode: Mode::Auto, mode_axes: None, modes, ..self }
            }
        }
    }

    /// Sets `mode` to the one of `modes` that asks the most, so that it answers for them all: whether
    /// values are blended or voted on, and whether `antialias` applies.
    pub(super) fn with_leading_mode(self) -> Self {
        let demands =
            |mode: &Mode| (*mode == Mode::Label, mode.accepts_antialias(), mode.method() != Method::Pick);
        Self { mode: self.modes.iter().copied().rev().max_by_key(demands).unwrap_or(self.mode), ..self }
    }

    /// The mode for one input, whose [`auto_filter`] is `filter`. The linear one stays `Auto`, which
    /// to the engine means just that.
    pub(super) fn settled_mode(&self, is_label_map: bool, filter: Mode) -> Result<Mode> {
        Ok(match self.mode {
            Mode::Auto if is_label_map && self.device == Device::Gpu => {
                refuse!(Device: "it is a label map, and the GPU does not do label mode"; "leave out `device=gpu`, or use `mode=nearest-exact`")
            }
            Mode::Auto if is_label_map => Mode::Label,
            Mode::Auto if filter == Mode::Cubic => Mode::Cubic,
            mode => mode,
        })
    }

    pub(super) fn validate_modes(&self) -> Result<()> {
        let (has, list) =
            (|method| self.modes.iter().any(|mode| mode.method() == method), listed(&self.modes));
        if self.modes.contains(&Mode::Auto) {
            refuse!(Settings: "auto chooses for the whole image, so it cannot be part of `mode={list}`";
                "name each axis's mode: linear (with `antialias` to shrink) for an image, and label for a mask");
        } else if has(Method::Vote) && has(Method::Blend) {
            refuse!(Settings: "`mode={list}` would blend the labels that it votes on"; "mix label only with nearest or nearest-exact");
        }
        Ok(())
    }

    /// The mode of each spatial axis of `output`, in the stream's order, if `modes` gives them.
    /// `resized` are the places of the axes that the target speaks of, in its order.
    pub(super) fn modes_along(&self, resized: &[usize], output: &Info) -> Result<Option<Vec<Mode>>> {
        if self.modes.is_empty() {
            return Ok(None);
        } else if self.modes.len() != resized.len() {
            let names: Vec<String> =
                resized.iter().map(|&axis| output.axes.spatial()[axis].name.into()).collect();
            refuse!("`mode={}` names {} axes, but the target resizes {} ({})", listed(&self.modes), self.modes.len(), resized.len(), names.join("x");
                "give one mode for each of those axes, or a target with one number for each mode");
        }
        let mut modes = vec![self.mode; output.spatial().len()];
        resized.iter().zip(&self.modes).for_each(|(&axis, &mode)| modes[axis] = mode);
        Ok(Some(modes))
    }
}
