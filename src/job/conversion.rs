//! Settles what happens to values on their way to the output's sample type. No I/O.
//!
//! A *stored* value is the number in a file, and a *real* one is that after any scaling.

use anyhow::Result;

use super::linear::{Linear, span};
use super::route::{Choice, Route, Scan, implied_dtype};
use super::spec::{Alpha, Spec};
use crate::format::Capabilities;
use crate::image::{Info, Meaning, Metadata};
use crate::kernel::{Missing, Srgb, Treatment, Widening};
use crate::plan::Mode;
use crate::problem::refuse;
use crate::sample::DType;
use crate::text::short;

/// The stored value that marks a missing sample of `input`: the user's, or else the file's.
pub(super) fn missing_value(spec: &Spec, input: &Info) -> Result<Option<f64>> {
    let Some(real) = spec.nodata else { return Ok(input.values.missing) };
    let (dtype, to_real) = (input.dtype, Linear::to_real(input));
    let stored = dtype.nearest(to_real.inverse().of(real));
    // Scaled integers reach a real value only to within half a step.
    let slack = if input.values.scaling.is_some() { 0.5 * to_real.gain.abs() } else { 0.0 };
    if !(dtype.is_float() || (to_real.of(stored) - real).abs() <= slack) {
        refuse!("its {dtype} samples cannot be `nodata={real}`"; "give the value that marks its missing samples, or leave it out");
    }
    Ok(Some(stored))
}

pub(super) struct Conversion {
    pub dtype: DType,
    pub treatment: Treatment,
    route: Route,
    /// From real values to the output's stored ones.
    from_real: Linear,
    /// Whether white becomes the highest value, for a format that cannot say otherwise.
    inverts: bool,
}

impl Conversion {
    /// `blends` says whether samples are mixed.
    pub(super) fn new(
        spec: &Spec,
        input: &Info,
        holds: &Capabilities,
        blends: bool,
        is_label_map: bool,
        scan: Scan,
    ) -> Result<Self> {
        let dtype = spec.dtype.unwrap_or_else(|| implied_dtype(input, holds));
        let route = Choice { spec, input, holds, dtype, is_label_map }.route(scan)?;
        let inverts = input.colour.white_is_zero && (holds.for_viewing || spec.channels.is_some());
        let mut from_real = match route {
            Route::Scaled => Linear::to_real(input).inverse(),
            Route::Real => Linear::IDENTITY,
            Route::Remapped(map) => map,
        };
        if inverts {
            let keeps_numbers = dtype.is_float() && !matches!(route, Route::Remapped(_));
            let white = span(if keeps_numbers { input.dtype } else { dtype })[1];
            from_real = from_real.then(Linear { gain: -1.0, bias: white });
        }
        let mut conversion = Self { dtype, treatment: Treatment::default(), route, from_real, inverts };
        conversion.treat_values(spec, input, blends);
        conversion.treat_colour(spec, input, holds, blends);
        conversion.treat_missing(spec, input, blends)?;
        Ok(conversion)
    }

    /// From the input's stored values to the output's.
    fn rescale(&self, input: &Info) -> Linear {
        if self.route == Route::Scaled {
            Linear::IDENTITY
        } else {
            Linear::to_real(input).then(self.from_real)
        }
    }

    fn treat_values(&mut self, spec: &Spec, input: &Info, blends: bool) {
        let rescale = self.rescale(input);
        self.treatment.rescale = (rescale != Linear::IDENTITY).then_some([rescale.gain, rescale.bias]);
        let of_booleans = (self.dtype == DType::Bool && blends).then_some([0.0, 1.0]);
        self.treatment.clamp = spec.clamp.map(|bounds| self.from_real.of_interval(bounds)).or(of_booleans);
        // What lies outside `range` goes to its ends, as it does by itself in an integer type.
        if spec.range.is_some() && self.dtype.is_float() {
            let [low, high] = span(self.dtype);
            self.treatment.clamp =
                Some(self.treatment.clamp.unwrap_or([low, high]).map(|bound| bound.clamp(low, high)));
        }
    }

