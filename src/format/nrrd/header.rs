//! The lines of a header: fields (`name: value`), key/value pairs (`key:=value`) and comments.

use std::collections::HashMap;

use anyhow::Result;

use crate::format::Input;
use crate::format::voxels::payload::{Coding, Skip};
use crate::format::voxels::position::LPS;
use crate::format::voxels::text::{Lines, invalid, lacking, number, numbers};
use crate::image::Unit;
use crate::problem::{damaged, refuse};
use crate::sample::DType;

/// Teem's `NRRD_DIM_MAX`.
const MOST_AXES: usize = 16;

/// The fields of the whole array.
const FIELDS: &str = "type,dimension,encoding,endian,content,min,max,old min,old max,sample units,number,\
    block size,line skip,byte skip,data file,space,space dimension,space units,space origin,measurement frame";

/// The fields with an entry for each axis, and the entry that says nothing.
pub(super) const AXIS_FIELDS: [(&str, &str); 10] = [
    ("sizes", ""),
    ("space directions", "none"),
    ("kinds", "???"),
    ("spacings", "nan"),
    ("thicknesses", "nan"),
    ("axis mins", "nan"),
    ("axis maxs", "nan"),
    ("centerings", "???"),
    ("labels", "\"\""),
    ("units", "\"\""),
];

/// Each type's spellings. The first is written.
const TYPES: [(DType, &[&str]); 10] = [
    (DType::U8, &["unsigned char", "uchar", "uint8", "uint8_t"]),
    (DType::I8, &["signed char", "int8", "int8_t"]),
    (DType::U16, &["unsigned short", "ushort", "unsigned short int", "uint16", "uint16_t"]),
    (DType::I16, &["short", "short int", "signed short", "signed short int", "int16", "int16_t"]),
    (DType::U32, &["unsigned int", "uint", "uint32", "uint32_t"]),
    (DType::I32, &["int", "signed int", "int32", "int32_t"]),
    (DType::U64, &["uint64", "ulonglong", "unsigned long long", "unsigned long long int", "uint64_t"]),
    (
        DType::I64,
        &[
            "int64",
            "longlong",
            "long long",
            "long long int",
            "signed long long",
            "signed long long int",
            "int64_t",
        ],
    ),
    (DType::F32, &["float"]),
    (DType::F64, &["double"]),
];

/// Booleans are written as bytes.
pub(super) fn type_name(dtype: DType) -> &'static str {
    TYPES.iter().find(|known| known.0 == dtype).unwrap_or(&TYPES[0]).1[0]
}

/// One axis's entries in `AXIS_FIELDS`, as they are spelled, where they say something.
pub(super) type Entries = HashMap<&'static str, String>;

/// Texts keep their escapes, so they can be written again as they are.
#[derive(Default)]
pub(super) struct Header {
    fields: HashMap<&'static str, String>,
    pub pairs: Vec<(String, String)>,
    pub comments: Vec<String>,
}

impl Header {
    /// The header, and where it ends.
    pub(super) fn read(input: &Input) -> Result<(Self, usize)> {
        let (mut lines, mut header) = (Lines::new(input), Self::default());
        let magic = lines.read()?.unwrap_or_default();
        if !matches!(magic.trim_end().strip_prefix("NRRD00"), Some("01" | "02" | "03" | "04" | "05" | ".01"))
        {
            return Err(invalid("version", &magic));
        }
        // The rest of a header with a list of data files is that list.
        while header.field("data file").is_none_or(|name| name.split(' ').next() != Some("LIST")) {
            match lines.read()? {
                Some(line) if !line.trim().is_empty() => header.add(&line)?,
                None if header.field("data file").is_none() => {
                    return Err(damaged("it ends within its header"));
                }
                _ => break,
            }
        }
        Ok((header, lines.position))
    }

