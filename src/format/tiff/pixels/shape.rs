//! The size and sample type of a page.

use anyhow::{Result, ensure};

use crate::format::ifd::{Directory, tag};
use crate::problem::{damaged, problem};
use crate::sample::DType;

/// The values of the tag PhotometricInterpretation.
pub(crate) mod photometric {
    pub(crate) const WHITE_IS_ZERO: u16 = 0;
    pub(crate) const BLACK_IS_ZERO: u16 = 1;
    pub(crate) const RGB: u16 = 2;
    pub(crate) const PALETTE: u16 = 3;
    pub(crate) const CMYK: u16 = 5;
    pub(crate) const YCBCR: u16 = 6;
}

/// The values of the tag SampleFormat.
pub(super) mod sample_format {
    pub(crate) const UNSIGNED: u16 = 1;
    pub(crate) const SIGNED: u16 = 2;
    pub(crate) const FLOAT: u16 = 3;
    pub(crate) const UNDEFINED: u16 = 4;
}

/// The values of the tag PlanarConfiguration.
pub(super) const INTERLEAVED: u16 = 1;
const PLANAR: u16 = 2;

/// What decoding a page gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::format::tiff) struct PageShape {
    pub width: usize,
    pub height: usize,
    /// The slices in this one page. Nearly always 1.
    pub depth: usize,
    pub channels: usize,
    pub dtype: DType,
    /// The bits of a sample in the file. Where `dtype` has more, the values stay as they are.
    pub bits: usize,
    /// As in the file, but RGB for YCbCr.
    pub photometric: u16,
    /// Whether the file stores each of several channels apart. They are decoded interleaved.
    pub planar: bool,
}

impl PageShape {
    pub(super) fn of(directory: &Directory) -> Result<Self> {
        let channels = whole(directory, tag::SAMPLES, 1);
        let bits = same_for_all_samples(directory, tag::BITS, channels)?;
        let format = same_for_all_samples(directory, tag::SAMPLE_FORMAT, channels)?;
        let assumed = if channels == 3 { photometric::RGB } else { photometric::BLACK_IS_ZERO };
        let shape = Self {
            width: whole(directory, tag::WIDTH, 0),
            height: whole(directory, tag::HEIGHT, 0),
            depth: whole(directory, tag::DEPTH, 1).max(1),
            channels,
            dtype: dtype(format, bits)?,
            bits: bits.into(),
            photometric: match directory.number(tag::PHOTOMETRIC).map_or(assumed, |code| code as u16) {
                photometric::YCBCR if channels == 1 => photometric::BLACK_IS_ZERO,
                photometric::YCBCR => photometric::RGB,
                other => other,
            },
            planar: channels > 1 && whole(directory, tag::PLANAR, 1) == usize::from(PLANAR),
        };
        ensure!(shape.width > 0 && shape.height > 0 && channels > 0, damaged("a page has no size"));
        let lengths = [shape.width, shape.height, shape.depth, channels];
        ensure!(channels <= u16::MAX.into() && is_possible(&lengths), damaged("a page is impossibly large"));
        Ok(shape)
    }

    pub(super) fn pixel_bytes(&self) -> usize {
        self.channels * self.dtype.size()
    }

    pub(super) fn row_bytes(&self) -> usize {
        self.width * self.pixel_bytes()
    }

    pub(super) fn planes(&self) -> usize {
        if self.planar { self.channels } else { 1 }
    }

    /// The samples that a segment holds for each pixel.
    pub(super) fn segment_channels(&self) -> usize {
        self.channels / self.planes()
    }

    /// Whether samples are narrower in the file than in memory.
    pub(super) fn is_packed(&self) -> bool {
        self.bits < 8 * self.dtype.size()
    }
}

/// Whether `lengths` multiply to so few samples that no size worked out from them can overflow.
pub(super) fn is_possible(lengths: &[usize]) -> bool {
    const MOST_SAMPLES: usize = usize::MAX >> 16;
    lengths.iter().fold(1, |samples: usize, &length| samples.saturating_mul(length)) <= MOST_SAMPLES
}

pub(super) fn whole(directory: &Directory, tag: u16, default: usize) -> usize {
    directory.number(tag).map_or(default, |number| number as usize)
}

/// The error for a sound file with a `feature` that is not decoded here.
pub(super) fn unsupported(feature: impl std::fmt::Display) -> anyhow::Error {
    problem!("upsamp does not read TIFF with {feature}"; "save it again as a plain TIFF, for example with 'vips copy' or gdal_translate")
}

/// The value of a tag that has one for each sample, and whose default is 1.
fn same_for_all_samples(directory: &Directory, tag: u16, channels: usize) -> Result<u16> {
    let mut values = directory.get(tag).into_iter().flat_map(|entry| entry.iter_numbers()).take(channels);
    let first = values.next().unwrap_or(1.0);
    ensure!(values.all(|value| value == first), unsupported("channels of different types"));
    Ok(first as u16)
}

fn dtype(format: u16, bits: u16) -> Result<DType> {
    use sample_format::{FLOAT, SIGNED, UNDEFINED, UNSIGNED};
    Ok(match (format, bits) {
        (UNSIGNED | UNDEFINED, 1..=8) => DType::U8,
        (UNSIGNED | UNDEFINED, 9..=16) => DType::U16,
        (UNSIGNED | UNDEFINED, 32) => DType::U32,
        (UNSIGNED | UNDEFINED, 64) => DType::U64,
        (SIGNED, 8) => DType::I8,
        (SIGNED, 16) => DType::I16,
        (SIGNED, 32) => DType::I32,
        (SIGNED, 64) => DType::I64,
        (FLOAT, 16) => DType::F16,
        (FLOAT, 32) => DType::F32,
        (FLOAT, 64) => DType::F64,
        _ => return Err(unsupported(format!("samples of {bits} bits in sample format {format}"))),
    })
}