    fn treat_colour(&mut self, spec: &Spec, input: &Info, holds: &Capabilities, blends: bool) {
        let (rescale, has_alpha) = (self.rescale(input), input.colour.has_alpha);
        let (own_highest, highest) = (input.dtype.bounds().1, self.dtype.bounds().1);
        let treatment = &mut self.treatment;
        treatment.has_alpha = has_alpha;
        // An alpha that is shifted on its way out is not yet an opacity.
        treatment.weigh_by_alpha =
            has_alpha && blends && spec.alpha != Some(Alpha::Straight) && rescale.bias == 0.0;
        treatment.background = spec.background_for(input, holds);
        treatment.linear_light =
            (spec.linear_light && (blends || treatment.background.is_some())).then(Srgb::new);
        treatment.white = match self.route {
            _ if spec.linear_light => own_highest,
            Route::Remapped(_) if rescale.gain != 0.0 => rescale.inverse().of(span(self.dtype)[1]),
            _ if input.dtype.is_float() && self.dtype.is_float() => 1.0,
            _ => highest.min(own_highest),
        };
        let present = treatment.output_channels(input.channels());
        self.treatment.widening = spec
            .more_channels_than(present)
            .map(|wanted| Widening { channels: [present, wanted], opaque: self.opaque() });
    }

    /// The output's stored value for full opacity.
    fn opaque(&self) -> f64 {
        let Treatment { white, rescale, .. } = self.treatment;
        match (self.route, rescale) {
            (Route::Remapped(_), _) => span(self.dtype)[1],
            (_, Some([gain, bias])) if !self.inverts => white * gain + bias,
            _ => white,
        }
    }

    fn treat_missing(&mut self, spec: &Spec, input: &Info, blends: bool) -> Result<()> {
        let (is_marked, is_float) = (input.values.missing.is_some(), input.dtype.is_float());
        self.treatment.missing =
            if spec.skip_nan && (is_float || is_marked) && (blends || !self.dtype.is_float()) {
                Missing::Skip
            } else if is_marked || is_float && blends && spec.mode == Mode::Auto {
                Missing::Keep
            } else {
                Missing::Spread
            };
        let Some(nodata) = input.values.missing.filter(|nodata| nodata.is_finite()) else { return Ok(()) };
        let (moved, (lowest, highest)) = (self.rescale(input).of(nodata), self.dtype.bounds());
        if !matches!(self.route, Route::Remapped(_))
            && !(lowest..=highest).contains(&moved)
            && !self.dtype.is_float()
        {
            refuse!("{} cannot hold its missing value, {}", self.dtype, short(moved); "choose a wider `dtype`, or add `range=auto`");
        }
        self.treatment.nodata = Some(nodata);
        self.treatment.nodata_output = Some(self.dtype.nearest(moved.clamp(lowest, highest)));
        Ok(())
    }

    /// Keeps a filter's overshoot within these stored values of the input, unless the output's type does.
    pub(super) fn hold_within(&mut self, input: &Info, bounds: [f64; 2]) {
        let ([low, high], (lowest, highest)) = (self.rescale(input).of_interval(bounds), self.dtype.bounds());
        if low.round() > lowest || high.round() < highest {
            let [floor, ceiling] = self.treatment.clamp.unwrap_or([low, high]);
            self.treatment.clamp = Some([low, high].map(|bound| bound.max(floor).min(ceiling)));
        }
    }

    /// Whether real values come out as they went in, where the mode copies.
    pub(super) fn is_exact(&self) -> bool {
        let Treatment { clamp, background, widening, .. } = self.treatment;
        let keeps_channels = background.is_none() && widening.is_none();
        !matches!(self.route, Route::Remapped(_)) && !self.inverts && clamp.is_none() && keeps_channels
    }

    /// The stored pixel for positions outside the input, given its real values. One that the user has
    /// chosen is opaque, and on a palette it is an index, for which `output` gets room.
    pub(super) fn fill(&self, output: &mut Info, reals: &[f64], is_chosen: bool) -> Result<Vec<u8>> {
        let mut pixel: Vec<f64> =
            reals.iter().cycle().take(output.channels()).map(|&real| self.from_real.of(real)).collect();
        let (stored, (lowest, highest)) = (self.from_real.of(reals[0]), self.dtype.bounds());
        if is_chosen {
            let fits = |real: f64| (lowest..=highest).contains(&self.from_real.of(real).round());
            if let Some(real) = reals.iter().find(|&&real| !self.dtype.is_float() && !fits(real)) {
                refuse!("the output's type, {}, cannot hold `fill={real}`", self.dtype; "choose another value, or add `dtype=f32`");
            }
            if let Some(alpha) = pixel.last_mut().filter(|_| output.colour.has_alpha) {
                *alpha = self.opaque();
            }
            output.colour.make_room_for(stored.round() as u8);
        }
        Ok(pixel.into_iter().flat_map(|sample| self.dtype.bytes_of(sample)).collect())
    }