    fn add(&mut self, line: &str) -> Result<()> {
        if line.starts_with('#') {
            self.comments.extend(Some(line.trim_end().to_owned()).filter(|comment| comment != "#"));
            return Ok(());
        }
        let field = line.split_once(':').filter(|(_, value)| !value.starts_with('='));
        if let Some((name, value)) = field.and_then(|(name, value)| Some((field_name(name)?, value))) {
            return match self.fields.insert(name, value.trim().to_owned()) {
                Some(_) => Err(damaged(format!("its header has {name} twice"))),
                None => Ok(()),
            };
        }
        // A field that the format does not have is kept as a pair.
        let (key, value) =
            line.split_once(":=").or(line.split_once(": ")).ok_or_else(|| invalid("line", line))?;
        // pynrrd would obey a pair with the name of a field, in an output that it is not true of.
        if field_name(key).is_none() {
            self.pairs.push((key.to_owned(), value.to_owned()));
        }
        Ok(())
    }

    pub(super) fn field(&self, name: &str) -> Option<&str> {
        self.fields.get(name).map(String::as_str)
    }

    /// A field that must be there, in lower case.
    fn keyword(&self, name: &str) -> Result<String> {
        self.field(name).map(str::to_lowercase).ok_or_else(|| lacking(name))
    }

    pub(super) fn pair(&self, key: &str) -> Option<&str> {
        self.pairs.iter().find(|pair| pair.0 == key).map(|pair| pair.1.trim())
    }

    pub(super) fn dtype(&self) -> Result<DType> {
        let name = self.keyword("type")?;
        if name == "block" {
            refuse!("its type is block, whose samples are not numbers"; "save it with a numeric type");
        }
        let found = TYPES.iter().find(|known| known.1.contains(&name.as_str()));
        found.map(|known| known.0).ok_or_else(|| invalid("type", &name))
    }

    pub(super) fn coding(&self) -> Result<Coding> {
        Ok(match self.keyword("encoding")?.as_str() {
            "raw" => Coding::Raw,
            "gzip" | "gz" => Coding::Gzip,
            "bzip2" | "bz2" => Coding::Bzip2,
            "ascii" | "text" | "txt" => Coding::Text,
            "hex" => Coding::Hex,
            name @ ("zrl" | "zstd") => {
                refuse!("upsamp does not read NRRD's {name} encoding"; "save it as raw or gzip first")
            }
            other => return Err(invalid("encoding", other)),
        })
    }

    pub(super) fn is_big_endian(&self) -> Result<bool> {
        if self.dtype()?.size() == 1 || self.coding()? == Coding::Text {
            return Ok(false);
        }
        match self.keyword("endian")?.as_str() {
            "little" => Ok(false),
            "big" => Ok(true),
            other => Err(invalid("endian", other)),
        }
    }

    pub(super) fn line_skip(&self) -> Result<usize> {
        number("line skip", self.field("line skip").unwrap_or("0"))
    }

    pub(super) fn byte_skip(&self) -> Result<Skip> {
        match self.field("byte skip").unwrap_or("0") {
            "-1" => Ok(Skip::AllOthers),
            count => number("byte skip", count).map(Skip::Bytes),
        }
    }

    /// Fastest first.
    pub(super) fn axes(&self) -> Result<Vec<Entries>> {
        let dimension = self.keyword("dimension")?;
        let rank = dimension.parse().ok().filter(|rank| (1..=MOST_AXES).contains(rank));
        let mut axes = vec![Entries::new(); rank.ok_or_else(|| invalid("dimension", &dimension))?];
        for (name, unknown) in AXIS_FIELDS {
            let Some(text) = self.field(name) else { continue };
            let found = entries(text);
            if found.len() != axes.len() {
                return Err(invalid(name, text));
            }
            let is_known = |entry: &str| {
                ![unknown, "none", "(nan,nan,nan)"].iter().any(|nothing| entry.eq_ignore_ascii_case(nothing))
            };
            for (axis, entry) in axes.iter_mut().zip(found).filter(|(_, entry)| is_known(entry)) {
                axis.insert(name, entry.to_owned());
            }
        }
        Ok(axes)
    }

