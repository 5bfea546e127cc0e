//! Changes to how pixels are stored, which come before any filtering.

use super::spec::Spec;
use crate::format::{Capabilities, Data, Palettes, pixels};
use crate::image::Info;
use crate::sample::DType;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Recolour {
    ExpandPalette,
    /// Gives packed samples their stored numbers back.
    Unspread,
    RepeatGrey,
}

impl Recolour {
    /// What `input` needs on its way to a format that `holds` this.
    pub(super) fn needed(
        spec: &Spec,
        input: &Info,
        holds: &Capabilities,
        blends: bool,
        is_label_map: bool,
    ) -> Vec<Self> {
        let keeps_values = spec.range.is_none() && spec.clamp.is_none();
        let keeps_type = spec.dtype.is_none_or(|dtype| dtype == input.dtype);
        let holds_indices = match holds.palettes {
            Palettes::Expanded => false,
            Palettes::Opaque => keeps_type && !input.colour.palette_has_alpha(),
            Palettes::WithAlpha => keeps_type,
            Palettes::IndicesAlone => is_label_map,
        };
        // Whole numbers have no room between 0 and 1 for a blend, and a picture packs them again.
        let wants_numbers =
            spec.dtype.is_some_and(DType::is_float) || !blends && !holds.for_viewing && !holds.packed_bits;
        let is_coloured = |[red, green, blue]: [f64; 3]| red != green || green != blue;
        let steps = [
            (
                Self::ExpandPalette,
                input.colour.palette.is_some() && (blends || !holds_indices || !keeps_values),
            ),
            (Self::Unspread, input.values.spread_by.is_some() && wants_numbers && keeps_values),
            (
                Self::RepeatGrey,
                input.channels() == 2 && spec.background_for(input, holds).is_some_and(is_coloured),
            ),
        ];
        steps.into_iter().filter_map(|(step, is_needed)| is_needed.then_some(step)).collect()
    }

    pub(super) fn describe(self, info: &mut Info) {
        info.colour.packed_bits = None;
        match self {
            Self::ExpandPalette => {
                info.colour.has_alpha = info.colour.palette_has_alpha();
                (info.colour.palette, info.values.missing) = (None, None);
                info.axes.set_channels(3 + usize::from(info.colour.has_alpha));
            }
            Self::Unspread => info.values.spread_by = None,
            Self::RepeatGrey => info.axes.set_channels(info.channels() + 2),
        }
    }

    /// `info` describes `data` as it is before.
    pub(super) fn apply(self, data: Data, info: &Info) -> Data {
        match self {
            Self::ExpandPalette => pixels::expand_palette(data, info),
            Self::Unspread => pixels::unspread(data, info),
            Self::RepeatGrey => pixels::repeat_grey(data, info),
        }
    }

    pub(super) fn apply_all(steps: &[Self], mut info: Info, mut data: Data) -> (Info, Data) {
        for step in steps {
            data = step.apply(data, &info);
            step.describe(&mut info);
        }
        (info, data)
    }

    /// For the calls that take a picture's colours whatever the output.
    pub(super) fn without_palette(info: Info, data: Data) -> (Info, Data) {
        let step = info.colour.palette.is_some().then_some(Self::ExpandPalette);
        Self::apply_all(step.as_slice(), info, data)
    }
}
