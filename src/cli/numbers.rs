//! Parsers for the values of flags.

use crate::image::Unit;
use crate::job::{Range, Target};

/// One number, or one for each axis.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct List<T>(pub Vec<T>);

type Parsed<T> = Result<T, String>;

fn list<T>(text: &str, most: usize, parse: impl Fn(&str) -> Parsed<T>) -> Parsed<Vec<T>> {
    let numbers =
        text.split(['x', 'X', '×', ',']).map(|part| parse(part.trim())).collect::<Parsed<Vec<T>>>()?;
    if numbers.len() > most {
        Err(format!("it has {} numbers, and at most {most} make sense", numbers.len()))
    } else {
        Ok(numbers)
    }
}

pub(super) fn length(text: &str) -> Parsed<usize> {
    match text.parse::<u32>() {
        Ok(0) => Err("a length must be at least 1".to_owned()),
        Ok(length) => Ok(length as usize),
        Err(_) => Err(format!("'{text}' is not a whole number from 1 to {}", u32::MAX)),
    }
}

fn number(text: &str) -> Parsed<f64> {
    text.parse()
        .ok()
        .filter(|number: &f64| !number.is_nan())
        .ok_or_else(|| format!("'{text}' is not a number"))
}

fn finite(text: &str, is_allowed: fn(f64) -> bool, rule: &str) -> Parsed<f64> {
    Some(number(text)?)
        .filter(|&number| number.is_finite() && is_allowed(number))
        .ok_or_else(|| rule.to_owned())
}

pub(super) fn lengths(text: &str) -> Parsed<List<usize>> {
    list(text, 3, length).map(List)
}

/// A tensor's shape, whose batch may be empty.
pub(super) fn shape(text: &str) -> Option<Vec<usize>> {
    let shape = list(text, 5, |part| if part == "0" { Ok(0) } else { length(part) }).ok()?;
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
        true => Err(format!(
            "write {} for a fraction, or {} for one number to each axis",
            text.replace(',', "."),
            text.replace(',', "x")
        )),
        false => Ok(()),
    }
}

/// A number, and the letters after it.
fn split_unit(text: &str) -> (&str, &str) {
    text.split_at(text.trim_end_matches(char::is_alphabetic).len())
}

pub(super) fn scales(text: &str) -> Parsed<List<f64>> {
    refuse_decimal_comma(text)?;
    let scale = |part: &str| finite(part, |scale| scale > 0.0, "a scale must be above 0");
    list(text, 3, scale).map(List)
}

