//! Recognises ImageMagick's ways to write a size, and names the settings that mean the same.
//!
//! They are refused rather than obeyed, since there the width comes first and `800x600` is a box to fit in.

use super::error::Error;

pub(super) fn refuse_geometry(text: &str) -> Result<(), Error> {
    let text = text.trim();
    if text.strip_suffix('%').is_some_and(|share| share.parse::<f64>().is_ok()) {
        return Err(Error::of_settings(format!("a percentage is a scale: write `scale={text}`")));
    }
    match equivalent(text) {
        Some(settings) => {
            Err(Error::of_settings(format!("that is ImageMagick's geometry: write {settings}")))
        }
        None => Ok(()),
    }
}

/// As a scale, `2x` is more likely to mean twice the size.
pub(super) fn refuse_as_scale(text: &str) -> Result<(), Error> {
    match (equivalent(text), text.strip_suffix(['x', 'X']).or(text.strip_prefix(['x', 'X']))) {
        (Some(settings), Some(factor)) if factor.parse::<u32>().is_ok() => Err(Error::of_settings(format!(
            "write `scale={factor}` for a factor, or {settings} for ImageMagick's geometry"
        ))),
        (Some(_), _) => refuse_geometry(text),
        (None, _) => Ok(()),
    }
}

/// None for text that is no geometry, or that is a plain size too.
fn equivalent(text: &str) -> Option<String> {
    let sides = text.trim_end_matches(['>', '^', '!']);
    let (width, height) = sides.split_once(['x', 'X']).unwrap_or((sides, ""));
    let side = |text: &str| if text.is_empty() { Some(None) } else { text.parse::<u32>().ok().map(Some) };
    let is_bare_number = !text.contains(['x', 'X']) && sides == text;
    Some(match (side(width)?, side(height)?, &text[sides.len()..]) {
        _ if is_bare_number => return None,
        (Some(width), Some(height), ">") => format!("`max_width={width}` `max_height={height}`"),
        (Some(width), None, ">") => format!("`max_width={width}`"),
        (None, Some(height), ">") => format!("`max_height={height}`"),
        (Some(width), Some(height), "!") => format!("`width={width}` `height={height}`"),
        (Some(width), Some(height), "^") if width == height => format!("`short_side={width}`"),
        (Some(width), Some(height), "^") => {
            format!("`width={width}` `height={height}` `cover`, which also crops")
        }
        (Some(width), None, "") => format!("`width={width}`"),
        (None, Some(height), "") => format!("`height={height}`"),
        _ => return None,
    })
}
