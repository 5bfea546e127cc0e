//! Reads the values of settings from text, as the command's flags take them.
//!
//! A setting that takes one of a list of words is read with `str::parse`: [`ModeName`], `Edge`, `Coords`,
//! `Device`, `DType`, `Format`, `Channels`, `Alpha` and `Subsampling`.

use super::error::Error;
use super::fill::Fill;
use super::magick;
use super::spec::Range;
use super::target::Target;
use super::words::ModeName;
use crate::image::Unit;
use crate::plan::Factor;
use crate::text::literal;

/// A value, or an error of the kind `Settings` whose cause says what the text may be.
pub type Parsed<T> = Result<T, Error>;

fn wrong<T>(cause: impl Into<String>) -> Parsed<T> {
    Err(Error::of_settings(cause))
}

fn list<T>(text: &str, most: usize, parse: impl Fn(&str) -> Parsed<T>) -> Parsed<Vec<T>> {
    let numbers =
        text.split(['x', 'X', '×', ',']).map(|part| parse(part.trim())).collect::<Parsed<Vec<T>>>()?;
    if numbers.len() > most {
        wrong(format!("it has {} numbers, and at most {most} make sense", numbers.len()))
    } else {
        Ok(numbers)
    }
}

/// One length, such as a width.
pub fn length(text: &str) -> Parsed<usize> {
    magick::refuse_geometry(text).and_then(|()| whole(text))
}

fn whole(text: &str) -> Parsed<usize> {
    match text.parse::<u32>() {
        Ok(0) => wrong("a length must be at least 1"),
        Ok(length) => Ok(length as usize),
        Err(_) => wrong(format!("'{}' is not a whole number from 1 to {}", literal(text), u32::MAX)),
    }
}

fn number(text: &str) -> Parsed<f64> {
    text.parse()
        .ok()
        .filter(|number: &f64| !number.is_nan())
        .ok_or_else(|| Error::of_settings(format!("'{}' is not a number", literal(text))))
}

fn finite(text: &str, is_allowed: fn(f64) -> bool, rule: &str) -> Parsed<f64> {
    Some(number(text)?)
        .filter(|&number| number.is_finite() && is_allowed(number))
        .ok_or_else(|| Error::of_settings(rule))
}

/// One to three lengths: `224`, `480x640`.
pub fn lengths(text: &str) -> Parsed<Vec<usize>> {
    magick::refuse_geometry(text)?;
    list(text, 3, whole)
}

/// A tensor's shape, whose batch may be empty.
pub fn shape(text: &str) -> Option<Vec<usize>> {
    let shape = list(text, 5, |part| if part == "0" { Ok(0) } else { whole(part) }).ok()?;
    (!shape[1..].contains(&0)).then_some(shape)
}

/// In much of the world `1,5` is one and a half, so a comma separates these only where it cannot be that.
fn refuse_decimal_comma(text: &str) -> Parsed<()> {
    let is_whole = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_decimal = |part: &str| {
        part.trim()
            .split_once(',')
            .is_some_and(|(whole, rest)| is_whole(whole) && is_whole(split_unit(rest).0))
    };
    match text.split(['x', 'X', '×']).any(is_decimal) {
        true => wrong(format!(
            "write {} for a fraction, or {} for one number to each axis",
            literal(&text.replace(',', ".")),
            literal(&text.replace(',', "x"))
        )),
        false => Ok(()),
    }
}

/// A number, and the letters or the per cent sign after it.
fn split_unit(text: &str) -> (&str, &str) {
    text.split_at(text.trim_end_matches(|c: char| c.is_alphabetic() || c == '%').len())
}

/// One to three factors: `2`, `0.5x2`, `1/3`, `50%`.
pub fn scales(text: &str) -> Parsed<Vec<Factor>> {
    magick::refuse_as_scale(text)?;
    refuse_decimal_comma(text)?;
    list(text, 3, factor)
}

fn factor(text: &str) -> Parsed<Factor> {
    let percentage = text.strip_suffix('%').map(|share| (share, "100"));
    let (numerator, denominator) = percentage.or(text.split_once('/')).unwrap_or((text, "1"));
    let factor = Factor::fraction(number(numerator.trim())?, number(denominator.trim())?);
    if factor.is_sound() { Ok(factor) } else { wrong("a scale must be above 0") }
}

