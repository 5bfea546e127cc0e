//! Settles the output's sample type, and what happens to values on their way there. No I/O.
//!
//! A *stored* value is the number in a file, and a *real* one is that after any scaling.

use anyhow::Result;

use super::spec::{Alpha, Range, Spec};
use crate::format::Capabilities;
use crate::image::{Info, Kind, Meaning, Metadata};
use crate::kernel::{Missing, Srgb, Treatment};
use crate::plan::Mode;
use crate::problem::refuse;
use crate::sample::DType;
use crate::survey::Values;
use crate::text::short;

/// Looks through the input's stored values. It is called only if they matter, and at most once.
pub(super) type Scan<'a> = &'a mut dyn FnMut() -> Result<Values>;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Linear {
    gain: f64,
    bias: f64,
}

impl Linear {
    const IDENTITY: Self = Self { gain: 1.0, bias: 0.0 };

    /// From the input's stored values to real ones.
    fn to_real(input: &Info) -> Self {
        input.values.scaling.map_or(Self::IDENTITY, |[gain, bias]| Self { gain, bias })
    }

    /// Maps an interval onto the whole range of `dtype`.
    fn onto(dtype: DType, [low, high]: [f64; 2]) -> Self {
        let (lowest, highest) = dtype.bounds();
        let gain = if high > low { (highest - lowest) / (high - low) } else { 0.0 };
        Self { gain, bias: lowest - Self { gain, bias: 0.0 }.of(low) }
    }

    /// Without a gain, even infinity gives the bias.
    fn of(self, value: f64) -> f64 {
        if self.gain == 0.0 { self.bias } else { value * self.gain + self.bias }
    }

    fn of_interval(self, interval: [f64; 2]) -> [f64; 2] {
        let [a, b] = interval.map(|end| self.of(end));
        [a.min(b), a.max(b)]
    }

    fn then(self, next: Self) -> Self {
        Self { gain: self.gain * next.gain, bias: next.of(self.bias) }
    }

    fn inverse(self) -> Self {
        Self { gain: self.gain.recip(), bias: -self.bias / self.gain }
    }
}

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

/// What becomes of real values.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Route {
    /// The output stores them as the input did, with the same scaling.
    Scaled,
    /// The output stores them as they are.
    Real,
    /// They are mapped onto the output's range, and lose their meaning.
    Remapped(Linear),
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
        scan: Scan,
    ) -> Result<Self> {
        let dtype = spec.dtype.unwrap_or_else(|| implied_dtype(input, holds));
        let route = Choice { spec, input, holds, dtype }.route(scan)?;
        let inverts = input.colour.white_is_zero && holds.for_viewing;
        let mut from_real = match route {
            Route::Scaled => Linear::to_real(input).inverse(),
            Route::Real => Linear::IDENTITY,
            Route::Remapped(map) => map,
        };
        if inverts {
            from_real = from_real.then(Linear { gain: -1.0, bias: dtype.bounds().1 });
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
            Route::Remapped(_) if rescale.gain != 0.0 => rescale.inverse().of(highest),
            _ => highest.min(own_highest),
        };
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
        let Treatment { clamp, background, .. } = self.treatment;
        !matches!(self.route, Route::Remapped(_)) && !self.inverts && clamp.is_none() && background.is_none()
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
            let opaque = if self.dtype.is_float() && self.treatment.white > f64::from(u16::MAX) {
                1.0
            } else {
                self.treatment.white
            };
            let opaque = self.treatment.rescale.map_or(opaque, |[gain, bias]| opaque * gain + bias);
            pixel
                .last_mut()
                .filter(|_| output.colour.has_alpha)
                .into_iter()
                .for_each(|alpha| *alpha = opaque);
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

/// The input's type, unless the format needs another.
fn implied_dtype(input: &Info, holds: &Capabilities) -> DType {
    let loses_scaling = input.values.scaling.is_some() && !holds.scaling;
    match input.dtype {
        from if loses_scaling && from.needs_f64() => DType::F64,
        _ if loses_scaling => DType::F32,
        from @ (DType::Bool | DType::U16) if !holds.dtypes.contains(&from) => DType::U8,
        // MGH has few types. The values are checked where the new one is narrower.
        DType::I8 if holds.kind == Kind::Volume && !holds.holds(DType::I8) => DType::I16,
        from @ (DType::U32 | DType::U64 | DType::I64) if holds.kind == Kind::Volume && !holds.holds(from) => {
            DType::I32
        }
        from => from,
    }
}

/// What decides the route.
struct Choice<'a> {
    spec: &'a Spec,
    input: &'a Info,
    holds: &'a Capabilities,
    dtype: DType,
}

