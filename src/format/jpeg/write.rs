//! Writes a baseline JPEG with the standard tables. Bands are coded side by side, and are joined
//! with restart markers, at which the coding starts afresh.

use anyhow::Result;

use super::encode::Encoder;
use super::frame::{ColourSpace, Component, Frame};
use super::marker::{
    APP0, APP1, APP2, APP13, DHT, DQT, DRI, EOI, JFIF_START, PROFILE_START, RST0, RST7, SOF0, SOI, SOS,
    XMP_START, segment_bytes,
};
use super::{photoshop, standard};
use crate::format::{Band, Encoding, Pump, Sink, exif, xmp};
use crate::image::{Info, Space, Unit};
use crate::problem::refuse;
use crate::simd;

const DEFAULT_QUALITY: u8 = 90;
const LONGEST_SEGMENT: usize = u16::MAX as usize - 2;

pub(super) fn write(info: &Info, encoding: Encoding, sink: Sink, pump: &mut dyn Pump) -> Result<()> {
    let frame = standard_frame(info, encoding);
    let quality = encoding.quality.unwrap_or(DEFAULT_QUALITY);
    let (encoder, [_, mcu_height]) = (Encoder::new(&frame, quality, simd::level()), frame.mcu_size());
    let encode = |band: &mut Band| {
        let scan = encoder.encode(&band.samples);
        band.encoded.set_len(scan.len())?.copy_from_slice(&scan);
        Ok(())
    };
    write_metadata(info, sink)?;
    let mut restarts = (RST0..=RST7).cycle();
    pump.pump(mcu_height, &encode, &mut |band| {
        if band.rows.start == 0 {
            let mcus = band.rows.len() / mcu_height * frame.mcus()[0];
            let interval = (band.rows.end < frame.size[1]).then(|| u16::try_from(mcus)).transpose()?;
            sink.write_all(&frame_segments(&frame, quality, interval))?;
        } else {
            sink.write_all(&[0xff, restarts.next().unwrap_or(RST0)])?;
        }
        Ok(sink.write_all(&band.encoded)?)
    })?;
    Ok(sink.write_all(&[0xff, EOI])?)
}

fn standard_frame(info: &Info, encoding: Encoding) -> Frame {
    let [_, height, width] = info.lengths();
    let halves_chroma = info.channels() > 1 && !encoding.full_chroma;
    let component = |nth: usize| Component {
        id: nth as u8 + 1,
        sampling: if nth == 0 && halves_chroma { [2, 2] } else { [1, 1] },
        table: nth.min(1),
    };
    Frame {
        size: [width, height],
        components: (0..info.channels()).map(component).collect(),
        colour_space: if info.channels() == 1 { ColourSpace::Grey } else { ColourSpace::YCbCr },
        is_progressive: false,
    }
}

/// The segments that describe `frame`, up to its scan. A component's three tables have one number.
fn frame_segments(frame: &Frame, quality: u8, restart_interval: Option<u16>) -> Vec<u8> {
    const SAMPLE_BITS: u8 = 8;
    /// Coefficients 0 to 63, with all of their bits.
    const WHOLE_BLOCKS: [u8; 3] = [0, 63, 0];
    let mut segments = Vec::new();
    let mut add = |marker: u8, parts: &[&[u8]]| segments.extend(segment_bytes(marker, parts));
    let numbers = 0..frame.components.len().min(2);
    for number in numbers.clone() {
        add(
            DQT,
            &[&[number as u8], &standard::quantisation_table(number, quality).map(|divisor| divisor as u8)],
        );
    }
    let (mut described, mut selectors) = (Vec::new(), Vec::new());
    for &Component { id, sampling: [across, down], table } in &frame.components {
        described.extend([id, (across << 4 | down) as u8, table as u8]);
        selectors.extend([id, (table << 4 | table) as u8]);
    }
    let [width, height] = frame.size.map(|length| (length as u16).to_be_bytes());
    let count = [frame.components.len() as u8];
    add(SOF0, &[&[SAMPLE_BITS], &height, &width, &count, &described]);
    for number in numbers {
        for (class, table) in standard::huffman_tables(number).iter().enumerate() {
            add(DHT, &[&[(class << 4 | number) as u8], &table.counts, &table.symbols]);
        }
    }
    if let Some(mcus) = restart_interval {
        add(DRI, &[&mcus.to_be_bytes()]);
    }
    add(SOS, &[&count, &selectors, &WHOLE_BLOCKS]);
    segments
}

fn write_metadata(info: &Info, sink: Sink) -> Result<()> {
    sink.write_all(&[0xff, SOI])?;
    let mut write = |marker: u8, parts: &[&[u8]]| {
        if parts.iter().map(|part| part.len()).sum::<usize>() > LONGEST_SEGMENT {
            refuse!("its metadata is over the 64 KiB that a JPEG segment holds"; "leave out `keep_metadata`, or write .png");
        }
        Ok(sink.write_all(&segment_bytes(marker, parts))?)
    };
    let resolution = info.space.as_ref().and_then(Space::resolution);
    let (density, per_inch) = resolution.map_or(([1, 1], false), |resolution| {
        resolution.whole_numbers(&Unit::named("inch"), u16::MAX.into())
    });
    let [across, down] = density.map(|density| (density as u16).to_be_bytes());
    // Version 1.1, the unit, the density, and a thumbnail of 0 by 0.
    write(APP0, &[JFIF_START, &[1, 1, per_inch.into()], &across, &down, &[0, 0]])?;
    if let Some(exif) = exif::to_write(info) {
        write(APP1, &[exif::PREFIX, &exif])?;
    }
    if let Some(xmp) = xmp::to_write(info) {
        write(APP1, &[XMP_START, &xmp])?;
    }
    let profile = info.colour.profile_for(info.channels() == 1).unwrap_or_default();
    let parts = profile.chunks(LONGEST_SEGMENT - PROFILE_START.len() - 2);
    let Ok(count) = u8::try_from(parts.len()) else {
        refuse!("its colour profile is over the 16 MB that JPEG holds"; "write .png or .tif");
    };
    for (part, number) in parts.zip(1..=count) {
        write(APP2, &[PROFILE_START, &[number, count], part])?;
    }
    let (resources, comments): (Vec<_>, Vec<_>) =
        info.metadata.jpeg_segments.iter().partition(|(marker, _)| *marker == APP13);
    for content in
        photoshop::without_thumbnails(resources.iter().map(|(_, content)| &content[..]), LONGEST_SEGMENT)
    {
        write(APP13, &[&content])?;
    }
    comments.iter().try_for_each(|(marker, content)| write(*marker, &[content]))
}