/// A unit after the last number stands for those that have none.
pub(super) fn spacing(text: &str) -> Parsed<Target> {
    refuse_decimal_comma(text)?;
    let parts = list(text, 3, |part| {
        let (digits, name) = split_unit(part);
        let unit = (!name.is_empty()).then(|| Unit::named(name));
        if unit.as_ref().is_some_and(|unit| unit.metres().is_none()) {
            return Err(format!("'{name}' is not a unit such as nm, um, mm or m"));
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

pub(super) fn interval(text: &str) -> Parsed<[f64; 2]> {
    match text.split_once(',').map(|(low, high)| (number(low.trim()), number(high.trim()))) {
        Some((Ok(low), Ok(high))) if low <= high => Ok([low, high]),
        _ => Err("give two numbers with the lower first, such as 0,255".to_owned()),
    }
}

pub(super) fn range(text: &str) -> Parsed<Range> {
    match interval(text) {
        _ if text == "auto" => Ok(Range::Auto),
        Ok([low, high]) if (high - low).is_normal() => Ok(Range::Between([low, high])),
        _ => Err("give 'auto', or two finite numbers with the lower first, such as 0,1".to_owned()),
    }
}

/// Red, green and blue, from 0 to 1.
pub(super) fn colour(text: &str) -> Parsed<[f64; 3]> {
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
        _ => Err("give white, black, #RRGGBB, or R,G,B from 0 to 255".to_owned()),
    }
}

pub(super) fn bytes(text: &str) -> Parsed<usize> {
    let (digits, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.to_uppercase();
    let power = ["", "K", "M", "G", "T"]
        .iter()
        .position(|prefix| ["", "B", "IB"].iter().any(|rest| unit == format!("{prefix}{rest}")));
    let base: f64 = if unit.len() == 2 { 1000.0 } else { 1024.0 };
    let size = number(digits.trim()).ok().filter(|&size| size >= 0.0).zip(power);
    size.map(|(size, power)| (size * base.powi(power as i32)).min(2f64.powi(60)) as usize)
        .ok_or_else(|| "give a size such as 500MiB or 64GiB".to_owned())
}

/// `K/N`, with K from 1 to N.
pub(super) fn shard(text: &str) -> Parsed<[usize; 2]> {
    match text.split_once('/').map(|(index, count)| (length(index), length(count))) {
        Some((Ok(index), Ok(count))) if index <= count => Ok([index, count]),
        _ => Err("give K/N with K from 1 to N, such as 2/8".to_owned()),
    }
}

pub(super) fn axis_letters(text: &str) -> Parsed<String> {
    let letters = text.to_uppercase().replace(',', "");
    if letters.chars().all(|letter| "DHW".contains(letter)) {
        Ok(letters)
    } else {
        Err("give any of the letters d, h and w".to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_separator_gives_the_same_lengths() {
        for text in ["3x4x5", "3X4X5", "3×4×5", "3,4,5", "3 x 4, 5"] {
            assert_eq!(lengths(text), Ok(List(vec![3, 4, 5])), "{text}");
        }
    }

    #[test]
    fn a_comma_that_may_be_decimal_is_refused_with_both_readings() {
        assert_eq!(scales("1,5"), Err("write 1.5 for a fraction, or 1x5 for one number to each axis".into()));
        assert!(["0,8", "0,8um", "0,8x2"].iter().all(|text| spacing(text).unwrap_err().contains("0.8")));
        assert_eq!(["1.5,2", "1, 5", "1,2,3"].map(|text| scales(text).unwrap().0.len()), [2, 2, 3]);
    }

    #[test]
    fn a_spacing_takes_a_unit_after_its_last_number_or_after_each() {
        let microns = Ok(Target::Spacing { sizes: vec![2000.0, 0.5], unit: Some(Unit::named("um")) });
        assert_eq!([spacing("2000x0.5 µm"), spacing("2mmx0.5um")], [microns.clone(), microns]);
        assert_eq!(spacing("1e-1"), Ok(Target::spacing(&[0.1])));
    }

    #[test]
    fn sizes_and_colours_are_read_in_their_usual_spellings() {
        assert_eq!(["32GiB", "1.5k", "2MB", "7"].map(bytes), [32 << 30, 1536, 2_000_000, 7].map(Ok));
        assert_eq!(["#ff0000", "FF0000", "255,0,0"].map(colour), [[1.0, 0.0, 0.0]; 3].map(Ok));
    }

    /// `UPSAMP_FUZZ_ROUNDS` makes this a long run.
    #[test]
    fn any_text_is_refused_or_gives_usable_numbers() {
        let rounds = std::env::var("UPSAMP_FUZZ_ROUNDS").map_or(20_000, |rounds| rounds.parse().unwrap());
        let pieces: Vec<&str> =
            "0|1|7|4294967296|e|e400|-|.|x|×|,|/| |inf|nan|GiB|um|#|é|+".split('|').collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..rounds {
            let text: String = (0..random.usize(..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert!(
                lengths(&text).iter().all(|List(all)| (1..=3).contains(&all.len()) && !all.contains(&0)),
                "{text}"
            );
            assert!(
                scales(&text).iter().flat_map(|list| &list.0).all(|scale| *scale > 0.0 && scale.is_finite()),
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