    /// The number of coordinates, where there is a space.
    pub(super) fn space_dimension(&self) -> Result<Option<usize>> {
        match (self.field("space"), self.field("space dimension")) {
            (Some(name), _) => Ok(Some(if named_space(name)?.1 { 4 } else { 3 })),
            (None, Some(count)) => match number("space dimension", count)? {
                count @ 1..=MOST_AXES => Ok(Some(count)),
                _ => Err(invalid("space dimension", count)),
            },
            (None, None) => Ok(None),
        }
    }

    /// The signs that take its coordinates to RAS. As in ITK, a space without anatomical names is LPS.
    pub(super) fn signs(&self) -> Result<[f64; 3]> {
        self.field("space").map_or(Ok(LPS), |name| named_space(name).map(|space| space.0))
    }

    /// The unit of each coordinate, without its quotes.
    pub(super) fn space_units(&self) -> Vec<&str> {
        entries(self.field("space units").unwrap_or_default()).into_iter().map(unquoted).collect()
    }

    /// The unit of its first coordinate.
    pub(super) fn unit(&self) -> Unit {
        unit_or_millimetre(self.space_units().first().copied())
    }
}

pub(super) fn unit_or_millimetre(name: Option<&str>) -> Unit {
    name.filter(|name| !name.is_empty() && *name != "???").map_or_else(Unit::millimetre, Unit::named)
}

/// The field that `name` stands for. Letter case and blanks do not count.
fn field_name(name: &str) -> Option<&'static str> {
    let letters = |name: &str| name.replace(' ', "").to_lowercase();
    let name = letters(name).replace("centers", "centerings");
    FIELDS.split(',').chain(AXIS_FIELDS.map(|field| field.0)).find(|known| letters(known) == name)
}

/// The signs that take a space to RAS, and whether time is its fourth coordinate.
fn named_space(name: &str) -> Result<([f64; 3], bool)> {
    let letters = name.replace([' ', '-', '_'], "").to_lowercase();
    let (space, has_time) = match letters.as_str() {
        "rast" | "last" | "lpst" => (&letters[..3], true),
        _ => letters.strip_suffix("time").map_or((letters.as_str(), false), |space| (space, true)),
    };
    let signs = match space {
        "ras" | "rightanteriorsuperior" => [1.0; 3],
        "las" | "leftanteriorsuperior" => [-1.0, 1.0, 1.0],
        "lps" | "leftposteriorsuperior" | "scannerxyz" | "3drighthanded" | "3dlefthanded" => LPS,
        _ => {
            refuse!("upsamp does not read the NRRD space '{}'", crate::text::literal(name); "save it in left-posterior-superior space first")
        }
    };
    Ok((signs, has_time))
}

/// Splits at the blanks that are not within quotes or brackets.
fn entries(text: &str) -> Vec<&str> {
    let (mut found, mut rest) = (Vec::new(), text.trim());
    while !rest.is_empty() && found.len() <= MOST_AXES {
        let closes_quote = |&at: &usize| rest.as_bytes()[at] == b'"' && rest.as_bytes()[at - 1] != b'\\';
        let end = match rest.as_bytes()[0] {
            b'"' => (1..rest.len()).find(closes_quote).map(|at| at + 1),
            b'(' => rest.find(')').map(|at| at + 1),
            _ => rest.find([' ', '\t']),
        };
        let (entry, others) = rest.split_at(end.unwrap_or(rest.len()));
        found.push(entry);
        rest = others.trim_start();
    }
    found
}

pub(super) fn unquoted(entry: &str) -> &str {
    entry.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(entry)
}

/// A vector such as `(1,0,0)`, in the field called `name`.
pub(super) fn vector(name: &str, text: &str, count: usize) -> Result<Vec<f64>> {
    numbers(name, text.trim_start_matches('(').trim_end_matches(')'), count)
}
