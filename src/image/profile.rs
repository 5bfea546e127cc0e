//! ICC profiles: making them, and converting samples through them.

use std::sync::Arc;

use anyhow::Result;
use moxcms::{
    Chromaticity, ColorPrimaries, ColorProfile, DataColorSpace, Layout, LocalizableString, ProfileClass,
    ProfileText, ToneReprCurve, TransferCharacteristics, Transform8BitExecutor, Transform16BitExecutor,
    TransformOptions, Xyzd, adaption_matrix_d,
};

use crate::problem::refuse;
use crate::sample::DType;

/// The white of every profile's connection space, as the ICC rounds it.
const D50: Xyzd = Xyzd::new(0.9642, 1.0, 0.8249);
const D65: Chromaticity = Chromaticity::new(0.3127, 0.3290);
const SRGB_CURVE: [f32; 5] = [2.4, 1.0 / 1.055, 0.055 / 1.055, 1.0 / 12.92, 0.04045];

/// The places in a profile's header of the time when it was made, and of its colour space's name.
const DATE: std::ops::Range<usize> = 24..36;
const COLOUR_SPACE: std::ops::Range<usize> = 16..20;

/// Whether `profile` is for this number of colours. Viewers ignore one that is not.
pub(super) fn suits(profile: &[u8], grey: bool) -> bool {
    profile.get(COLOUR_SPACE) == Some(if grey { b"GRAY" } else { b"RGB " })
}

/// A colour space with one curve, from stored values to light, for all of its channels.
#[derive(Clone, Debug)]
pub(crate) struct ColourSpace {
    pub(super) curve: ToneReprCurve,
    pub(super) primaries: ColorPrimaries,
    pub(super) white: Chromaticity,
}

impl ColourSpace {
    pub(super) fn srgb() -> Self {
        Self {
            curve: ToneReprCurve::Parametric(SRGB_CURVE.into()),
            primaries: ColorPrimaries::BT_709,
            white: D65,
        }
    }

    pub(crate) fn adobe_rgb() -> Self {
        let curve = ToneReprCurve::Parametric(vec![563.0 / 256.0]);
        Self { curve, primaries: ColorPrimaries::ADOBE_RGB, white: D65 }
    }

    /// The tones of a grey or an RGB profile, on sRGB's primaries. So greys look as they do under it.
    pub(super) fn of_tones(profile: &[u8]) -> Option<Self> {
        let profile = parse(profile)?;
        Some(Self { curve: profile.gray_trc.or(profile.green_trc)?, ..Self::srgb() })
    }

    pub(super) fn has_srgb_primaries(&self) -> bool {
        have_same_primaries(&self.described(false), &Self::srgb().described(false))
    }

    /// Its profile, for RGB or for `grey` samples. None if they are sRGB, which needs none.
    pub(crate) fn profile(&self, grey: bool, name: &str) -> Option<Vec<u8>> {
        let text = |text: &str| {
            Some(ProfileText::Localizable(vec![LocalizableString::new(
                "en".into(),
                "US".into(),
                text.into(),
            )]))
        };
        let mut profile = Some(self.described(grey)).filter(|profile| !is_srgb(profile))?;
        (profile.description, profile.copyright) = (text(name), text("No copyright"));
        let mut bytes = profile.encode().ok()?;
        // A fixed date, so that the same command writes the same file.
        bytes[DATE].copy_from_slice([2000, 1, 1, 0, 0, 0].map(u16::to_be_bytes).as_flattened());
        // libpng drops a profile whose length, which comes first in it, is no multiple of 4.
        let len = bytes.len().next_multiple_of(4);
        bytes.resize(len, 0);
        bytes[..4].copy_from_slice(&(len as u32).to_be_bytes());
        Some(bytes)
    }

    fn described(&self, grey: bool) -> ColorProfile {
        let (mut profile, curve) = (ColorProfile::default(), Some(self.curve.clone()));
        (profile.profile_class, profile.pcs) = (ProfileClass::DisplayDevice, DataColorSpace::Xyz);
        (profile.white_point, profile.media_white_point) = (D50, Some(D50));
        if grey {
            (profile.color_space, profile.gray_trc) = (DataColorSpace::Gray, curve);
        } else {
            profile.color_space = DataColorSpace::Rgb;
            profile.update_rgb_colorimetry(self.white.to_xyyb(), self.primaries);
            (profile.red_trc, profile.green_trc, profile.blue_trc) = (curve.clone(), curve.clone(), curve);
        }
        profile.chromatic_adaptation = Some(adaption_matrix_d(self.white.to_xyz(), D50.to_xyz()));
        profile
    }
}

fn parse(bytes: &[u8]) -> Option<ColorProfile> {
    let mut profile = ColorProfile::new_from_slice(bytes).ok()?;
    if profile.color_space == DataColorSpace::Gray && profile.pcs == DataColorSpace::Lab {
        (profile.gray_trc, profile.pcs) =
            (Some(lightness_to_light(&profile.gray_trc?)?), DataColorSpace::Xyz);
    }
    Some(profile)
}

