//! Each band is encoded as a JPEG of its own with the standard tables. Their scans are then
//! joined with restart markers, which reset just the state that a new JPEG starts without.

use anyhow::Result;
use libjpeg_turbo_rs::{PixelFormat, Subsampling};

use super::{
    APP0, APP1, APP2, END, FRAME, JFIF_START, RESTART_INTERVAL, SCAN, XMP_START, restart_marker,
    segment_bytes, segments,
};
use crate::format::picture::{INCHES_PER_METRE, exif};
use crate::format::{Band, Encoding, Header, Picture, Pump, Sink};
use crate::problem::refuse;

const DEFAULT_QUALITY: u8 = 90;
const LONGEST_SEGMENT: usize = u16::MAX as usize - 2;
const PROFILE_START: &[u8] = b"ICC_PROFILE\0";

pub(in crate::format) fn write(
    header: &Header,
    picture: &Picture,
    encoding: Encoding,
    sink: Sink,
    pump: &mut dyn Pump,
) -> Result<()> {
    let [_, height, width] = header.lengths();
    let grey = header.channels == 1;
    let pixels = if grey { PixelFormat::Grayscale } else { PixelFormat::Rgb };
    let (subsampling, block) =
        if grey || encoding.full_chroma { (Subsampling::S444, 8) } else { (Subsampling::S420, 16) };
    let encode = |band: &mut Band| {
        let quality = encoding.quality.unwrap_or(DEFAULT_QUALITY);
        let jpeg =
            libjpeg_turbo_rs::compress(&band.samples, width, band.rows.len(), pixels, quality, subsampling)?;
        band.encoded.set_len(jpeg.len())?.copy_from_slice(&jpeg);
        Ok(())
    };
    write_metadata(header, picture, sink)?;
    let mut restarts = 0;
    pump.pump(block, &encode, &mut |band| {
        let (tables, scan) = segments(&band.encoded)?;
        if band.rows.start > 0 {
            sink.write_all(&[0xff, restart_marker(restarts)])?;
            restarts += 1;
        }
        for &(marker, content) in tables.iter().filter(|(marker, _)| band.rows.start == 0 && *marker != APP0)
        {
            if marker == SCAN && band.rows.end < height {
                let blocks = u16::try_from(band.rows.len() / block * width.div_ceil(block))?;
                sink.write_all(&segment_bytes(RESTART_INTERVAL, &[&blocks.to_be_bytes()]))?;
            }
            sink.write_all(&match marker {
                FRAME => {
                    segment_bytes(marker, &[&content[..1], &(height as u16).to_be_bytes(), &content[3..]])
                }
                _ => segment_bytes(marker, &[content]),
            })?;
        }
        Ok(sink.write_all(&scan[..scan.len() - 2])?)
    })?;
    Ok(sink.write_all(&[0xff, END])?)
}

fn write_metadata(header: &Header, picture: &Picture, sink: Sink) -> Result<()> {
    sink.write_all(&[0xff, 0xd8])?;
    let mut write = |marker: u8, parts: &[&[u8]]| {
        if parts.iter().map(|part| part.len()).sum::<usize>() > LONGEST_SEGMENT {
            refuse!("its metadata is over the 64 KiB that a JPEG segment holds"; "leave out --keep-metadata, or write .png");
        }
        Ok(sink.write_all(&segment_bytes(marker, parts))?)
    };
    let per_inch = picture
        .resolution
        .and_then(|resolution| resolution.units_per_metre)
        .map(|units| units / INCHES_PER_METRE);
    let density =
        picture.resolution.map_or([1, 1], |resolution| resolution.whole_density(per_inch, u16::MAX.into()));
    let [across, down] = density.map(|density| (density as u16).to_be_bytes());
    write(APP0, &[JFIF_START, &[1, 1, per_inch.is_some().into()], &across, &down, &[0, 0]])?;
    if let Some(exif) = picture.exif_to_write(header) {
        write(APP1, &[exif::PREFIX, &exif])?;
    }
    if let Some(xmp) = picture.xmp_to_write() {
        write(APP1, &[XMP_START, &xmp])?;
    }
    let parts = picture
        .profile_for(header.channels == 1)
        .unwrap_or_default()
        .chunks(LONGEST_SEGMENT - PROFILE_START.len() - 2);
    let Ok(count) = u8::try_from(parts.len()) else {
        refuse!("its colour profile is over the 16 MB that JPEG holds"; "write .png or .tif");
    };
    for (part, number) in parts.zip(1..=count) {
        write(APP2, &[PROFILE_START, &[number, count], part])?;
    }
    picture.metadata.jpeg_segments.iter().try_for_each(|(marker, content)| write(*marker, &[content]))
}
