//! The files that go with a scan: BIDS' `.json`, and FSL's `.bval` and `.bvec`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use crate::cancel::Canceller;
use crate::format::Format;
use crate::format::output::Output;
use crate::image::{Affine, Info, Kind};
use crate::problem::{problem, refuse};
use crate::text::quoted;

const EXTENSIONS: [&str; 3] = ["json", "bval", "bvec"];
/// A step this close to an axis, or a turn this small, is one of a header's roundings.
const ROUNDING: f64 = 1e-5;
/// BIDS' keys that name an axis, as `j` or `j-`.
const DIRECTION_KEYS: [&str; 4] =
    ["PhaseEncodingDirection", "PhaseEncodingAxis", "FrequencyEncodingDirection", SLICE_DIRECTION];
const SLICE_DIRECTION: &str = "SliceEncodingDirection";
const SLICE_TIMING: &str = "SliceTiming";

/// Where the sidecars of a file would be, if it is named as a volume.
fn places(path: &Path) -> impl Iterator<Item = PathBuf> {
    let stem =
        Format::of(path).filter(|format| format.holds().kind == Kind::Volume).map(|_| Format::stem(path));
    EXTENSIONS.into_iter().filter_map(move |extension| Some(stem.as_ref()?.with_added_extension(extension)))
}

/// The sidecars that a file has.
pub(super) fn beside(path: &Path) -> impl Iterator<Item = PathBuf> {
    places(path).filter(|sidecar| sidecar.is_file())
}

/// Whether a file is the sidecar of a scan beside it.
pub(super) fn has_scan(path: &Path) -> bool {
    let mut volumes = Format::all().filter(|format| format.holds().kind == Kind::Volume);
    path.extension().is_some_and(|own| EXTENSIONS.iter().any(|extension| own == *extension))
        && volumes.any(|format| path.with_extension(&format.ending()[1..]).is_file())
}

pub(super) struct Sidecar {
    pub from: PathBuf,
    pub to: PathBuf,
}

/// Those of `input` that go with `output`.
pub(super) fn carried(input: &Path, output: &Path) -> Vec<Sidecar> {
    places(input)
        .zip(places(output))
        .filter(|(from, _)| from.is_file())
        .map(|(from, to)| Sidecar { from, to })
        .collect()
}

impl Sidecar {
    /// Its content once the scan `before` has become `after`. It is None where that stays as it is.
    pub(super) fn rewritten(&self, before: &Info, after: &Info) -> Result<Option<Vec<u8>>> {
        let (Some(old), Some(new)) = (&before.space, &after.space) else { return Ok(None) };
        let read = || {
            std::fs::read(&self.from)
                .map(|bytes| String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
        };
        let rewrite = || match self.from.extension().and_then(|extension| extension.to_str()) {
            Some("bvec") => turned_bvec(&read()?, old.affine(), new.affine()),
            Some("json") => {
                let map = old.affine().solve(&new.affine()).unwrap_or(Affine::IDENTITY);
                updated_json(&read()?, &Change { map, lengths: [before, after].map(Info::volume_lengths) })
            }
            _ => Ok(None),
        };
        Ok(rewrite()
            .with_context(|| format!("cannot carry {} along", quoted(&self.from)))?
            .map(String::into_bytes))
    }

    pub(super) fn write(&self, rewritten: Option<Vec<u8>>, canceller: &Canceller) -> Result<Output> {
        let read =
            || std::fs::read(&self.from).with_context(|| format!("cannot read {}", quoted(&self.from)));
        let mut output = Output::create(&self.to, canceller)?;
        output.write_all(&rewritten.map_or_else(read, Ok)?)?;
        Ok(output)
    }
}

/// How a scan's grid has changed.
struct Change {
    /// From the new voxels to the old.
    map: Affine,
    /// Along i, j and k, before and after.
    lengths: [[usize; 3]; 2],
}

impl Change {
    /// The new axis that runs along the `old` one, and whether against it. None on a rotated grid.
    fn follow(&self, old: usize) -> Option<(usize, bool)> {
        let runs_along = |&new: &usize| self.map.0[old][new].abs() > (1.0 - ROUNDING) * self.map.step(new);
        (0..3).find(runs_along).map(|new| (new, self.map.0[old][new] < 0.0))
    }

