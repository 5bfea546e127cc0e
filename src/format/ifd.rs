//! TIFF's directories of tags, which EXIF uses too.

use std::cell::Cell;

use anyhow::Result;

use super::stream::swap_bytes;
use crate::problem::damaged;
use crate::sample::DType;

pub(super) mod tag {
    pub(crate) const INTEROPERABILITY_INDEX: u16 = 1;
    pub(crate) const SUBFILE_TYPE: u16 = 254;
    pub(crate) const WIDTH: u16 = 256;
    pub(crate) const HEIGHT: u16 = 257;
    pub(crate) const BITS: u16 = 258;
    pub(crate) const COMPRESSION: u16 = 259;
    pub(crate) const PHOTOMETRIC: u16 = 262;
    pub(crate) const FILL_ORDER: u16 = 266;
    pub(crate) const DOCUMENT_NAME: u16 = 269;
    pub(crate) const DESCRIPTION: u16 = 270;
    pub(crate) const MAKE: u16 = 271;
    pub(crate) const MODEL: u16 = 272;
    pub(crate) const STRIP_OFFSETS: u16 = 273;
    pub(crate) const ORIENTATION: u16 = 274;
    pub(crate) const SAMPLES: u16 = 277;
    pub(crate) const ROWS_PER_STRIP: u16 = 278;
    pub(crate) const STRIP_BYTES: u16 = 279;
    pub(crate) const X_RESOLUTION: u16 = 282;
    pub(crate) const Y_RESOLUTION: u16 = 283;
    pub(crate) const PLANAR: u16 = 284;
    pub(crate) const PAGE_NAME: u16 = 285;
    pub(crate) const T4_OPTIONS: u16 = 292;
    pub(crate) const RESOLUTION_UNIT: u16 = 296;
    pub(crate) const SOFTWARE: u16 = 305;
    pub(crate) const DATE_TIME: u16 = 306;
    pub(crate) const ARTIST: u16 = 315;
    pub(crate) const HOST_COMPUTER: u16 = 316;
    pub(crate) const PREDICTOR: u16 = 317;
    pub(crate) const COLOUR_MAP: u16 = 320;
    pub(crate) const TILE_WIDTH: u16 = 322;
    pub(crate) const TILE_HEIGHT: u16 = 323;
    pub(crate) const TILE_OFFSETS: u16 = 324;
    pub(crate) const TILE_BYTES: u16 = 325;
    pub(crate) const SUB_DIRECTORIES: u16 = 330;
    pub(crate) const EXTRA_SAMPLES: u16 = 338;
    pub(crate) const SAMPLE_FORMAT: u16 = 339;
    pub(crate) const JPEG_TABLES: u16 = 347;
    pub(crate) const THUMBNAIL: u16 = 513;
    pub(crate) const THUMBNAIL_BYTES: u16 = 514;
    pub(crate) const YCBCR_COEFFICIENTS: u16 = 529;
    pub(crate) const YCBCR_SUBSAMPLING: u16 = 530;
    pub(crate) const REFERENCE_BLACK_WHITE: u16 = 532;
    pub(crate) const XMP: u16 = 700;
    pub(crate) const DEPTH: u16 = 32997;
    pub(crate) const TILE_DEPTH: u16 = 32998;
    pub(crate) const COPYRIGHT: u16 = 33432;
    pub(crate) const PIXEL_SCALE: u16 = 33550;
    pub(crate) const TIE_POINTS: u16 = 33922;
    pub(crate) const TRANSFORMATION: u16 = 34264;
    pub(crate) const EXIF: u16 = 34665;
    pub(crate) const PROFILE: u16 = 34675;
    pub(crate) const GEO_KEYS: u16 = 34735;
    pub(crate) const GEO_DOUBLES: u16 = 34736;
    pub(crate) const GEO_TEXTS: u16 = 34737;
    pub(crate) const GPS: u16 = 34853;
    pub(crate) const MAKER_NOTE: u16 = 37500;
    pub(crate) const COLOUR_SPACE: u16 = 40961;
    pub(crate) const EXIF_WIDTH: u16 = 40962;
    pub(crate) const EXIF_HEIGHT: u16 = 40963;
    pub(crate) const INTEROPERABILITY: u16 = 40965;
    pub(crate) const GDAL_METADATA: u16 = 42112;
    pub(crate) const GDAL_NODATA: u16 = 42113;
    pub(crate) const IMAGEJ_BYTE_COUNTS: u16 = 50838;
    pub(crate) const IMAGEJ_METADATA: u16 = 50839;
    pub(crate) const RPC: u16 = 50844;
}

