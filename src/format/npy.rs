//! NumPy's `.npy`, versions 1 to 3. Fortran order is read as C order, which is what is written.

use anyhow::Result;

use super::codec::{About, Codec};
use super::{Capabilities, Data, Decoding, Encoding, Input, Pump, Sink, Source};
use crate::image::{Info, Reorder};
use crate::problem::{damaged, refuse};
use crate::sample::DType;
use crate::text::{literal, shape_text};

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit.
const MOST_AXES: usize = 64;

const CODES: [(&str, DType); 12] = [
    ("b1", DType::Bool),
    ("u1", DType::U8),
    ("i1", DType::I8),
    ("u2", DType::U16),
    ("i2", DType::I16),
    ("u4", DType::U32),
    ("i4", DType::I32),
    ("u8", DType::U64),
    ("i8", DType::I64),
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
];

pub(super) struct Npy;

impl Codec for Npy {
    fn about(&self) -> &About {
        &About {
            name: "NumPy",
            keywords: &["npy"],
            endings: &[".npy"],
            holds: Capabilities { settings: &["layout"], ..Capabilities::TENSOR },
        }
    }

    fn sniff(&self, _: &Input, start: &[u8]) -> bool {
        start.starts_with(MAGIC)
    }

    fn open(&self, input: &Input, _: Decoding) -> Result<Source> {
        let Header { dtype, big_endian, shape, fortran_order, len } = Header::read(input)?;
        let info = Info::tensor(dtype, &shape);
        let mut data = Data::in_file(input, len, info.bytes(), if big_endian { dtype.size() } else { 1 })?;
        if dtype == DType::Bool {
            // NumPy takes any byte but 0 for true, and a view of other bytes has many.
            data = data.changed(|bytes| bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0)));
        }
        if fortran_order {
            let (order, stored) = shape.iter().copied().enumerate().rev().unzip();
            data = data.reordered(&Reorder::permutation(stored, order), dtype);
        }
        Ok(Source { held_whole: fortran_order, compressed: false, ..Source::new(&Self, info, data) })
    }

    fn write(&self, info: &Info, _: Encoding, sinks: &mut [Sink], pump: &mut dyn Pump) -> Result<()> {
        sinks[0].write_all(&npy_header(info))?;
        pump.copy_to(sinks[0])
    }
}

struct Header {
    dtype: DType,
    big_endian: bool,
    shape: Vec<usize>,
    fortran_order: bool,
    /// Its size in the file.
    len: usize,
}

impl Header {
    fn read(input: &Input) -> Result<Self> {
        let start = input.bytes(0, 12)?;
        let (text_start, text_len) = match start[6] {
            1 => (10, DType::U16.value(&start[8..]) as usize),
            2 | 3 => (12, DType::U32.value(&start[8..]) as usize),
            version => {
                refuse!("it is .npy version {version}, and upsamp reads 1 to 3"; "save it again with numpy.save")
            }
        };
        let text = input.bytes(text_start, text_len)?;
        let text =
            String::from_utf8_lossy(&text).replace(|c: char| c.is_whitespace() || "'\"".contains(c), "");
        let field = |key: &str| {
            let found = text.split_once(&format!("{key}:"));
            found.map(|(_, rest)| rest).ok_or_else(|| damaged(format!("its header has no {key}")))
        };
        let (dtype, big_endian) = parse_type(field("descr")?)?;
        let shape = parse_shape(field("shape")?).ok_or_else(|| damaged("its header has no valid shape"))?;
        check_shape(dtype, &shape)?;
        let fortran_order = match field("fortran_order")? {
            order if order.starts_with("True") => true,
            order if order.starts_with("False") => false,
            _ => return Err(damaged("its fortran_order is neither True nor False")),
        };
        Ok(Self { dtype, big_endian, shape, fortran_order, len: text_start + text_len })
    }
}

fn check_shape(dtype: DType, shape: &[usize]) -> Result<()> {
    if shape.iter().skip(1).any(|&length| length == 0) {
        refuse!("its shape {} has an empty axis", shape_text(shape); "only the batch axis, the first, may be empty");
    }
    // An empty batch has no bytes to vouch for its other lengths.
    let filled: Vec<usize> = shape.iter().map(|&length| length.max(1)).collect();
    if Info::tensor(dtype, &filled).bytes() > isize::MAX as usize {
        return Err(damaged(format!("its shape {} is impossibly large", shape_text(shape))));
    }
    Ok(())
}

fn parse_type(text: &str) -> Result<(DType, bool)> {
    let descr = text.split([',', '}']).next().unwrap_or_default();
    let code = descr.trim_start_matches(['<', '>', '|', '=']);
    let Some(&(_, dtype)) = CODES.iter().find(|(known, _)| *known == code) else {
        let what = match code.chars().next() {
            Some('[') => "a structured array".to_owned(),
            Some('O') => "an object array".to_owned(),
            Some('c') => "a complex array".to_owned(),
            _ => format!("an array of type '{:.20}'", literal(descr)),
        };
        refuse!("it holds {what}"; "save plain numbers, for example with numpy.save(path, x.astype('float32'))");
    };
    Ok((dtype, descr.starts_with('>')))
}

fn parse_shape(text: &str) -> Option<Vec<usize>> {
    let lengths = text.strip_prefix('(')?.split_once(')')?.0.split_terminator(',');
    // Python 2 wrote an L after each number.
    let shape: Vec<usize> =
        lengths.map(|length| length.trim_end_matches('L').parse().ok()).collect::<Option<_>>()?;
    (shape.len() <= MOST_AXES).then_some(shape)
}

/// Version 1, padded so that the samples start at a multiple of 64 bytes, as NumPy does.
pub(crate) fn npy_header(info: &Info) -> Vec<u8> {
    const BEFORE_TEXT: usize = MAGIC.len() + 4;
    let code = CODES.iter().find(|(_, dtype)| *dtype == info.dtype).map_or("", |(code, _)| code);
    let order = if info.dtype.size() == 1 { '|' } else { '<' };
    let shape: String = info.shape().iter().map(|length| format!("{length}, ")).collect();
    let text =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({}), }}", shape.trim_end());
    let len = (BEFORE_TEXT + text.len() + 1).next_multiple_of(64) - BEFORE_TEXT;
    let text = format!("{text:0$}\n", len - 1);
    [MAGIC, &[1, 0], &(len as u16).to_le_bytes(), text.as_bytes()].concat()
}