impl Choice<'_> {
    fn route(&self, scan: Scan) -> Result<Route> {
        let Self { spec, input, holds, dtype } = *self;
        if let Some(range) = spec.range {
            return self.interval(range, scan).map(|interval| Route::Remapped(Linear::onto(dtype, interval)));
        }
        let is_scaled = input.values.scaling.is_some();
        // Viewers would show a boolean's 1 as black, and have no way to show 16 bits in 8.
        let is_narrowed_for_viewing = holds.for_viewing && !holds.dtypes.contains(&input.dtype);
        if is_narrowed_for_viewing && !is_scaled && matches!(input.dtype, DType::Bool | DType::U16) {
            return Ok(Route::Remapped(Linear::onto(dtype, input.dtype.bounds().into())));
        }
        let route = if is_scaled && holds.scaling && !spec.dtype.is_some_and(DType::is_float) {
            Route::Scaled
        } else {
            Route::Real
        };
        if !self.always_fits(route) {
            self.check_fit(&self.scan_finite(scan)?, route)?;
        }
        Ok(route)
    }

    /// The real values that `range` stands for.
    fn interval(&self, range: Range, scan: Scan) -> Result<[f64; 2]> {
        match range {
            _ if self.dtype.is_float() => {
                refuse!("`range` maps onto an integer type, and the output is {}", self.dtype; "add `dtype=u8` or `dtype=u16`")
            }
            Range::Between(interval) if !self.input.dtype.is_float() => Ok(interval),
            Range::Between(interval) => self.scan_finite(scan).map(|_| interval),
            Range::Auto => {
                let values = self.scan_finite(scan)?;
                Ok(Linear::to_real(self.input).of_interval([values.lowest, values.highest]))
            }
        }
    }

    /// Whether the output's type holds whatever the input's does.
    fn always_fits(&self, route: Route) -> bool {
        let (from, to) = (self.input.dtype, self.dtype);
        let keeps_stored = route == Route::Scaled || self.input.values.scaling.is_none();
        let is_wider = to.bounds().0 <= from.bounds().0 && from.bounds().1 <= to.bounds().1;
        keeps_stored && is_wider && (to.is_float() || !from.is_float())
            || to.is_float() && to.size() >= 4 && from != DType::F64
    }

    fn scan_finite(&self, scan: Scan) -> Result<Values> {
        let values = scan()?;
        if values.non_finite > 0 && !self.spec.skip_nan && !self.dtype.is_float() {
            refuse!("{} of its samples are NaN or infinite, which {} cannot hold", values.non_finite, self.dtype; "add `skip_nan`, or keep a float type");
        }
        Ok(values)
    }

    /// Refuses values that the output's type would clip or round away.
    fn check_fit(&self, values: &Values, route: Route) -> Result<()> {
        let (dtype, (lowest, highest)) = (self.dtype, self.dtype.bounds());
        let rescale = if route == Route::Scaled { Linear::IDENTITY } else { Linear::to_real(self.input) };
        let stored = rescale.of_interval([values.lowest, values.highest]);
        let clamp = self.spec.clamp.filter(|_| route != Route::Scaled);
        let [low, high] = clamp.map_or(stored, |[low, high]| stored.map(|value| value.clamp(low, high)));
        let has_fractions = values.fractions || rescale.gain.fract() != 0.0;
        // As an f64, the highest i64 rounds up to a number that does not fit.
        let overflows = low.round_ties_even() < lowest
            || high.round_ties_even() > highest
            || dtype == DType::I64 && high >= highest;
        if values.lowest > values.highest {
            return Ok(());
        } else if has_fractions && !dtype.is_float() && stored[0] >= 0.0 && stored[1] <= 1.0 {
            refuse!("its values are fractions between 0 and 1, which {dtype} would round to 0 and 1"; "add `range=0,1`");
        } else if overflows {
            refuse!("its values run from {} to {}, which {dtype} cannot hold", short(low), short(high);
                "add `range=auto` or `range=LO,HI` to scale them, or choose a wider `dtype`");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::Format;

    fn grey(dtype: DType, scaling: Option<[f64; 2]>) -> Info {
        let mut info = Info::picture(dtype, [4, 4], 1);
        info.values.scaling = scaling;
        info
    }

    /// The input's values run from 0 to 1000.
    fn convert(spec: Spec, input: &Info, format: &str) -> Result<(DType, Option<[f64; 2]>)> {
        let mut scan = || Ok(Values { lowest: 0.0, highest: 1000.0, ..Values::default() });
        let conversion =
            Conversion::new(&spec, input, Format::named(format).unwrap().holds(), true, &mut scan)?;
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
