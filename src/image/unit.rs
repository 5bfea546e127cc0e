//! Units of length.

use std::fmt;

/// Each with its length in metres and its spellings, of which the first is its name. The others
/// are those of ImageJ, OME, GDAL and everyday use.
const KNOWN: [(f64, &[&str]); 10] = [
    (1e-12, &["pm", "picometer"]),
    (1e-10, &["angstrom", "\u{c5}", "\u{212b}", "a"]),
    (1e-9, &["nm", "nanometer", "nanometre"]),
    (1e-6, &["um", "\u{b5}m", "\u{3bc}m", "micron", "micrometer", "micrometre"]),
    (1e-3, &["mm", "millimeter", "millimetre"]),
    (1e-2, &["cm", "centimeter", "centimetre"]),
    (0.0254, &["inch", "in", "inches"]),
    (0.3048, &["ft", "foot", "feet"]),
    (1.0, &["m", "meter", "metre"]),
    (1e3, &["km", "kilometer", "kilometre"]),
];

/// A unit of length. One that upsamp does not know, such as `degree`, is carried by its name.
#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    name: String,
    metres: Option<f64>,
}

impl Unit {
    /// The unit with this name, in any usual spelling: `um`, `µm` and `microns` are the same.
    pub fn named(name: &str) -> Self {
        let lower = name.trim().to_lowercase();
        let singular = lower.strip_suffix('s').filter(|rest| rest.len() > 2).unwrap_or(&lower);
        let matches = |spelling: &&str| [&lower, singular].contains(&spelling.to_lowercase().as_str());
        match KNOWN.iter().find(|(_, spellings)| spellings.iter().any(matches)) {
            Some((metres, spellings)) => Self { name: spellings[0].to_owned(), metres: Some(*metres) },
            None => Self { name: name.to_owned(), metres: None },
        }
    }

    pub(crate) fn millimetre() -> Self {
        Self::named("mm")
    }

    /// Its name. That of a known unit is ASCII, such as `um`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its length in metres, if it is known.
    pub fn metres(&self) -> Option<f64> {
        self.metres
    }

    /// How many of `other` make one of this.
    pub fn in_units_of(&self, other: &Self) -> Option<f64> {
        if self == other {
            return Some(1.0);
        }
        // Whole ratios are common, and division leaves a micrometre just short of 1000 nanometres.
        let ratio = self.metres? / other.metres?;
        Some(if (ratio / ratio.round() - 1.0).abs() < 1e-12 { ratio.round() } else { ratio })
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_name_one_unit_and_unknown_units_convert_to_nothing_else() {
        for spelling in ["um", "µm", "μm", "Microns", " micrometer"] {
            assert_eq!(Unit::named(spelling).metres(), Some(1e-6), "{spelling}");
        }
        assert_eq!(Unit::named("ms").metres(), None);
        assert_eq!(Unit::named("cm").in_units_of(&Unit::millimetre()), Some(10.0));
        assert_eq!(Unit::named("degree").in_units_of(&Unit::named("degree")), Some(1.0));
        assert_eq!(Unit::named("degree").in_units_of(&Unit::millimetre()), None);
    }
}
