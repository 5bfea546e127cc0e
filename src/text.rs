//! Text for people: messages that name settings, and file names that are safe to print.

use std::fmt::{self, Write};
use std::path::Path;

/// Stands in for a backtick of the user's while it is inside a message. `printable` has escaped
/// every real control character by then.
const OWN_BACKTICK: &str = "\u{1}";

/// A sentence that may name settings, which each interface spells in its own way.
///
/// It displays them in backticks, by their names in [`Spec`](crate::job::Spec): ``add `dtype=f32` ``.
/// The command turns that into `add --dtype f32` with [`spell`](Self::spell).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message(pub(crate) String);

impl Message {
    /// The text, with each setting as `spelling` writes it, given its name and any value.
    pub fn spell(&self, spelling: impl Fn(&str, Option<&str>) -> String) -> String {
        let part = |(nth, part): (usize, &str)| match (nth % 2, part.split_once('=')) {
            (0, _) => part.to_owned(),
            (_, Some((name, value))) => spelling(name, Some(value)),
            (_, None) => spelling(part, None),
        };
        self.0.split('`').enumerate().map(part).collect::<String>().replace(OWN_BACKTICK, "`")
    }

    /// The names of the settings that it speaks of.
    pub fn settings(&self) -> impl Iterator<Item = &str> {
        self.0.split('`').skip(1).step_by(2).filter_map(|setting| setting.split('=').next())
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.replace(OWN_BACKTICK, "`"))
    }
}

/// A path as text. Bytes that are not UTF-8 become `\xNN`, so that two names stay apart.
pub(crate) fn path_text(path: &Path) -> String {
    let mut text = String::new();
    for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
        text.push_str(chunk.valid());
        chunk.invalid().iter().for_each(|byte| write!(text, "\\x{byte:02X}").unwrap_or_default());
    }
    text
}

/// Escapes what a terminal would obey instead of show.
pub(crate) fn printable(text: &str) -> String {
    let obeyed = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if obeyed(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Text from a user or a file, made fit to stand in a message.
pub(crate) fn literal(text: &str) -> String {
    printable(text).replace('`', OWN_BACKTICK)
}

pub(crate) fn quoted(path: &Path) -> String {
    format!("'{}'", literal(&path_text(path)))
}

/// Lengths as people write a shape: `2x3x4`.
pub(crate) fn shape_text<T: ToString>(lengths: &[T]) -> String {
    lengths.iter().map(T::to_string).collect::<Vec<_>>().join("x")
}

/// A number to six significant digits, without trailing zeros.
pub(crate) fn short(number: f64) -> String {
    let rounded: f64 = format!("{number:.5e}").parse().unwrap_or(number);
    if rounded == 0.0 || (1e-4..1e9).contains(&rounded.abs()) {
        (rounded + 0.0).to_string()
    } else {
        format!("{rounded:e}")
    }
}

/// For example `32.00 GiB`.
pub(crate) fn size_text(bytes: usize) -> String {
    let power = (bytes.max(1).ilog2() / 10) as usize;
    match ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power] {
        "B" => format!("{bytes} B"),
        unit => format!("{:.2} {unit}", bytes as f64 / 1024f64.powi(power as i32)),
    }
}

/// For example `a, b or c`.
pub(crate) fn one_of(words: &[&str]) -> String {
    match words {
        [others @ .., last] if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        _ => words.concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_name_is_never_taken_for_a_setting() {
        let name = quoted(Path::new("`force`\u{1}.png"));
        let message = Message(format!("{name} needs `max_width=8` or `force`"));
        let flag = |name: &str, value: Option<&str>| format!("<{name}:{}>", value.unwrap_or("-"));
        assert_eq!(message.spell(flag), r"'`force`\u{1}.png' needs <max_width:8> or <force:->");
        assert_eq!(message.settings().collect::<Vec<_>>(), ["max_width", "force"]);
    }
}
