//! PNG's ways to state a colour space without a profile, and the profile that says the same.

use moxcms::{Chromaticity, CicpColorPrimaries, ColorPrimaries, ToneReprCurve, TransferCharacteristics};

use super::profile::{ColourSpace, is_hdr};

/// gAMA and cHRM count in these.
const UNITS: f32 = 100_000.0;
/// Programs write 1/2.2, rounded in their own ways, when they mean sRGB.
const SRGB_GAMMAS: std::ops::RangeInclusive<f32> = 0.45..=0.46;

/// The chunks with their names, as the file has them.
#[derive(Clone, Debug, Default)]
pub(crate) struct ColourChunks(pub Vec<([u8; 4], Vec<u8>)>);

impl ColourChunks {
    pub(crate) const NAMES: [&[u8; 4]; 6] = [b"gAMA", b"cHRM", b"sRGB", b"cICP", b"mDCV", b"cLLI"];

    fn get(&self, wanted: &[u8; 4]) -> Option<&[u8]> {
        self.0.iter().find(|(name, _)| name == wanted).map(|(_, content)| &content[..])
    }

    /// What they say that no profile can, in words.
    pub(crate) fn beyond_profiles(&self) -> Option<&'static str> {
        let &[_, transfer, _, full_range] = self.get(b"cICP")? else { return None };
        if transfer.try_into().is_ok_and(is_hdr) {
            Some("HDR")
        } else {
            (full_range == 0).then_some("video's narrow range of values")
        }
    }

    /// What cICP says, which outranks a profile. Its codes are those of ITU-T H.273.
    pub(super) fn coded_space(&self) -> Option<ColourSpace> {
        let &[primaries, transfer, _, _] = self.get(b"cICP")? else { return None };
        let primaries = CicpColorPrimaries::try_from(primaries).ok()?;
        Some(ColourSpace {
            curve: TransferCharacteristics::try_from(transfer).ok()?.try_into().ok()?,
            primaries: primaries.try_into().ok()?,
            white: white_of(primaries),
        })
    }

    /// What sRGB, gAMA and cHRM say, which a profile outranks. What they leave open is as in sRGB.
    pub(super) fn measured_space(&self, grey: bool) -> ColourSpace {
        let mut space = ColourSpace::srgb();
        if self.get(b"sRGB").is_some() {
            return space;
        }
        if let Some((white, primaries)) = self.chromaticities().filter(|_| !grey) {
            (space.white, space.primaries) = (white, primaries);
        }
        let means_srgb = |gamma: f32| SRGB_GAMMAS.contains(&gamma) && space.has_srgb_primaries();
        // The range is that of the powers which a profile can hold.
        if let Some([gamma]) = self.numbers(b"gAMA").filter(|&[gamma]| gamma > 1e-4 && !means_srgb(gamma)) {
            space.curve = ToneReprCurve::Parametric(vec![gamma.recip()]);
        }
        space
    }

    /// None if they span no colours, since viewers then ignore them too.
    fn chromaticities(&self) -> Option<(Chromaticity, ColorPrimaries)> {
        let numbers: [f32; 8] = self.numbers(b"cHRM")?;
        let points @ [white, red, green, blue] =
            [0, 2, 4, 6].map(|at| Chromaticity::new(numbers[at], numbers[at + 1]));
        let is_left_of = |from: Chromaticity, to: Chromaticity| {
            (to.x - from.x) * (white.y - from.y) > (to.y - from.y) * (white.x - from.x)
        };
        let surround_white = is_left_of(red, green) && is_left_of(green, blue) && is_left_of(blue, red);
        let is_sound =
            surround_white && points.iter().all(|point| point.y > 0.0 && point.x.max(point.y) <= 1.0);
        is_sound.then_some((white, ColorPrimaries { red, green, blue }))
    }

    fn numbers<const COUNT: usize>(&self, name: &[u8; 4]) -> Option<[f32; COUNT]> {
        let words: [[u8; 4]; COUNT] = self.get(name)?.as_chunks().0.try_into().ok()?;
        Some(words.map(|word| u32::from_be_bytes(word) as f32 / UNITS))
    }
}

/// H.273, table 2.
fn white_of(primaries: CicpColorPrimaries) -> Chromaticity {
    match primaries {
        CicpColorPrimaries::Bt470M | CicpColorPrimaries::GenericFilm => Chromaticity::new(0.310, 0.316),
        CicpColorPrimaries::Xyz => Chromaticity::new(1.0 / 3.0, 1.0 / 3.0),
        CicpColorPrimaries::Smpte431 => Chromaticity::new(0.314, 0.351),
        _ => ColourSpace::srgb().white,
    }
}