    /// Brings the output's description into line. `copies` says that no new values arise.
    pub(super) fn describe(&self, output: &mut Info, spec: &Spec, holds: &Capabilities, copies: bool) {
        output.colour.packed_bits = self.packed_bits(output, holds).filter(|_| copies && holds.packed_bits);
        output.colour.has_alpha &= self.treatment.background.is_none();
        output.colour.white_is_zero &= !self.inverts;
        output.axes.set_channels(self.treatment.output_channels(output.channels()));
        self.treatment.widening.iter().for_each(|widening| output.set_colour_channels(widening.channels[1]));
        output.dtype = self.dtype;
        let missing =
            self.treatment.nodata_output.or(output.values.missing.filter(|_| self.dtype.is_float()));
        match self.route {
            Route::Scaled => {}
            Route::Real => output.values.scaling = None,
            Route::Remapped(_) => output.values = Meaning::remapped(),
        }
        output.values.missing = missing;
        if !spec.keep_metadata {
            output.metadata = Metadata::default();
        }
    }

    /// The depth that still holds every value of `input` once it is copied.
    fn packed_bits(&self, input: &Info, holds: &Capabilities) -> Option<u8> {
        let changes_values = matches!(self.route, Route::Remapped(_)) || self.treatment.clamp.is_some();
        match input.dtype {
            _ if self.dtype != DType::U8 || input.channels() > 1 => None,
            DType::Bool if holds.for_viewing => Some(1),
            _ => input.colour.packed_bits.filter(|_| !changes_values),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::Format;
    use crate::job::Range;
    use crate::survey::Values;

    fn grey(dtype: DType, scaling: Option<[f64; 2]>) -> Info {
        let mut info = Info::picture(dtype, [4, 4], 1);
        info.values.scaling = scaling;
        info
    }

    /// The input's values run from 0 to 1000.
    fn convert(spec: Spec, input: &Info, format: &str) -> Result<(DType, Option<[f64; 2]>)> {
        let mut scan = || Ok(Values { lowest: 0.0, highest: 1000.0, ..Values::default() });
        let conversion =
            Conversion::new(&spec, input, Format::named(format).unwrap().holds(), true, false, &mut scan)?;
        Ok((conversion.dtype, conversion.treatment.rescale))
    }

    #[test]
    fn scaling_stays_where_the_format_holds_it_and_is_applied_elsewhere() {
        let (ct, floats) =
            (grey(DType::I16, Some([2.0, -1024.0])), Spec { dtype: Some(DType::F32), ..Spec::default() });
        assert_eq!(convert(Spec::default(), &ct, "nii").unwrap(), (DType::I16, None));
        assert_eq!(convert(floats, &ct, "nii").unwrap(), (DType::F32, Some([2.0, -1024.0])));
        assert_eq!(convert(Spec::default(), &ct, "npy").unwrap(), (DType::F32, Some([2.0, -1024.0])));
    }

    #[test]
    fn white_is_zero_is_inverted_only_for_formats_that_cannot_say_so() {
        let mut mask = grey(DType::Bool, None);
        mask.colour.white_is_zero = true;
        assert_eq!(convert(Spec::default(), &mask, "png").unwrap(), (DType::U8, Some([-255.0, 255.0])));
        assert_eq!(convert(Spec::default(), &mask, "tiff").unwrap(), (DType::U8, None));
        assert_eq!(convert(Spec::default(), &mask, "npy").unwrap(), (DType::Bool, None));
    }

    #[test]
    fn values_that_do_not_fit_need_a_range() {
        let (input, bytes) = (grey(DType::I16, None), Spec { dtype: Some(DType::U8), ..Spec::default() });
        assert!(convert(bytes.clone(), &input, "png").unwrap_err().to_string().contains("from 0 to 1000"));
        let ranged = Spec { range: Some(Range::Auto), ..bytes };
        assert_eq!(convert(ranged, &input, "png").unwrap(), (DType::U8, Some([0.255, 0.0])));
    }

    #[test]
    fn a_missing_value_is_given_in_real_units() {
        let nodata = |value| Spec { nodata: Some(value), ..Spec::default() };
        assert_eq!(
            missing_value(&nodata(-1024.0), &grey(DType::U8, Some([7.0, -1024.0]))).unwrap(),
            Some(0.0)
        );
        assert!(missing_value(&nodata(-1.0), &grey(DType::U8, None)).is_err());
    }
}
