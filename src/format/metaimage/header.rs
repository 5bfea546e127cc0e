//! The lines of a header, each `Key = value`. `ElementDataFile` is the last.

use anyhow::Result;

use crate::format::Input;
use crate::format::voxels::text::{Lines, invalid, lacking, numbers};
use crate::image::Unit;
use crate::problem::{damaged, refuse};
use crate::sample::DType;
use crate::text::literal;

// Keys that mean the same. The first that a header has is the one that counts.
pub(super) const ORIGIN: &[&str] = &["Origin", "Offset", "Position"];
pub(super) const DIRECTIONS: &[&str] = &["TransformMatrix", "Rotation", "Orientation"];
pub(super) const SPACING: &[&str] = &["ElementSpacing", "ElementSize"];
pub(super) const BIG_ENDIAN: &[&str] = &["BinaryDataByteOrderMSB", "ElementByteOrderMSB"];

/// The first of each type is written. A long has four bytes on every system.
const TYPES: [(DType, &str); 12] = [
    (DType::U8, "MET_UCHAR"),
    (DType::I8, "MET_CHAR"),
    (DType::U16, "MET_USHORT"),
    (DType::I16, "MET_SHORT"),
    (DType::U32, "MET_UINT"),
    (DType::I32, "MET_INT"),
    (DType::U32, "MET_ULONG"),
    (DType::I32, "MET_LONG"),
    (DType::U64, "MET_ULONG_LONG"),
    (DType::I64, "MET_LONG_LONG"),
    (DType::F32, "MET_FLOAT"),
    (DType::F64, "MET_DOUBLE"),
];

/// Booleans are written as bytes.
pub(super) fn type_name(dtype: DType) -> &'static str {
    TYPES.iter().find(|known| known.0 == dtype).unwrap_or(&TYPES[0]).1
}

pub(super) struct Header {
    pub pairs: Vec<(String, String)>,
}

impl Header {
    /// The header, and where it ends.
    pub(super) fn read(input: &Input) -> Result<(Self, usize)> {
        let (mut lines, mut pairs) = (Lines::new(input), Vec::new());
        while let Some(line) = lines.read()? {
            // A line without a key is blank, or goes on with the text of the line before.
            let Some((key, value)) = line.split_once('=').or(line.split_once(':')) else { continue };
            let (key, value) = (key.trim(), value.trim());
            if key == "ObjectType" && !value.eq_ignore_ascii_case("Image") {
                refuse!("it is a MetaIO object of the type '{}', not an image", literal(value); "draw it into an image first");
            }
            pairs.push((key.to_owned(), value.to_owned()));
            if key == "ElementDataFile" {
                return Ok((Self { pairs }, lines.position));
            }
        }
        Err(damaged("its header ends before ElementDataFile"))
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.pairs.iter().rfind(|pair| pair.0 == key).map(|pair| pair.1.as_str())
    }

    pub(super) fn required(&self, key: &str) -> Result<&str> {
        self.text(key).ok_or_else(|| lacking(key))
    }

    pub(super) fn flag(&self, keys: &[&str]) -> Option<bool> {
        keys.iter().find_map(|key| self.text(key)).map(|text| text.starts_with(['T', 't', '1']))
    }

    /// ITK reads as many numbers as it needs, and some writers give three for a slice.
    pub(super) fn numbers(&self, keys: &[&str], count: usize) -> Result<Option<Vec<f64>>> {
        let Some((key, text)) = keys.iter().find_map(|key| Some((key, self.text(key)?))) else {
            return Ok(None);
        };
        numbers(key, &text.split_whitespace().take(count).collect::<Vec<_>>().join(" "), count).map(Some)
    }

    /// None if the voxels follow the header.
    pub(super) fn data_file(&self) -> Option<&str> {
        self.text("ElementDataFile").filter(|name| !name.eq_ignore_ascii_case("LOCAL"))
    }

    pub(super) fn dtype(&self) -> Result<DType> {
        let name = self.required("ElementType")?;
        match TYPES.iter().find(|known| known.1 == name.trim_end_matches("_ARRAY")) {
            Some(known) => Ok(known.0),
            None if name.starts_with("MET_") => {
                refuse!("upsamp does not read MetaImage's type {}", literal(name); "save it with a numeric type first")
            }
            None => Err(invalid("ElementType", name)),
        }
    }

    pub(super) fn unit(&self) -> Unit {
        let stated = self.text("DistanceUnits").map(Unit::named);
        stated.filter(|unit| unit.metres().is_some()).unwrap_or_else(Unit::millimetre)
    }
}
