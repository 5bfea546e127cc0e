//! How a page's samples are turned into the bytes of a segment.

use anyhow::{Result, ensure};

use super::fax::Fax;
use super::predictor::Predictor;
use super::shape::{PageShape, photometric, unsupported, whole};
use super::ycbcr::YCbCr;
use crate::format::ifd::{Directory, tag};
use crate::format::input::DEFLATE_RATIO;
use crate::sample::DType;

/// The values of the tag Compression that are written.
pub(super) const UNCOMPRESSED: u16 = 1;
pub(super) const DEFLATE: u16 = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Compression {
    None,
    Deflate,
    Lzw,
    Zstd,
    PackBits,
    Fax(Fax),
    Jpeg,
}

impl Compression {
    fn of(directory: &Directory) -> Result<Self> {
        // The lowest bit of T4Options.
        let is_two_dimensional = whole(directory, tag::T4_OPTIONS, 0) & 1 == 1;
        Ok(match directory.number(tag::COMPRESSION).map_or(UNCOMPRESSED, |code| code as u16) {
            UNCOMPRESSED => Self::None,
            2 => Self::Fax(Fax::ModifiedHuffman),
            3 if is_two_dimensional => Self::Fax(Fax::Group3TwoDimensional),
            3 => Self::Fax(Fax::Group3),
            4 => Self::Fax(Fax::Group4),
            5 => Self::Lzw,
            7 => Self::Jpeg,
            DEFLATE | 32946 => Self::Deflate,
            32773 => Self::PackBits,
            34926 | 50000 => Self::Zstd,
            other => return Err(unsupported(format!("{} compression", Self::name(other)))),
        })
    }

    fn name(code: u16) -> String {
        let name = match code {
            6 => "old-style JPEG",
            33003 | 33005 | 34712 => "JPEG 2000",
            34887 => "LERC",
            34925 => "LZMA",
            34927 | 50001 => "WebP",
            50002 | 52546 => "JPEG XL",
            _ => return format!("number {code} as its"),
        };
        name.to_owned()
    }

    /// The most bytes that the scheme's rules let one stored byte stand for.
    pub(super) fn greatest_ratio(self) -> usize {
        match self {
            Self::None => 1,
            Self::Deflate => DEFLATE_RATIO,
            // A code is longer than a byte, and its string is shorter than the table of 4096.
            Self::Lzw => 4096,
            // A block of 4 bytes repeats one up to 128 Ki times.
            Self::Zstd => 32 << 10,
            // Two bytes repeat one up to 128 times.
            Self::PackBits => 64,
            // One bit repeats a row of a fax, and a JPEG is checked by its own decoder.
            Self::Fax(_) | Self::Jpeg => usize::MAX,
        }
    }
}

#[derive(Clone)]
pub(super) struct Coding {
    pub compression: Compression,
    pub predictor: Predictor,
    pub big_endian: bool,
    /// Whether each stored byte starts with its lowest bit.
    pub reversed_bits: bool,
    /// YCbCr that is left to convert after decompression.
    pub ycbcr: Option<YCbCr>,
    /// Whether the JPEG decoder turns YCbCr into RGB.
    pub jpeg_is_ycbcr: bool,
    /// A JPEG without pixels, whose tables all segments share.
    pub jpeg_tables: Vec<u8>,
}

impl Coding {
    pub(super) fn of(directory: &Directory, shape: &PageShape, big_endian: bool) -> Result<Self> {
        const LOWEST_BIT_FIRST: usize = 2;
        let compression = Compression::of(directory)?;
        let is_jpeg = compression == Compression::Jpeg;
        let is_ycbcr =
            shape.channels > 1 && whole(directory, tag::PHOTOMETRIC, 0) == usize::from(photometric::YCBCR);
        let jpeg_is_ycbcr = is_ycbcr && is_jpeg && !shape.planar;
        ensure!(
            !is_ycbcr || (shape.channels, shape.dtype, shape.bits) == (3, DType::U8, 8),
            unsupported("YCbCr that is not three samples of 8 bits")
        );
        let coding = Self {
            compression,
            predictor: match compression {
                // As in libtiff, where these schemes do not know the tag.
                Compression::None | Compression::Fax(_) | Compression::Jpeg => Predictor::None,
                _ => Predictor::of(directory, shape)?,
            },
            big_endian,
            reversed_bits: !is_jpeg && whole(directory, tag::FILL_ORDER, 1) == LOWEST_BIT_FIRST,
            ycbcr: (is_ycbcr && !jpeg_is_ycbcr).then(|| YCbCr::of(directory)).transpose()?,
            jpeg_is_ycbcr,
            jpeg_tables: directory.get(tag::JPEG_TABLES).map(|entry| entry.value.clone()).unwrap_or_default(),
        };
        coding.check(shape).map(|()| coding)
    }

    fn check(&self, shape: &PageShape) -> Result<()> {
        let PageShape { bits, channels, .. } = *shape;
        let fits = match self.compression {
            Compression::Jpeg => bits == 8 && shape.segment_channels() <= 4,
            Compression::Fax(_) => bits == 1 && shape.segment_channels() == 1,
            _ => true,
        };
        ensure!(fits, unsupported(format!("JPEG or fax compression of {channels} samples of {bits} bits")));
        let is_simple = !shape.planar && shape.depth == 1 && self.predictor == Predictor::None;
        ensure!(
            is_simple || self.subsampling().is_none(),
            unsupported("subsampled YCbCr in planes, in slices or under a predictor")
        );
        Ok(())
    }

    /// The pixels across and down that share their chroma in a decompressed segment, if any do.
    pub(super) fn subsampling(&self) -> Option<[usize; 2]> {
        self.ycbcr.as_ref().map(|ycbcr| ycbcr.subsampling).filter(|&block| block != [1, 1])
    }
}