/// One to three voxel sizes: `1`, `2x0.5x0.5um`. A unit after the last number stands for those that have none.
pub fn spacing(text: &str) -> Parsed<Target> {
    refuse_decimal_comma(text)?;
    let parts = list(text, 3, |part| {
        let (digits, name) = split_unit(part);
        let unit = (!name.is_empty()).then(|| Unit::named(name));
        if unit.as_ref().is_some_and(|unit| unit.metres().is_none()) {
            return wrong(format!("'{name}' is not a unit such as nm, um, mm or m"));
        }
        Ok((
            finite(digits.trim(), |size| size >= 0.0, "a spacing must be above 0, or 0 to keep an axis")?,
            unit,
        ))
    })?;
    let unit = parts.iter().rev().find_map(|(_, unit)| unit.clone());
    let factor = |own: &Option<Unit>| own.as_ref()?.in_units_of(unit.as_ref()?);
    Ok(Target::Spacing {
        sizes: parts.iter().map(|(size, own)| size * factor(own).unwrap_or(1.0)).collect(),
        unit,
    })
}

/// `LO,HI`.
pub fn interval(text: &str) -> Parsed<[f64; 2]> {
    match text.split_once(',').map(|(low, high)| (number(low.trim()), number(high.trim()))) {
        Some((Ok(low), Ok(high))) if low <= high => Ok([low, high]),
        _ => wrong("give two numbers with the lower first, such as 0,255"),
    }
}

/// `LO,HI` or `auto`.
pub fn range(text: &str) -> Parsed<Range> {
    match interval(text) {
        _ if text == "auto" => Ok(Range::Auto),
        Ok([low, high]) if (high - low).is_normal() => Ok(Range::Between([low, high])),
        _ => wrong("give 'auto', or two finite numbers with the lower first, such as 0,1"),
    }
}

/// `white`, `black`, `#RRGGBB` or `R,G,B`, as red, green and blue from 0 to 1.
pub fn colour(text: &str) -> Parsed<[f64; 3]> {
    let hex = text.strip_prefix('#').unwrap_or(text);
    let channels: Option<Vec<u8>> = match text.to_lowercase().as_str() {
        "white" => Some(vec![255]),
        "black" => Some(vec![0]),
        _ if hex.len() == 6 && !hex.contains(',') => {
            u32::from_str_radix(hex, 16).ok().map(|rgb| rgb.to_be_bytes()[1..].to_vec())
        }
        _ => text.split(',').map(|part| part.trim().parse().ok()).collect(),
    };
    match channels.as_deref() {
        Some(&[grey]) => Ok([f64::from(grey) / 255.0; 3]),
        Some(&[red, green, blue]) => Ok([red, green, blue].map(|value| f64::from(value) / 255.0)),
        _ => wrong("give white, black, #RRGGBB, or R,G,B from 0 to 255"),
    }
}

/// A number, or a [`colour`].
pub fn fill(text: &str) -> Parsed<Fill> {
    let value = text.parse().map(Fill::Value);
    value
        .or_else(|_| colour(text).map(Fill::Colour))
        .or(wrong("give a number, or a colour: white, black, #RRGGBB, or R,G,B from 0 to 255"))
}

/// One mode, or one for each axis: `cubic,cubic,nearest`.
pub fn modes(text: &str) -> Parsed<Vec<ModeName>> {
    text.split(',').map(|name| name.trim().parse()).collect()
}

