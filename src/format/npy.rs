//! NumPy's `.npy`, versions 1 to 3. Fortran order is read as C order, which is what is written.

use anyhow::Result;

use super::{Data, Format, Header, Input, Pump, Sink, Source};
use crate::problem::{damaged, refuse, shape_text};
use crate::sample::DType;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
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

pub(super) fn open(input: &Input) -> Result<Source> {
    let start = input.bytes(0, 12)?;
    let (text_start, text_len) = match start[6] {
        1 => (10, u16::from_le_bytes([start[8], start[9]]).into()),
        2 | 3 => (12, u32::from_le_bytes([start[8], start[9], start[10], start[11]]) as usize),
        version => {
            refuse!("it is .npy version {version}, and upsamp reads 1 to 3"; "save it again with numpy.save")
        }
    };
    let text = input.bytes(text_start, text_len)?;
    let text: String = String::from_utf8_lossy(&text)
        .chars()
        .filter(|c| !c.is_whitespace() && !"'\"".contains(*c))
        .collect();
    let field = |key: &str| {
        text.split_once(&format!("{key}:"))
            .map(|(_, rest)| rest)
            .ok_or_else(|| damaged(format!("its header has no {key}")))
    };

    let (dtype, big_endian) = parse_type(field("descr")?)?;
    let shape = parse_shape(field("shape")?).ok_or_else(|| damaged("its header has no valid shape"))?;
    if shape.iter().skip(1).any(|&length| length == 0) {
        refuse!("its shape {} has an empty axis", shape_text(&shape); "only the batch axis, the first, may be empty");
    }
    let header = Header::tensor(dtype, shape.clone());
    // An empty batch has no bytes to vouch for its other lengths.
    if Header::tensor(dtype, shape.iter().map(|&length| length.max(1)).collect()).bytes()
        > isize::MAX as usize
    {
        return Err(damaged(format!("its shape {} is impossibly large", shape_text(&shape))));
    }
    let mut data = Data::in_file(
        input,
        text_start + text_len,
        header.bytes(),
        if big_endian { dtype.size() } else { 1 },
    )?;
    let fortran = match field("fortran_order")? {
        order if order.starts_with("True") => true,
        order if order.starts_with("False") => false,
        _ => return Err(damaged("its fortran_order is neither True nor False")),
    };
    if fortran {
        let (order, stored): (Vec<_>, Vec<_>) = shape.iter().copied().enumerate().rev().unzip();
        data = data.reordered(&stored, &order, &[], dtype.size());
    }
    Ok(Source { header, data, format: Format::Npy, held_whole: fortran })
}

fn parse_type(text: &str) -> Result<(DType, bool)> {
    let descr = text.split([',', '}']).next().unwrap_or_default();
    let code = descr.trim_start_matches(['<', '>', '|', '=']);
    let Some(&(_, dtype)) = CODES.iter().find(|(known, _)| *known == code) else {
        let what = match code.chars().next() {
            Some('[') => "a structured array".to_owned(),
            Some('O') => "an object array".to_owned(),
            Some('c') => "a complex array".to_owned(),
            _ => format!("an array of type '{descr:.20}'"),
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

pub(super) fn write(header: &Header, sink: Sink, pump: &mut dyn Pump) -> Result<()> {
    let code = CODES.iter().find(|(_, dtype)| *dtype == header.dtype).map_or("", |(code, _)| code);
    let order = if header.dtype.size() == 1 { '|' } else { '<' };
    let shape: String = header.shape().iter().map(|length| format!("{length}, ")).collect();
    let text =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({}), }}", shape.trim_end());
    let len = (text.len() + 11).next_multiple_of(64) - 10;
    let text = format!("{text:0$}\n", len - 1);
    sink.write_all(&[MAGIC, &[1, 0], &(len as u16).to_le_bytes(), text.as_bytes()].concat())?;
    pump.copy_to(sink)
}