    /// Whether the slices along `axis` are the same ones, in the same order along the same axis.
    fn keeps_slices(&self, axis: usize) -> bool {
        let is_same =
            self.map.0[axis].iter().zip(Affine::IDENTITY.0[axis]).all(|(a, b)| (a - b).abs() < ROUNDING);
        is_same && self.lengths[0][axis] == self.lengths[1][axis]
    }
}

fn updated_json(text: &str, change: &Change) -> Result<Option<String>> {
    if !DIRECTION_KEYS.iter().chain([&SLICE_TIMING]).any(|key| text.contains(key)) {
        return Ok(None);
    }
    let old: Map<String, Value> = serde_json::from_str(text)
        .map_err(|error| problem!(Damaged: "it is not a JSON object ({error})"; "correct it, or move it away from the scan"))?;
    let direction = |key: &str| {
        let name = old.get(key)?.as_str()?;
        Some(("ijk".find(name.chars().next()?)?, name.ends_with('-')))
    };
    let mut new = old.clone();
    if !change.keeps_slices(direction(SLICE_DIRECTION).map_or(2, |(axis, _)| axis)) {
        new.shift_remove(SLICE_TIMING);
    }
    for (key, (axis, is_reversed)) in
        DIRECTION_KEYS.into_iter().filter_map(|key| Some((key, direction(key)?)))
    {
        let Some((axis, is_flipped)) = change.follow(axis) else {
            new.shift_remove(key);
            continue;
        };
        let sign = if is_reversed != is_flipped && key.ends_with("Direction") { "-" } else { "" };
        new[key] = format!("{}{sign}", &"ijk"[axis..=axis]).into();
    }
    Ok((new != old).then(|| format!("{:#}\n", Value::Object(new))))
}

/// From a `.bvec`'s coordinates to directions in space. They are along the voxel axes, with the
/// first reversed where the affine's determinant is positive.
fn bvec_frame(affine: Affine) -> Affine {
    let first = if affine.determinant() > 0.0 { -1.0 } else { 1.0 };
    let mut frame = affine
        * Affine::diagonal(
            [first / affine.step(0), affine.step(1).recip(), affine.step(2).recip()],
            [0.0; 3],
        );
    frame.0.iter_mut().for_each(|row| row[3] = 0.0);
    frame
}

/// It has three rows, or as some programs write it, three columns.
fn turned_bvec(text: &str, old: Affine, new: Affine) -> Result<Option<String>> {
    let is_turn = |turn: &Affine| {
        turn.0
            .as_flattened()
            .iter()
            .zip(Affine::IDENTITY.0.as_flattened())
            .any(|(a, b)| (a - b).abs() > ROUNDING)
    };
    let Some(turn) = bvec_frame(new).solve(&bvec_frame(old)).filter(is_turn) else { return Ok(None) };
    let lines = text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
    let numbers = |line: &str| {
        line.split(|c: char| c.is_whitespace() || c == ',')
            .filter(|word| !word.is_empty())
            .map(|word| word.parse().ok())
            .collect()
    };
    let rows: Vec<Vec<f64>> = lines.map(numbers).collect::<Option<_>>().unwrap_or_default();
    let width = rows.first().map_or(0, Vec::len);
    if rows.iter().any(|row| row.len() != width) || ![rows.len(), width].contains(&3) {
        refuse!(Damaged: "it is not three rows or three columns of numbers"; "correct it, or move it away from the scan");
    }
    let in_rows = rows.len() == 3;
    let turned = |row: usize, column: usize| {
        let (part, nth) = if in_rows { (row, column) } else { (column, row) };
        turned_direction(turn, [0, 1, 2].map(|axis| if in_rows { rows[axis][nth] } else { rows[nth][axis] }))
            [part]
    };
    let line = |row: usize| {
        (0..width).map(|column| turned(row, column).to_string()).collect::<Vec<_>>().join(" ") + "\n"
    };
    Ok(Some((0..rows.len()).map(line).collect()))
}

/// It keeps its length, which can encode a b-value, and is rounded to eight decimals.
fn turned_direction(turn: Affine, direction: [f64; 3]) -> [f64; 3] {
    let length = |vector: [f64; 3]| vector.iter().map(|part| part * part).sum::<f64>().sqrt();
    let turned = (turn * Affine::diagonal([1.0; 3], direction)).column(3);
    let factor = if length(turned) > 0.0 { length(direction) / length(turned) } else { 1.0 };
    turned.map(|part| (part * factor * 1e8).round() / 1e8 + 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LAS: Affine = Affine([[-2.0, 0.0, 0.0, 5.0], [0.0, 2.0, 0.0, 0.0], [0.0, 0.0, 3.0, 0.0]]);

    #[test]
    fn directions_turn_with_the_axes_but_for_fsls_flip_of_the_first() {
        let turned = |text, map| turned_bvec(text, LAS, LAS * map).unwrap();
        assert_eq!(turned("1 0\n0 0.6\n0 0.8\n", Affine::diagonal([-0.5, 0.5, 0.5], [1.0; 3])), None);
        assert_eq!(
            turned("1 0\n0 0.6\n0 0.8\n", Affine::diagonal([1.0, -1.0, 1.0], [0.0; 3])).unwrap(),
            "-1 0\n0 -0.6\n0 0.8\n"
        );
        assert_eq!(
            turned("0 0 0\n0 0.6 0.8\n", Affine::along([1, 2, 0], [1.0; 3], [0.0; 3])).unwrap(),
            "0 0 0\n0.6 0.8 0\n"
        );
    }

    #[test]
    fn slice_timing_goes_with_the_slices_and_directions_follow_their_axes() {
        let text = r#"{"SliceTiming": [0, 1], "PhaseEncodingDirection": "j-", "EchoTime": 0.03}"#;
        let updated = |steps| {
            updated_json(text, &Change { map: Affine::diagonal(steps, [0.0; 3]), lengths: [[4, 4, 2]; 2] })
                .unwrap()
        };
        assert_eq!(updated([0.5, 0.5, 1.0]), None);
        assert_eq!(
            updated([1.0, -1.0, 0.5]).unwrap(),
            "{\n  \"PhaseEncodingDirection\": \"j\",\n  \"EchoTime\": 0.03\n}\n"
        );
    }
}