/// An amount of memory: `500MiB`, `2GB`.
pub fn bytes(text: &str) -> Parsed<usize> {
    let (digits, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.to_uppercase();
    let power = ["", "K", "M", "G", "T"]
        .iter()
        .position(|prefix| ["", "B", "IB"].iter().any(|rest| unit == format!("{prefix}{rest}")));
    let base: f64 = if unit.len() == 2 { 1000.0 } else { 1024.0 };
    let size = number(digits.trim()).ok().filter(|&size| size >= 0.0).zip(power);
    size.map(|(size, power)| (size * base.powi(power as i32)).min(2f64.powi(60)) as usize)
        .ok_or_else(|| Error::of_settings("give a size such as 500MiB or 64GiB"))
}

/// `K/N`, with K from 1 to N.
pub fn shard(text: &str) -> Parsed<[usize; 2]> {
    match text.split_once('/').map(|(index, count)| (whole(index), whole(count))) {
        Some((Ok(index), Ok(count))) if index <= count => Ok([index, count]),
        _ => wrong("give K/N with K from 1 to N, such as 2/8"),
    }
}

/// Any of the letters d, h and w.
pub fn axis_letters(text: &str) -> Parsed<String> {
    let letters = text.to_uppercase().replace(',', "");
    if letters.chars().all(|letter| "DHW".contains(letter)) {
        Ok(letters)
    } else {
        wrong("give any of the letters d, h and w")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_separator_gives_the_same_lengths() {
        for text in ["3x4x5", "3X4X5", "3×4×5", "3,4,5", "3 x 4, 5"] {
            assert_eq!(lengths(text).unwrap(), [3, 4, 5], "{text}");
        }
    }

    #[test]
    fn a_comma_that_may_be_decimal_is_refused_with_both_readings() {
        assert_eq!(
            scales("1,5").unwrap_err().to_string(),
            "write 1.5 for a fraction, or 1x5 for one number to each axis"
        );
        assert!(
            ["0,8", "0,8um", "0,8x2"]
                .iter()
                .all(|text| spacing(text).unwrap_err().to_string().contains("0.8"))
        );
        assert_eq!(["1.5,2", "1, 5", "1,2,3"].map(|text| scales(text).unwrap().len()), [2, 2, 3]);
    }

    #[test]
    fn a_scale_may_be_a_fraction_or_a_percentage() {
        let expected = [Factor::fraction(1.0, 3.0), Factor::fraction(12.5, 100.0), Factor::from(2.0)];
        assert_eq!(scales("1/3x12.5%x2").unwrap(), expected);
        assert!(["1/0", "0/3", "-1/-2", "%", "1/2%", "12,5%"].iter().all(|text| scales(text).is_err()));
    }

    #[test]
    fn a_spacing_takes_a_unit_after_its_last_number_or_after_each() {
        let microns = Target::Spacing { sizes: vec![2000.0, 0.5], unit: Some(Unit::named("um")) };
        assert_eq!(
            [spacing("2000x0.5 µm"), spacing("2mmx0.5um")].map(Result::unwrap),
            [microns.clone(), microns]
        );
        assert_eq!(spacing("1e-1").unwrap(), Target::spacing(&[0.1]));
    }

    #[test]
    fn sizes_and_colours_are_read_in_their_usual_spellings() {
        assert_eq!(
            ["32GiB", "1.5k", "2MB", "7"].map(bytes).map(Result::unwrap),
            [32 << 30, 1536, 2_000_000, 7]
        );
        assert_eq!(["#ff0000", "FF0000", "255,0,0"].map(colour).map(Result::unwrap), [[1.0, 0.0, 0.0]; 3]);
        let fills = ["-1024", "100000", "#000000"].map(fill).map(Result::unwrap);
        assert_eq!(fills, [Fill::Value(-1024.0), Fill::Value(1e5), Fill::Colour([0.0; 3])]);
    }

    /// `UPSAMP_FUZZ_ROUNDS` makes this a long run.
    #[test]
    fn any_text_is_refused_or_gives_usable_numbers() {
        let rounds = std::env::var("UPSAMP_FUZZ_ROUNDS").map_or(20_000, |rounds| rounds.parse().unwrap());
        let pieces: Vec<&str> =
            "0|1|7|4294967296|e|e400|-|.|x|×|,|/| |inf|nan|GiB|um|#|é|+|%|>|^".split('|').collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..rounds {
            let text: String = (0..random.usize(..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert!(
                lengths(&text).iter().all(|all| (1..=3).contains(&all.len()) && !all.contains(&0)),
                "{text}"
            );
            assert!(
                scales(&text).iter().flatten().all(|scale| scale.value() > 0.0 && scale.value().is_finite()),
                "{text}"
            );
            if let Ok(Target::Spacing { sizes, .. }) = spacing(&text) {
                assert!(sizes.iter().all(|size| *size >= 0.0 && size.is_finite()), "{text}");
            }
            assert!(interval(&text).iter().all(|[low, high]| low <= high), "{text}");
            assert!(shard(&text).iter().all(|[index, count]| (1..=*count).contains(index)), "{text}");
            assert!(colour(&text).iter().flatten().all(|value| (0.0..=1.0).contains(value)), "{text}");
            assert!(bytes(&text).iter().all(|&size| size <= 1 << 60), "{text}");
            assert!(shape(&text).iter().all(|shape| shape.len() <= 5), "{text}");
        }
    }
}
