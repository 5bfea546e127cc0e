//! Settles the output's sample type, and what happens to values on their way there.

use anyhow::Result;

use super::args::{Alpha, ResizeArgs};
use super::numbers::Range;
use super::report::short;
use crate::format::{Form, Format, Header, Metadata};
use crate::kernel::{Missing, Srgb, Treatment};
use crate::problem::refuse;
use crate::sample::DType;
use crate::survey::Values;

const WHITE: [f64; 3] = [1.0; 3];

pub(super) struct Conversion {
    pub dtype: DType,
    pub treatment: Treatment,
    /// A gain and a bias from real values to the output's stored ones.
    from_real: [f64; 2],
    keeps_scaling: bool,
    remaps: bool,
}

/// Refuses flags that have no meaning for this output format or this input.
pub(super) fn check_flags(args: &ResizeArgs, format: Format, input: Option<&Header>) -> Result<()> {
    let jpeg = format == Format::Jpeg;
    let for_output = [
        ("--quality", args.quality.is_some(), jpeg || format == Format::Webp, "JPEG and WebP"),
        ("--subsampling", args.subsampling.is_some(), jpeg, "JPEG"),
        ("--background", args.background.is_some(), jpeg, "JPEG"),
        ("--compression", args.compression.is_some(), format.is_deflated(), "PNG and gzipped NIfTI"),
        ("--keep-metadata", args.keep_metadata, format.is_picture(), "picture"),
    ];
    if let Some((flag, .., formats)) =
        for_output.into_iter().find(|&(_, given, applies, _)| given && !applies)
    {
        refuse!("{flag} applies to {formats} outputs, not to {}", format.ending(); "leave it out, or choose another format");
    }
    let Some(input) = input else { return Ok(()) };
    if args.alpha.is_some() && input.picture().is_none() {
        refuse!("--alpha applies to pictures"; "leave it out");
    } else if args.linear_light
        && !(input.picture().is_some() && matches!(input.dtype, DType::U8 | DType::U16))
    {
        refuse!("--linear-light applies to 8- and 16-bit pictures"; "leave it out");
    }
    Ok(())
}

/// Whether a grey picture has to become a colour one to be written.
pub(super) fn needs_colour(args: &ResizeArgs, header: &Header, format: Format) -> bool {
    let coloured_background = args.background.is_some_and(|[red, green, blue]| red != green || green != blue);
    let has_alpha = header.picture().is_some_and(|picture| picture.has_alpha);
    header.channels == 1 + usize::from(has_alpha)
        && (format == Format::Webp || has_alpha && coloured_background)
}

fn require_fit([low, high]: [f64; 2], dtype: DType) -> Result<()> {
    let (lowest, highest) = dtype.bounds();
    // As an f64, the highest i64 rounds up to a number that does not fit.
    if low.round_ties_even() < lowest
        || high.round_ties_even() > highest
        || dtype == DType::I64 && high >= highest
    {
        refuse!("its values run from {} to {}, which {dtype} cannot hold", short(low), short(high);
            "add --range auto or --range LO,HI to scale them, or choose a wider --dtype");
    }
    Ok(())
}