pub(super) const BYTE: u16 = 1;
pub(super) const ASCII: u16 = 2;
const SHORT: u16 = 3;
const LONG: u16 = 4;
const RATIONAL: u16 = 5;
pub(super) const UNDEFINED: u16 = 7;
const DOUBLE: u16 = 12;
const LONG8: u16 = 16;

/// A field type's numbers, and how many make one value.
fn numbers_of(kind: u16) -> Option<(DType, usize)> {
    Some(match kind {
        BYTE | ASCII | UNDEFINED => (DType::U8, 1),
        SHORT => (DType::U16, 1),
        LONG | 13 => (DType::U32, 1),
        RATIONAL => (DType::U32, 2),
        6 => (DType::I8, 1),
        8 => (DType::I16, 1),
        9 => (DType::I32, 1),
        10 => (DType::I32, 2),
        11 => (DType::F32, 1),
        DOUBLE => (DType::F64, 1),
        LONG8 | 18 => (DType::U64, 1),
        17 => (DType::I64, 1),
        _ => return None,
    })
}

#[derive(Clone, Default)]
pub(super) struct Entry {
    pub tag: u16,
    kind: u16,
    /// Little-endian.
    pub value: Vec<u8>,
    /// Where the value was read from.
    pub at: usize,
    /// The directory that an EXIF or GPS tag points to.
    pub children: Vec<Entry>,
}

impl Entry {
    pub(super) fn new(tag: u16, kind: u16, value: &[u8]) -> Self {
        Self { tag, kind, value: value.to_vec(), ..Self::default() }
    }

    pub(super) fn shorts(tag: u16, values: &[u16]) -> Self {
        Self::new(tag, SHORT, bytemuck::cast_slice(values))
    }

    /// In 32 bits where they all fit.
    pub(super) fn longs(tag: u16, values: &[usize]) -> Self {
        match values.iter().map(|&value| u32::try_from(value)).collect::<Result<Vec<_>, _>>() {
            Ok(short) => Self::new(tag, LONG, bytemuck::cast_slice(&short)),
            Err(_) => Self::new(tag, LONG8, bytemuck::cast_slice(values)),
        }
    }

    pub(super) fn rational(tag: u16, value: f64) -> Self {
        let denominator = 10f64.powf((4e9 / value).log10().floor().clamp(0.0, 9.0));
        Self::new(
            tag,
            RATIONAL,
            bytemuck::cast_slice(&[(value * denominator).round() as u32, denominator as u32]),
        )
    }

    pub(super) fn doubles(tag: u16, values: &[f64]) -> Self {
        Self::new(tag, DOUBLE, bytemuck::cast_slice(values))
    }

    /// Adds the zero byte that ends a text.
    pub(super) fn text(tag: u16, text: &str) -> Self {
        Self::new(tag, ASCII, &[text.as_bytes(), &[0]].concat())
    }

    pub(super) fn iter_numbers(&self) -> impl ExactSizeIterator<Item = f64> {
        let (dtype, parts) = numbers_of(self.kind).unwrap_or((DType::U8, 1));
        let number =
            move |bytes: &[u8]| dtype.value(bytes) / if parts == 2 { dtype.value(&bytes[4..]) } else { 1.0 };
        self.value.chunks_exact(dtype.size() * parts).map(number)
    }

    pub(super) fn numbers(&self) -> Vec<f64> {
        self.iter_numbers().collect()
    }

    pub(super) fn number(&self) -> Option<f64> {
        self.iter_numbers().next()
    }
}

