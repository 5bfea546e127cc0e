//! An array of voxels in a file: raw, compressed, or spelled out as text.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::str::FromStr;

use anyhow::Result;
use bytemuck::Pod;

use crate::format::deflate::Gunzip;
use crate::format::input::{DEFLATE_RATIO, read_error};
use crate::format::{Data, Encoding, Input};
use crate::image::Info;
use crate::memory;
use crate::problem::damaged;
use crate::sample::{DType, with_type};

/// One block of bzip2 can hold 46 MB of equal bytes in about 30.
const BZIP2_RATIO: usize = 2_000_000;
/// What bzip2's manual gives for decoding its largest blocks, rounded up.
const BZIP2_MEMORY: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::format) enum Coding {
    Raw,
    Gzip,
    Zlib,
    Bzip2,
    /// Numbers, with blanks or commas between them.
    Text,
    /// Two hexadecimal digits for each byte.
    Hex,
}

/// Where the voxels start. In a compressed stream, this counts decompressed bytes.
#[derive(Clone, Copy)]
pub(in crate::format) enum Skip {
    Bytes(usize),
    /// The voxels are the last bytes.
    AllOthers,
}

pub(in crate::format) struct Payload {
    pub file: Input,
    /// Where the coded bytes start.
    pub start: usize,
    pub coding: Coding,
    pub skip: Skip,
    pub big_endian: bool,
}

type Stream = Box<dyn Read + Send>;

impl Coding {
    pub(in crate::format) fn is_compressed(self) -> bool {
        matches!(self, Self::Gzip | Self::Zlib | Self::Bzip2)
    }

    /// The most bytes of voxels that one byte of a file can stand for.
    fn ratio(self) -> usize {
        match self {
            Self::Raw | Self::Hex => 1,
            Self::Text => size_of::<f64>(),
            Self::Gzip | Self::Zlib => DEFLATE_RATIO,
            Self::Bzip2 => BZIP2_RATIO,
        }
    }
}

/// Whether to compress a format that can go either way.
pub(in crate::format) fn compresses(encoding: Encoding) -> bool {
    encoding.compression.map_or(encoding.was_compressed, |level| level > 0)
}

impl Payload {
    /// The samples of `info`, in the file's order.
    pub(in crate::format) fn read(&self, info: &Info) -> Result<Data> {
        let len = info.bytes();
        let swap = if self.big_endian && self.coding != Coding::Text { info.dtype.size() } else { 1 };
        self.file.require(len, self.coding.ratio())?;
        let skip = match self.skip {
            Skip::Bytes(count) => count,
            Skip::AllOthers => self.decoded_len()?.saturating_sub(len),
        };
        if self.coding == Coding::Raw {
            return Data::in_file(&self.file, self.start.saturating_add(skip), len, swap);
        }
        let mut stream = self.decompressed()?;
        discard(stream.by_ref().take(skip as u64))?;
        if !self.coding.is_compressed() {
            let dtype = (self.coding == Coding::Text).then_some(info.dtype);
            stream = Box::new(Spelled::new(stream, dtype, len));
        }
        Ok(Data::from_reader(stream, len, swap))
    }

    fn decoded_len(&self) -> Result<usize> {
        match self.coding {
            Coding::Raw => Ok(self.file.len.saturating_sub(self.start)),
            Coding::Text | Coding::Hex => Err(damaged("voxels in text cannot be counted from the end")),
            _ => discard(self.decompressed()?),
        }
    }

    fn decompressed(&self) -> Result<Stream> {
        let mut file = self.file.buffered();
        file.seek(SeekFrom::Start(self.start as u64)).map_err(read_error)?;
        Ok(match self.coding {
            Coding::Gzip => Box::new(Gunzip::new(file)),
            Coding::Zlib => Box::new(sirocco::inflate::Reader::new(sirocco::Format::Zlib, file)),
            Coding::Bzip2 => {
                memory::probe(BZIP2_MEMORY)?;
                Box::new(bzip2::bufread::MultiBzDecoder::new(file))
            }
            Coding::Raw | Coding::Text | Coding::Hex => Box::new(file),
        })
    }
}

/// Reads to the end, and counts the bytes.
pub(in crate::format) fn discard(mut stream: impl Read) -> Result<usize> {
    io::copy(&mut stream, &mut io::sink()).map(|count| count as usize).map_err(read_error)
}

/// Reads the bytes that a text spells out.
struct Spelled {
    text: io::Bytes<BufReader<Stream>>,
    /// The type of the numbers. Without one, the text is hexadecimal.
    dtype: Option<DType>,
    /// How many bytes are still to come. Whatever follows them in the text is ignored.
    left: usize,
    word: String,
}

impl Spelled {
    fn new(text: Stream, dtype: Option<DType>, len: usize) -> Self {
        Self { text: BufReader::new(text).bytes(), dtype, left: len, word: String::new() }
    }

    /// Reads the next number, or the next two hexadecimal digits.
    fn read_word(&mut self) -> io::Result<()> {
        /// The largest f64, without an exponent, has 309 digits.
        const LONGEST_NUMBER: usize = 1024;
        self.word.clear();
        while self.dtype.is_some() || self.word.len() < 2 {
            match self.text.next().transpose()? {
                Some(byte) if !byte.is_ascii_whitespace() && byte != b',' => self.word.push(byte.into()),
                _ if self.dtype.is_some() && !self.word.is_empty() => break,
                Some(_) => {}
                None => return Err(io::ErrorKind::UnexpectedEof.into()),
            }
            if self.word.len() > LONGEST_NUMBER {
                return Err(io::Error::other("its voxels are not numbers"));
            }
        }
        Ok(())
    }
}

impl Read for Spelled {
    /// `to` holds whole samples, as the pieces of a `Data` do.
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        let (len, dtype) = (to.len().min(self.left), self.dtype);
        for sample in to[..len].chunks_exact_mut(dtype.map_or(1, DType::size)) {
            self.read_word()?;
            let parsed = match dtype {
                Some(dtype) => with_type!(dtype, T => parse::<T>(&self.word, sample)),
                None => u8::from_str_radix(&self.word, 16).ok().map(|byte| sample[0] = byte),
            };
            parsed
                .ok_or_else(|| io::Error::other(format!("a voxel of its type cannot be '{}'", self.word)))?;
        }
        self.left -= len;
        Ok(len)
    }
}

fn parse<T: FromStr + Pod>(word: &str, sample: &mut [u8]) -> Option<()> {
    word.parse::<T>().ok().map(|value| sample.copy_from_slice(bytemuck::bytes_of(&value)))
}

/// The position after `count` more lines of `file`.
pub(in crate::format) fn after_lines(file: &Input, mut position: usize, count: usize) -> Result<usize> {
    let mut reader = file.buffered();
    reader.seek(SeekFrom::Start(position as u64)).map_err(read_error)?;
    for _ in 0..count {
        match reader.skip_until(b'\n').map_err(read_error)? {
            0 => return Err(damaged("it ends within the lines that its header says to skip")),
            len => position += len,
        }
    }
    Ok(position)
}
