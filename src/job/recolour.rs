//! Changes to how pixels are stored, which come before any filtering.

use anyhow::Result;

use super::spec::{Channels, Spec};
use crate::format::{Capabilities, Data, Palettes, pixels};
use crate::image::{Info, ToSrgb};
use crate::kernel::Widening;
use crate::problem::refuse;
use crate::sample::DType;

/// They come in this order.
#[derive(Clone)]
pub(super) enum Recolour {
    /// Drops what states a colour space. Without a conversion, the values are sRGB already.
    ToSrgb(Option<ToSrgb>),
    ExpandPalette,
    /// Gives spread samples their stored numbers back.
    Unspread,
    /// Makes booleans 0 and 255.
    SpreadBooleans,
    ToGrey,
    /// Repeats grey, where that cannot wait until after the filter.
    Widen(Widening),
}

impl Recolour {
    /// What `input` needs on its way to a format that `holds` this.
    pub(super) fn needed(
        spec: &Spec,
        input: &Info,
        holds: &Capabilities,
        blends: bool,
        is_label_map: bool,
    ) -> Result<Vec<Self>> {
        let has_palette = input.colour.palette.is_some();
        // A grey mask's numbers are no shades, whatever profile an editor has left in it.
        let is_grey_mask = is_label_map && input.channels() == 1 && !has_palette;
        let to_srgb = if spec.srgb && !is_grey_mask { Self::to_srgb(input)? } else { None };
        let converts = matches!(to_srgb, Some(Self::ToSrgb(Some(_))));
        let keeps_values = spec.range.is_none() && spec.clamp.is_none() && spec.channels.is_none();
        let keeps_indices = keeps_values && !blends && holds_indices(spec, input, holds, is_label_map);
        // Whole numbers have no room between 0 and 1 for a blend, and a picture packs them again.
        let is_packed_again = input.colour.packed_bits.is_some() && (holds.for_viewing || holds.packed_bits);
        let wants_numbers = spec.dtype.is_some_and(DType::is_float)
            || !blends && !is_packed_again && (is_label_map || !holds.for_viewing);
        let is_coloured = |[red, green, blue]: [f64; 3]| red != green || green != blue;
        let steps = [
            (Self::ExpandPalette, has_palette && !keeps_indices),
            (
                Self::Unspread,
                input.values.spread_from.is_some() && wants_numbers && keeps_values && !converts,
            ),
            (Self::SpreadBooleans, input.dtype == DType::Bool && spec.channels.is_some()),
            (Self::ToGrey, spec.channels == Some(Channels::Grey) && (has_palette || input.channels() > 2)),
            (
                Self::repeat_grey(input),
                input.channels() == 2 && spec.background_for(input, holds).is_some_and(is_coloured),
            ),
        ];
        Ok(to_srgb
            .into_iter()
            .chain(steps.into_iter().filter_map(|(step, is_needed)| is_needed.then_some(step)))
            .collect())
    }

    pub(super) fn repeat_grey(grey: &Info) -> Self {
        Self::Widen(Widening { channels: [grey.channels(), grey.channels() + 2], opaque: 0.0 })
    }

    /// None if nothing states a colour space.
    fn to_srgb(input: &Info) -> Result<Option<Self>> {
        let colour = &input.colour;
        if let Some(what) = colour.chunks.beyond_profiles() {
            refuse!("its cICP chunk states {what}, which `srgb` cannot convert"; "leave it out and write .png, or convert it in an editor first");
        } else if colour.profile.is_none() && colour.chunks.0.is_empty() || !input.has_plain_colour() {
            return Ok(None);
        }
        let channels = if colour.palette.is_some() { 4 } else { input.channels() };
        // Black and white are the same in every colour space.
        let is_bilevel = input.dtype == DType::Bool || colour.packed_bits == Some(1) && channels == 1;
        let profile = colour.profile_for(channels < 3).filter(|_| !is_bilevel);
        let conversion =
            profile.map(|profile| ToSrgb::new(&profile, input.dtype, channels)).transpose()?.flatten();
        if conversion.is_some() && colour.white_is_zero {
            refuse!("`srgb` cannot convert a picture whose lowest value is white"; "write it as .png first, and convert that");
        }
        Ok(Some(Self::ToSrgb(conversion)))
    }

    pub(super) fn describe(&self, info: &mut Info) {
        match self {
            Self::ToSrgb(conversion) => {
                (info.colour.profile, info.colour.chunks) = Default::default();
                let Some(conversion) = conversion else { return };
                if let Some(palette) = &mut info.colour.palette {
                    return conversion.convert_palette(palette);
                }
            }
            Self::ExpandPalette => {
                info.colour.has_alpha = info.colour.palette_has_alpha();
                (info.colour.palette, info.values.missing) = (None, None);
                info.axes.set_channels(3 + usize::from(info.colour.has_alpha));
            }
            Self::Unspread => info.values.spread_from = None,
            Self::SpreadBooleans => info.dtype = DType::U8,
            Self::ToGrey => info.set_colour_channels(info.channels() - 2),
            Self::Widen(widening) => info.set_colour_channels(widening.channels[1]),
        }
        info.colour.packed_bits = None;
    }

    /// `info` describes `data` as it is before.
    pub(super) fn apply(&self, data: Data, info: &Info) -> Data {
        match self {
            Self::ToSrgb(Some(conversion)) if info.colour.palette.is_none() => {
                pixels::to_srgb(data, info, conversion.clone())
            }
            Self::ToSrgb(_) => data,
            Self::ExpandPalette => pixels::expand_palette(data, info),
            Self::Unspread => pixels::unspread(data, info),
            Self::SpreadBooleans => pixels::spread(data, info, 1),
            Self::ToGrey => pixels::to_grey(data, info),
            Self::Widen(widening) => pixels::widen(data, info, *widening),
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

/// Whether an output that `holds` this can take the indices of `input`'s palette.
fn holds_indices(spec: &Spec, input: &Info, holds: &Capabilities, is_label_map: bool) -> bool {
    let keeps_type = spec.dtype.is_none_or(|dtype| dtype == input.dtype);
    match holds.palettes {
        Palettes::Expanded => false,
        Palettes::Opaque => keeps_type && !input.colour.palette_has_alpha(),
        Palettes::WithAlpha => keeps_type,
        Palettes::IndicesAlone => is_label_map,
    }
}
