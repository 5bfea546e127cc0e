//! Chooses the output's sample type, and whether values keep their meaning in it. No I/O.

use anyhow::Result;

use super::linear::Linear;
use super::spec::{Range, Spec};
use crate::format::Capabilities;
use crate::image::{Info, Kind};
use crate::problem::refuse;
use crate::sample::DType;
use crate::survey::Values;
use crate::text::short;

/// Looks through the input's stored values. It is called only if they matter, and at most once.
pub(super) type Scan<'a> = &'a mut dyn FnMut() -> Result<Values>;

/// What becomes of real values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Route {
    /// The output stores them as the input did, with the same scaling.
    Scaled,
    /// The output stores them as they are.
    Real,
    /// They are mapped onto the output's range, and lose their meaning.
    Remapped(Linear),
}

/// The input's type, unless the format needs another.
pub(super) fn implied_dtype(input: &Info, holds: &Capabilities) -> DType {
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
pub(super) struct Choice<'a> {
    pub spec: &'a Spec,
    pub input: &'a Info,
    pub holds: &'a Capabilities,
    pub dtype: DType,
    pub is_label_map: bool,
}

impl Choice<'_> {
    pub(super) fn route(&self, scan: Scan) -> Result<Route> {
        let Self { spec, input, holds, dtype, .. } = *self;
        if let Some(range) = spec.range {
            return self.interval(range, scan).map(|interval| Route::Remapped(Linear::onto(dtype, interval)));
        }
        let is_scaled = input.values.scaling.is_some();
        // Viewers would show a boolean's 1 as black, and have no way to show 16 bits in 8.
        let is_narrowed_for_viewing = holds.for_viewing
            && !holds.dtypes.contains(&input.dtype)
            && !is_scaled
            && matches!(input.dtype, DType::Bool | DType::U16);
        if is_narrowed_for_viewing || self.changes_depth_of_colours() {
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

    /// Colours keep their look between 8 and 16 bits. Labels that were scaled down would merge.
    fn changes_depth_of_colours(&self) -> bool {
        let is_scalable = match (self.input.dtype, self.dtype) {
            (DType::U8, DType::U16) => !self.is_label_map || self.input.channels() > 1,
            (DType::U16, DType::U8) => !self.is_label_map,
            _ => false,
        };
        is_scalable && self.spec.takes_for_colours(self.input)
    }

    /// The real values that `range` stands for.
    fn interval(&self, range: Range, scan: Scan) -> Result<[f64; 2]> {
        let may_refuse_nan = self.input.dtype.is_float() && !self.dtype.is_float() && !self.spec.skip_nan;
        match range {
            Range::Between(interval) if !may_refuse_nan => Ok(interval),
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
