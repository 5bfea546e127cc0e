//! Headers that are lines of text.

use std::io::{BufRead, BufReader, Read};
use std::str::FromStr;

use anyhow::Result;

use crate::format::Input;
use crate::format::input::read_error;
use crate::memory;
use crate::problem::damaged;

/// A segmentation of a thousand structures takes a tenth of this.
const LONGEST_HEADER: usize = 4 << 20;
/// What a header can grow to in memory, for each of its bytes, if all of its lines are short.
const GROWTH: usize = 32;

pub(in crate::format) struct Lines {
    reader: BufReader<Input>,
    /// Where the next line starts.
    pub position: usize,
}

impl Lines {
    pub(in crate::format) fn new(input: &Input) -> Self {
        Self { reader: input.buffered(), position: 0 }
    }

    /// The next line, without its line break. Text that is not UTF-8 is taken for Latin-1.
    pub(in crate::format) fn read(&mut self) -> Result<Option<String>> {
        /// Up to here, a header takes no more memory than the reader's own buffer.
        const SMALL_HEADER: usize = 64 << 10;
        let (mut bytes, start) = (Vec::new(), self.position);
        let mut rest = self.reader.by_ref().take((LONGEST_HEADER - start) as u64);
        self.position += rest.read_until(b'\n', &mut bytes).map_err(read_error)?;
        if self.position == LONGEST_HEADER {
            return Err(damaged("its header does not end"));
        } else if (start..self.position).contains(&SMALL_HEADER) {
            memory::probe(GROWTH * LONGEST_HEADER.min(self.reader.get_ref().len))?;
        }
        let line = String::from_utf8(bytes)
            .unwrap_or_else(|error| error.as_bytes().iter().copied().map(char::from).collect());
        Ok((!line.is_empty()).then(|| line.trim_end_matches(['\r', '\n']).to_owned()))
    }
}

/// The value of the field called `name`.
pub(in crate::format) fn number<T: FromStr>(name: &str, text: &str) -> Result<T> {
    text.trim().parse().map_err(|_| invalid(name, text))
}

/// As `number`, for a list of `count` that blanks or commas separate.
pub(in crate::format) fn numbers<T: FromStr>(name: &str, text: &str, count: usize) -> Result<Vec<T>> {
    let words = text.split([' ', '\t', ',']).filter(|word| !word.is_empty());
    let found: Option<Vec<T>> = words.take(count + 1).map(|word| word.parse().ok()).collect();
    found.filter(|found| found.len() == count).ok_or_else(|| invalid(name, text))
}

pub(in crate::format) fn invalid(name: &str, text: &str) -> anyhow::Error {
    const MOST_SHOWN: usize = 80;
    damaged(format!("its header's {name} cannot be '{}'", text.chars().take(MOST_SHOWN).collect::<String>()))
}

pub(in crate::format) fn lacking(name: &str) -> anyhow::Error {
    damaged(format!("its header has no {name}"))
}

/// Each number in the fewest digits that give it back exactly.
pub(in crate::format) fn joined(numbers: impl IntoIterator<Item = f64>, separator: &str) -> String {
    let text = |number: f64| match number.abs() {
        0.0 => "0".to_owned(),
        1e-6..1e15 => number.to_string(),
        _ => format!("{number:e}"),
    };
    numbers.into_iter().map(text).collect::<Vec<_>>().join(separator)
}

/// Whether a key is one that ITK copies from NIfTI or DICOM, and that holds on one grid only.
pub(in crate::format) fn describes_grid(key: &str) -> bool {
    const STARTS: &str = "ITK_original_ dim[ dim_info pixdim[ srow_ qoffset_ quatern_ qto_xyz qfac slice_ \
        0018|0050 0018|0088 0020|0032 0020|0037 0020|1041 0028|0010 0028|0011 0028|0030";
    STARTS.split(' ').any(|start| key.starts_with(start))
}