pub(super) struct Directory {
    pub entries: Vec<Entry>,
    /// The tags that could not be read, mostly because their values lie past the end of the file.
    /// That is an error only where they are needed.
    pub lost: Vec<u16>,
    pub next: usize,
    pub next_at: usize,
}

impl Directory {
    pub(super) fn get(&self, tag: u16) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.tag == tag)
    }

    pub(super) fn number(&self, tag: u16) -> Option<f64> {
        self.get(tag)?.number()
    }

    /// Up to its first zero byte.
    pub(super) fn text(&self, tag: u16) -> Option<String> {
        let text = self.get(tag)?.value.split(|&byte| byte == 0).next()?;
        Some(String::from_utf8_lossy(text).trim_end().to_owned())
    }

    /// Refuses a directory that lists one of `tags` but has lost its values. A default in their
    /// place would give a wrong result.
    pub(super) fn check_intact(&self, tags: &[u16]) -> Result<()> {
        match self.lost.iter().find(|tag| tags.contains(tag)) {
            Some(tag) => Err(damaged(format!("the values of its tag {tag} are missing"))),
            None => Ok(()),
        }
    }
}

pub(super) fn is_tiff(start: &[u8]) -> bool {
    matches!(start, [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..])
}

type ReadBytes<'a> = Box<dyn Fn(usize, usize) -> Result<Vec<u8>> + 'a>;

pub(super) struct DirectoryReader<'a> {
    read: ReadBytes<'a>,
    pub big_endian: bool,
    /// The size of an offset: 4, or 8 in BigTIFF.
    word: usize,
    /// Tags may share a value, so a small file could otherwise ask for unbounded memory.
    allowance: Cell<usize>,
    pub first: usize,
}

impl<'a> DirectoryReader<'a> {
    pub(super) fn new(len: usize, read: impl Fn(usize, usize) -> Result<Vec<u8>> + 'a) -> Result<Self> {
        let start = read(0, 4)?;
        anyhow::ensure!(is_tiff(&start), damaged("it lacks TIFF's magic bytes"));
        let word = if start.contains(&43) { 8 } else { 4 };
        let allowance = Cell::new(len.saturating_mul(16));
        let mut reader =
            Self { read: Box::new(read), big_endian: start[0] == b'M', word, allowance, first: 0 };
        reader.first = reader.whole(&(reader.read)(word, word)?);
        Ok(reader)
    }

    pub(super) fn of_bytes(bytes: &'a [u8]) -> Result<Self> {
        Self::new(bytes.len(), |at, len| {
            Ok(bytes.get(at..at.saturating_add(len)).ok_or_else(|| damaged("it ends too early"))?.to_vec())
        })
    }

    fn whole(&self, bytes: &[u8]) -> usize {
        let push = |number: usize, byte: &u8| number << 8 | usize::from(*byte);
        if self.big_endian { bytes.iter().fold(0, push) } else { bytes.iter().rev().fold(0, push) }
    }

    fn take(&self, at: usize, len: usize) -> Result<Vec<u8>> {
        self.allowance.set(
            self.allowance
                .get()
                .checked_sub(len)
                .ok_or_else(|| damaged("its tags are larger than the file"))?,
        );
        (self.read)(at, len)
    }

    pub(super) fn directory(&self, at: usize) -> Result<Directory> {
        self.nested_directory(at, 0)
    }

    fn nested_directory(&self, at: usize, depth: usize) -> Result<Directory> {
        let (word, count_len) = (self.word, if self.word == 8 { 8 } else { 2 });
        let (count, entry_len) = (self.whole(&self.take(at, count_len)?), 4 + 2 * word);
        let table = self.take(at + count_len, count.saturating_mul(entry_len))?;
        let (mut entries, mut lost) = (Vec::new(), Vec::new());
        for (nth, field) in table.chunks_exact(entry_len).enumerate() {
            match self.entry(field, at + count_len + nth * entry_len, depth) {
                Some(entry) => entries.push(entry),
                None => lost.push(self.whole(&field[..2]) as u16),
            }
        }
        let next_at = at + count_len + table.len();
        Ok(Directory { entries, lost, next: self.whole(&self.take(next_at, word)?), next_at })
    }