impl Conversion {
    /// `blends` says whether samples are mixed. `scan` is called if the input's values matter.
    pub(super) fn new(
        args: &ResizeArgs,
        header: &Header,
        format: Format,
        blends: bool,
        scan: impl FnOnce() -> Result<Values>,
    ) -> Result<Self> {
        let from = header.dtype;
        let loses_scaling = header.scaling().is_some() && !format.is_nifti();
        let eight_bits = matches!(format, Format::Jpeg | Format::Webp);
        let implied = match from {
            _ if loses_scaling && from.needs_f64() => DType::F64,
            _ if loses_scaling => DType::F32,
            DType::U16 if eight_bits => DType::U8,
            DType::Bool if format != Format::Npy => DType::U8,
            _ => from,
        };
        let dtype = args.dtype.unwrap_or(implied);
        let keeps_scaling =
            format.is_nifti() && args.range.is_none() && !args.dtype.is_some_and(DType::is_float);
        let [slope, intercept] = header.scaling().unwrap_or([1.0, 0.0]);
        let (lowest, highest) = dtype.bounds();
        // The input's range in stored values, and in real ones.
        let scan = || {
            let values = scan()?;
            if values.non_finite > 0 && !args.skip_nan && !dtype.is_float() {
                refuse!("{} of its samples are NaN or infinite, which {dtype} cannot hold", values.non_finite; "add --skip-nan, or keep a float type");
            }
            let [a, b] = [values.lowest, values.highest].map(|value| value * slope + intercept);
            Ok((values, [a.min(b), a.max(b)]))
        };
        let spread = |[low, high]: [f64; 2]| {
            let gain = if high > low { (highest - lowest) / (high - low) } else { 0.0 };
            [gain, lowest - if gain == 0.0 { 0.0 } else { gain * low }]
        };
        let mut from_real = if keeps_scaling { [1.0 / slope, -intercept / slope] } else { [1.0, 0.0] };
        match args.range {
            Some(_) if dtype.is_float() => {
                refuse!("--range maps onto an integer type, and the output is {dtype}"; "add --dtype u8 or --dtype u16")
            }
            Some(Range::Between(range)) if !from.is_float() => from_real = spread(range),
            Some(Range::Between(range)) => from_real = scan().map(|_| spread(range))?,
            Some(Range::Auto) => from_real = spread(scan()?.1),
            None if from == DType::U16 && eight_bits && !loses_scaling => from_real = spread([0.0, 65535.0]),
            // Viewers would show 1 as black.
            None if from == DType::Bool && (eight_bits || format == Format::Png) => {
                from_real = spread([0.0, 1.0])
            }
            None if !loses_scaling
                && lowest <= from.bounds().0
                && from.bounds().1 <= highest
                && (dtype.is_float() || !from.is_float()) => {}
            None if dtype.is_float() && dtype.size() >= 4 && from != DType::F64 => {}
            None => {
                let (values, real) = scan()?;
                let stored = if keeps_scaling { [values.lowest, values.highest] } else { real };
                let [low, high] = args
                    .clamp
                    .filter(|_| !keeps_scaling || header.scaling().is_none())
                    .map_or(stored, |[low, high]| stored.map(|value| value.clamp(low, high)));
                let fractions = values.fractions || loses_scaling && slope.fract() != 0.0;
                if fractions && !dtype.is_float() && stored[0] >= 0.0 && stored[1] <= 1.0 {
                    refuse!("its values are fractions between 0 and 1, which {dtype} would round to 0 and 1"; "add --range 0,1");
                } else if values.lowest <= values.highest {
                    require_fit([low, high], dtype)?;
                }
            }
        }
        let remaps = !keeps_scaling && from_real != [1.0, 0.0];
        let rescale = if keeps_scaling {
            [1.0, 0.0]
        } else {
            [slope * from_real[0], intercept * from_real[0] + from_real[1]]
        };
        let to_stored =
            |bound: f64| if from_real[0] == 0.0 { from_real[1] } else { bound * from_real[0] + from_real[1] };
        let clamp = args.clamp.map(|bounds| bounds.map(to_stored));
        let has_alpha = header.picture().is_some_and(|picture| picture.has_alpha);
        let background = (has_alpha && format == Format::Jpeg).then(|| args.background.unwrap_or(WHITE));
        let treatment = Treatment {
            has_alpha,
            // An alpha that is shifted on its way out is not yet an opacity.
            weigh_by_alpha: has_alpha && blends && args.alpha != Some(Alpha::Straight) && rescale[1] == 0.0,
            white: if args.linear_light {
                from.bounds().1
            } else if remaps && rescale[0] != 0.0 {
                (highest - rescale[1]) / rescale[0]
            } else {
                highest.min(from.bounds().1)
            },
            linear_light: (args.linear_light && (blends || background.is_some())).then(Srgb::new),
            missing: if args.skip_nan && from.is_float() && (blends || !dtype.is_float()) {
                Missing::Skip
            } else if args.nodata.is_some() || args.target.mode.mode() == crate::plan::Mode::Auto {
                Missing::Keep
            } else {
                Missing::Spread
            },
            nodata: args.nodata,
            background,
            rescale: Some(rescale).filter(|rescale| *rescale != [1.0, 0.0]),
            clamp: clamp
                .map(|[a, b]| [a.min(b), a.max(b)])
                .or((dtype == DType::Bool && blends).then_some([0.0, 1.0])),
            ..Treatment::default()
        };

        Ok(Self { dtype, treatment, from_real, keeps_scaling, remaps })
    }

    /// Whether real values come out as they went in, where the mode copies.
    pub(super) fn is_exact(&self) -> bool {
        !self.remaps && self.treatment.clamp.is_none() && self.treatment.background.is_none()
    }

    /// The sample for positions outside the input.
    pub(super) fn fill(&self, value: Option<f64>) -> Result<Vec<u8>> {
        let stored = value.unwrap_or(0.0) * self.from_real[0] + self.from_real[1];
        let (lowest, highest) = self.dtype.bounds();
        if let Some(value) =
            value.filter(|_| !self.dtype.is_float() && !(lowest..=highest).contains(&stored.round()))
        {
            refuse!("the output's type, {}, cannot hold --fill {value}", self.dtype; "choose another value, or add --dtype f32");
        }
        Ok(self.dtype.bytes_of(stored))
    }

    /// Brings the output's header into line. `copies` says that no new values arise.
    pub(super) fn describe(&self, output: &mut Header, args: &ResizeArgs, format: Format, copies: bool) {
        let was_bool = output.dtype == DType::Bool;
        let same_values =
            copies && (self.is_exact() && output.dtype == self.dtype || was_bool && self.dtype == DType::U8);
        (output.dtype, output.channels) = (self.dtype, self.treatment.output_channels(output.channels));
        match &mut output.form {
            Form::Volume(volume) if self.remaps => volume.clear_meaning(),
            Form::Volume(volume) if !self.keeps_scaling => volume.clear_scaling(),
            Form::Picture(picture) => {
                picture.has_alpha &= self.treatment.background.is_none();
                let bits = if was_bool && output.channels == 1 { Some(1) } else { picture.packed_bits };
                picture.packed_bits = bits.filter(|_| same_values && format == Format::Png);
                if !args.keep_metadata {
                    picture.metadata = Metadata::default();
                }
            }
            _ => {}
        }
    }
}