/// Turns a curve that gives CIE L* into one that gives light.
fn lightness_to_light(curve: &ToneReprCurve) -> Option<ToneReprCurve> {
    let curve = curve.make_linear_evaluator().ok()?;
    let light = |level: u8| {
        let lightness = 100.0 * curve.evaluate_value(f32::from(level) / 255.0);
        let light = if lightness > 8.0 { ((lightness + 16.0) / 116.0).powi(3) } else { lightness / 903.3 };
        (light * 65535.0).round() as u16
    };
    Some(ToneReprCurve::Lut((0..=255).map(light).collect()))
}

/// Whether it is one of the many profiles that describe sRGB, each with roundings of its own.
fn is_srgb(profile: &ColorProfile) -> bool {
    let has_tables = profile.lut_a_to_b_perceptual.is_some() || profile.lut_a_to_b_colorimetric.is_some();
    let is_srgb_curve = |curve: &Option<ToneReprCurve>| curve.as_ref().is_some_and(is_srgb_curve);
    match profile.color_space {
        _ if has_tables => false,
        DataColorSpace::Gray => is_srgb_curve(&profile.gray_trc),
        _ => {
            have_same_primaries(profile, &ColorProfile::new_srgb())
                && [&profile.red_trc, &profile.green_trc, &profile.blue_trc].into_iter().all(is_srgb_curve)
        }
    }
}

fn have_same_primaries(a: &ColorProfile, b: &ColorProfile) -> bool {
    /// In XYZ, where white is about 1.
    const ROUNDING: f64 = 1e-3;
    let [a, b] = [a, b].map(|profile| profile.colorant_matrix().v);
    a.as_flattened().iter().zip(b.as_flattened()).all(|(a, b)| (a - b).abs() < ROUNDING)
}

/// Whether converting would leave every 8-bit level as it is.
fn is_srgb_curve(curve: &ToneReprCurve) -> bool {
    let (Ok(own), Ok(srgb)) =
        (curve.make_linear_evaluator(), ColourSpace::srgb().curve.make_linear_evaluator())
    else {
        return false;
    };
    // Curves are smooth, so some of the levels tell.
    (1..255u8).step_by(11).map(f32::from).all(|level| {
        let [below, above] = [level - 0.5, level + 0.5].map(|level| srgb.evaluate_value(level / 255.0));
        (below..above).contains(&own.evaluate_value(level / 255.0))
    })
}

/// Whether values on this curve reach beyond a screen's white.
pub(super) fn is_hdr(transfer: TransferCharacteristics) -> bool {
    matches!(transfer, TransferCharacteristics::Smpte2084 | TransferCharacteristics::Hlg)
}

/// Converts whole pixels to sRGB. Alpha stays as it is.
#[derive(Clone)]
pub(crate) enum ToSrgb {
    Bytes(Arc<Transform8BitExecutor>),
    Words(Arc<Transform16BitExecutor>),
}

impl ToSrgb {
    /// For pixels of 1 to 4 `channels`, which `profile` suits. None if they are sRGB already.
    pub(crate) fn new(profile: &[u8], dtype: DType, channels: usize) -> Result<Option<Self>> {
        const KEEP_IT: &str = "leave out `srgb`, which keeps the profile";
        let Some(from) = parse(profile) else { refuse!("its colour profile cannot be read"; "{KEEP_IT}") };
        if from.cicp.is_some_and(|codes| is_hdr(codes.transfer_characteristics)) {
            refuse!("its profile is for HDR, which sRGB cannot hold"; "{KEEP_IT}");
        } else if is_srgb(&from) {
            return Ok(None);
        }
        let to = ColourSpace::srgb().described(channels < 3);
        let layout = [Layout::Gray, Layout::GrayAlpha, Layout::Rgb, Layout::Rgba][channels - 1];
        // Fixed point has too few bits for dark 16-bit values.
        let options = TransformOptions { prefer_fixed_point: dtype == DType::U8, ..Default::default() };
        let transform = match dtype {
            DType::U8 => from.create_transform_8bit(layout, &to, layout, options).map(Self::Bytes),
            DType::U16 => from.create_transform_16bit(layout, &to, layout, options).map(Self::Words),
            _ => refuse!("`srgb` converts 8- and 16-bit pictures, and this is {dtype}"; "{KEEP_IT}"),
        };
        match transform {
            Ok(transform) => Ok(Some(transform)),
            Err(_) => refuse!("its colour profile does not say how to convert its values"; "{KEEP_IT}"),
        }
    }

    pub(crate) fn convert(&self, from: &[u8], to: &mut [u8]) -> Result<()> {
        Ok(match self {
            Self::Bytes(transform) => transform.transform(from, to),
            Self::Words(transform) => {
                transform.transform(bytemuck::cast_slice(from), bytemuck::cast_slice_mut(to))
            }
        }?)
    }

    /// For a conversion that was made for 8-bit RGBA.
    pub(crate) fn convert_palette(&self, palette: &mut [[u8; 4]]) {
        let stored = palette.concat();
        self.convert(&stored, palette.as_flattened_mut()).expect("both are the same whole pixels");
    }
}