    /// The entry whose `field` in the table lies at `field_at`, if it can be read.
    fn entry(&self, field: &[u8], field_at: usize, depth: usize) -> Option<Entry> {
        let word = self.word;
        let (tag, kind) = (self.whole(&field[..2]) as u16, self.whole(&field[2..4]) as u16);
        let (dtype, parts) = numbers_of(kind)?;
        let len = self.whole(&field[4..4 + word]).saturating_mul(dtype.size() * parts);
        let inline = &field[4 + word..];
        let at = if len <= word { field_at + 4 + word } else { self.whole(inline) };
        let mut value = if len <= word { inline[..len].to_vec() } else { self.take(at, len).ok()? };
        swap_bytes(&mut value, if self.big_endian { dtype.size() } else { 1 });
        let mut entry = Entry { tag, kind, value, at, children: Vec::new() };
        if [tag::EXIF, tag::GPS, tag::INTEROPERABILITY].contains(&tag) {
            let child_at = entry.number().filter(|_| depth < 2)? as usize;
            entry.children = self.nested_directory(child_at, depth + 1).ok()?.entries;
            entry.children.first()?;
        }
        Some(entry)
    }

    /// `value` as this file would store it in place of the entry's.
    pub(super) fn encode_like(&self, entry: &Entry, value: f64) -> Option<Vec<u8>> {
        let (dtype, parts) = numbers_of(entry.kind)?;
        let mut bytes =
            if parts == 2 { Entry::rational(entry.tag, value).value } else { dtype.bytes_of(value) };
        swap_bytes(&mut bytes, if self.big_endian { dtype.size() } else { 1 });
        (bytes.len() <= entry.value.len()).then_some(bytes)
    }
}

/// A little-endian file's first bytes. `word` is 4, or 8 for BigTIFF.
pub(super) fn file_start(word: usize, first_directory: usize) -> Vec<u8> {
    let magic: &[u8] = if word == 8 { b"II\x2b\0\x08\0\0\0" } else { b"II\x2a\0" };
    [magic, &first_directory.to_le_bytes()[..word]].concat()
}

/// A directory that will lie at the even offset `at`, with its long values and its children
/// after it. With `more`, the next directory follows those.
pub(super) fn directory_bytes(entries: &[Entry], at: usize, word: usize, more: bool) -> Vec<u8> {
    let mut sorted: Vec<&Entry> = entries.iter().collect();
    sorted.sort_by_key(|entry| entry.tag);
    sorted.dedup_by_key(|entry| entry.tag);
    let mut table = sorted.len().to_le_bytes()[..if word == 8 { 8 } else { 2 }].to_vec();
    let values_at = at + table.len() + sorted.len() * (4 + 2 * word) + word;
    let mut values = Vec::new();
    for entry in sorted {
        let here = values_at + values.len();
        let pointer = Entry::longs(entry.tag, &[here]);
        let Entry { kind, value, .. } = if entry.children.is_empty() { entry } else { &pointer };
        let count = value.len() / numbers_of(*kind).map_or(1, |(dtype, parts)| dtype.size() * parts);
        let mut inline = if value.len() <= word { value.clone() } else { here.to_le_bytes().to_vec() };
        inline.resize(word, 0);
        table.extend(
            [&entry.tag.to_le_bytes()[..], &kind.to_le_bytes(), &count.to_le_bytes()[..word], &inline]
                .concat(),
        );
        if !entry.children.is_empty() {
            values.extend(directory_bytes(&entry.children, here, word, false));
        } else if value.len() > word {
            values.extend(value);
            values.resize(values.len().next_multiple_of(2), 0);
        }
    }
    table.extend(&(if more { values_at + values.len() } else { 0 }).to_le_bytes()[..word]);
    [table, values].concat()
}

/// An EXIF block.
pub(super) fn serialise(entries: &[Entry]) -> Vec<u8> {
    [file_start(4, 8), directory_bytes(entries, 8, 4, false)].concat()
}
