//! One deflate stream from bands that are compressed independently, for gzip and zlib.
//!
//! Each band ends on a byte boundary with a block that is not final, so bands join as they are.

use std::io::{self, BufRead, Read};

use anyhow::Result;
use sirocco::deflate::{Encoder, Flush, Level, compress_bound};
use sirocco::{Format, inflate};

use super::{Band, Encoding, Pump, Sink};
use crate::memory::Buffer;

/// An empty block that is marked final.
const LAST_BLOCK: [u8; 2] = [0x03, 0x00];
pub(super) const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// Deflate with a window of 32 KiB, and no dictionary.
pub(super) const ZLIB_START: [u8; 2] = [0x78, 0x01];

pub(super) fn deflate(
    from: &[u8],
    to: &mut Buffer,
    encoder: &mut Option<Encoder>,
    encoding: Encoding,
) -> Result<()> {
    const FLUSH_BYTES: usize = 16;
    let encoder = encoder
        .get_or_insert_with(|| Encoder::new(Format::Deflate, Level::new(encoding.compression.unwrap_or(1))));
    encoder.reset();
    let progress = encoder.compress(
        from,
        to.set_len(compress_bound(Format::Deflate, from.len()) + FLUSH_BYTES)?,
        Flush::Sync,
    );
    anyhow::ensure!(!progress.full, "deflate wrote more than its stated bound");
    let len = progress.output.len();
    to.set_len(len)?;
    Ok(())
}

/// Writes one gzip member, with no name or time: `prefix`, then the pump's samples.
pub(super) fn write_gzip(
    prefix: &[u8],
    pump: Option<&mut dyn Pump>,
    encoding: Encoding,
    sink: Sink,
) -> Result<()> {
    let encode = |band: &mut Band| {
        band.checksum = crc32fast::hash(&band.samples);
        deflate(&band.samples, &mut band.encoded, &mut band.deflater, encoding)
    };
    sink.write_all(&[GZIP_MAGIC[0], GZIP_MAGIC[1], 8, 0, 0, 0, 0, 0, 0, 255])?;
    let (mut checksum, mut len) = (crc32fast::Hasher::new(), 0u64);
    let mut deliver = |band: &Band| {
        checksum.combine(&crc32fast::Hasher::new_with_initial_len(band.checksum, band.samples.len() as u64));
        len += band.samples.len() as u64;
        Ok(sink.write_all(&band.encoded)?)
    };
    if !prefix.is_empty() {
        let mut band = Band::default();
        band.samples.set_len(prefix.len())?.copy_from_slice(prefix);
        encode(&mut band)?;
        deliver(&band)?;
    }
    if let Some(pump) = pump {
        pump.pump(1, &encode, &mut deliver)?;
    }
    Ok(sink.write_all(
        &[&LAST_BLOCK[..], &checksum.finalize().to_le_bytes(), &(len as u32).to_le_bytes()].concat(),
    )?)
}

/// Writes the pump's samples as one zlib stream, and returns its length.
pub(super) fn write_zlib(pump: &mut dyn Pump, encoding: Encoding, sink: Sink) -> Result<u64> {
    let encode = |band: &mut Band| {
        band.checksum = simd_adler32::adler32(&&band.samples[..]);
        deflate(&band.samples, &mut band.encoded, &mut band.deflater, encoding)
    };
    let (start, mut adler) = (sink.stream_position()?, 1);
    sink.write_all(&ZLIB_START)?;
    pump.pump(1, &encode, &mut |band| {
        adler = join_adler(adler, band.checksum, band.samples.len());
        Ok(sink.write_all(&band.encoded)?)
    })?;
    sink.write_all(&zlib_end(adler))?;
    Ok(sink.stream_position()? - start)
}

/// What follows the last band of a zlib stream whose content has this Adler-32.
pub(super) fn zlib_end(adler: u32) -> Vec<u8> {
    [&LAST_BLOCK[..], &adler.to_be_bytes()].concat()
}

/// The Adler-32 of two pieces, from that of each.
pub(super) fn join_adler(first: u32, second: u32, second_len: usize) -> u32 {
    const MODULUS: u64 = 65_521;
    let [first, second] = [first, second].map(u64::from);
    let gained = (first & 0xffff) + MODULUS - 1;
    let low = (gained + (second & 0xffff)) % MODULUS;
    let high = ((first >> 16) + (second >> 16) + second_len as u64 % MODULUS * gained) % MODULUS;
    (high << 16 | low) as u32
}

/// Reads gzip members one after another. Padding after the last is ignored, as gzip does.
pub(super) struct Gunzip<R>(Option<inflate::Reader<R>>);

impl<R: BufRead> Gunzip<R> {
    pub(super) fn new(compressed: R) -> Self {
        Self(Some(inflate::Reader::new(Format::Gzip, compressed)))
    }
}

impl<R: BufRead> Read for Gunzip<R> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let count = member.read(to)?;
            if count > 0 || to.is_empty() {
                return Ok(count);
            }
            let more = member.get_mut().fill_buf()?.first() == Some(&GZIP_MAGIC[0]);
            self.0 = self.0.take().filter(|_| more).and_then(|member| Self::new(member.into_inner()).0);
        }
        Ok(0)
    }
}
