//! Writes a PNG, whose bands are filtered and deflated side by side.

use anyhow::Result;
use fearless_simd::dispatch;

use super::chunks::SIGNATURE;
use super::filter::filter;
use super::text;
use crate::format::deflate::{ZLIB_START, deflate, join_adler, zlib_end};
use crate::format::pixels::pack_rows;
use crate::format::stream::swap_bytes;
use crate::format::{Band, Encoding, Pump, Sink};
use crate::image::{Info, Space, Unit};

const LONGEST_CHUNK: usize = 1 << 30;

pub(super) fn write(info: &Info, encoding: Encoding, sink: Sink, pump: &mut dyn Pump) -> Result<()> {
    write_start(info, sink)?;
    let (row_bytes, pixel_bytes) = (info.row_bytes(), info.pixel_bytes());
    let line_bytes =
        info.colour.packed_bits.map_or(row_bytes, |bits| (row_bytes * usize::from(bits)).div_ceil(8));
    let encode = |band: &mut Band| {
        swap_bytes(&mut band.samples, info.dtype.size());
        let mut lines = &band.samples[..];
        if let Some(bits) = info.colour.packed_bits {
            pack_rows(lines, row_bytes, bits, &mut band.encoded)?;
            lines = &band.encoded;
        }
        let filtered = band.spare.set_len(band.rows.len() * (line_bytes + 1))?;
        dispatch!(crate::simd::level(), _ => filter(lines, line_bytes, pixel_bytes, filtered));
        band.checksum = simd_adler32::adler32(&&*filtered);
        deflate(filtered, &mut band.encoded, &mut band.deflater, encoding)
    };
    write_chunk(sink, b"IDAT", &ZLIB_START)?;
    let mut adler = 1;
    pump.pump(1, &encode, &mut |band| {
        adler = join_adler(adler, band.checksum, band.spare.len());
        band.encoded.chunks(LONGEST_CHUNK).try_for_each(|part| write_chunk(sink, b"IDAT", part))
    })?;
    write_chunk(sink, b"IDAT", &zlib_end(adler))?;
    write_chunk(sink, b"IEND", &[])
}

fn write_chunk(sink: Sink, name: &[u8; 4], content: &[u8]) -> Result<()> {
    let mut crc = crc32fast::Hasher::new();
    crc.update(name);
    crc.update(content);
    for part in [&(content.len() as u32).to_be_bytes(), name, content, &crc.finalize().to_be_bytes()] {
        sink.write_all(part)?;
    }
    Ok(())
}

/// Everything before the pixels, in the order that the standard asks for.
fn write_start(info: &Info, sink: Sink) -> Result<()> {
    let [_, height, width] = info.lengths().map(|length| (length as u32).to_be_bytes());
    let bits = info.colour.packed_bits.unwrap_or(8 * info.dtype.size() as u8);
    let colour_type = if info.colour.palette.is_some() { 3 } else { [0, 4, 2, 6][info.channels() - 1] };
    sink.write_all(SIGNATURE)?;
    write_chunk(sink, b"IHDR", &[&width[..], &height, &[bits, colour_type, 0, 0, 0]].concat())?;
    let profile = info.colour.embedded_profile(colour_type & 2 == 0);
    if let Some(profile) = profile {
        let compressed = sirocco::compress(sirocco::Format::Zlib, sirocco::deflate::Level::DEFAULT, profile);
        write_chunk(sink, b"iCCP", &[b"ICC profile\0\0", &compressed[..]].concat())?;
    }
    // A profile outranks sRGB, and the standard allows only one of the two.
    for (name, content) in
        info.colour.chunks.0.iter().filter(|(name, _)| name != b"sRGB" || profile.is_none())
    {
        write_chunk(sink, name, content)?;
    }
    if let Some(palette) = &info.colour.palette {
        write_chunk(
            sink,
            b"PLTE",
            &palette.iter().flat_map(|colour| &colour[..3]).copied().collect::<Vec<_>>(),
        )?;
        if info.colour.palette_has_alpha() {
            write_chunk(sink, b"tRNS", &palette.iter().map(|colour| colour[3]).collect::<Vec<_>>())?;
        }
    }
    if let Some(resolution) = info.space.as_ref().and_then(Space::resolution) {
        let (density, has_unit) = resolution.whole_numbers(&Unit::named("m"), i32::MAX as u32);
        let [across, down] = density.map(u32::to_be_bytes);
        write_chunk(sink, b"pHYs", &[&across[..], &down, &[has_unit.into()]].concat())?;
    }
    text::metadata_chunks(info).iter().try_for_each(|(name, content)| write_chunk(sink, name, content))
}
