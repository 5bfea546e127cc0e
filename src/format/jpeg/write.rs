//! Writes a baseline JPEG with the standard tables. Bands are coded side by side, and are joined
//! with restart markers, at which the coding starts afresh.

use anyhow::Result;

use super::encode::Encoder;
use super::frame::{Component, Frame};
use super::{
    APP0, APP1, APP2, CODES, END, FRAME, JFIF_START, PROFILE_START, RESTART, RESTART_INTERVAL, SCAN, START,
    STEPS, XMP_START, segment_bytes, standard,
};
use crate::format::picture::{INCHES_PER_METRE, exif};
use crate::format::{Band, Encoding, Header, Picture, Pump, Sink};
use crate::problem::refuse;
use crate::simd;

const DEFAULT_QUALITY: u8 = 90;
const LONGEST_SEGMENT: usize = u16::MAX as usize - 2;

pub(in crate::format) fn write(
    header: &Header,
    picture: &Picture,
    encoding: Encoding,
    sink: Sink,
    pump: &mut dyn Pump,
) -> Result<()> {
    let frame = standard_frame(header, encoding);
    let (encoder, [_, unit_height]) = (Encoder::new(&frame, simd::level()), frame.unit_size());
    let encode = |band: &mut Band| {
        let scan = encoder.encode(&band.samples);
        band.encoded.set_len(scan.len())?.copy_from_slice(&scan);
        Ok(())
    };
    write_metadata(header, picture, sink)?;
    let mut restarts = (RESTART..RESTART + 8).cycle();
    pump.pump(unit_height, &encode, &mut |band| {
        if band.rows.start == 0 {
            let units = band.rows.len() / unit_height * frame.units()[0];
            let interval = (band.rows.end < frame.size[1]).then(|| u16::try_from(units)).transpose()?;
            sink.write_all(&frame_segments(&frame, interval))?;
        } else {
            sink.write_all(&[0xff, restarts.next().unwrap_or(RESTART)])?;
        }
        Ok(sink.write_all(&band.encoded)?)
    })?;
    Ok(sink.write_all(&[0xff, END])?)
}

fn standard_frame(header: &Header, encoding: Encoding) -> Frame {
    let [_, height, width] = header.lengths();
    let halves_chroma = header.channels > 1 && !encoding.full_chroma;
    let component = |nth: usize| Component {
        blocks: if nth == 0 && halves_chroma { [2, 2] } else { [1, 1] },
        steps: standard::steps(nth.min(1), encoding.quality.unwrap_or(DEFAULT_QUALITY)),
        codes: nth.min(1),
    };
    Frame {
        size: [width, height],
        components: (0..header.channels).map(component).collect(),
        codes: (0..header.channels.min(2)).map(standard::codes).collect(),
        interval: None,
    }
}

/// The segments that describe `frame`, up to its scan. Components that share codes share steps.
fn frame_segments(frame: &Frame, interval: Option<u16>) -> Vec<u8> {
    let mut segments = Vec::new();
    let mut add = |marker: u8, parts: &[&[u8]]| segments.extend(segment_bytes(marker, parts));
    for (table, component) in (0..).zip(&frame.components[..frame.codes.len()]) {
        add(STEPS, &[&[table], &component.steps.map(|step| step as u8)]);
    }
    let (mut described, mut scanned) = (Vec::new(), Vec::new());
    for (name, &Component { blocks: [across, down], codes, .. }) in (1..).zip(&frame.components) {
        described.extend([name, (across << 4 | down) as u8, codes as u8]);
        scanned.extend([name, 0x11 * codes as u8]);
    }
    let ([width, height], count) =
        (frame.size.map(|length| (length as u16).to_be_bytes()), [frame.components.len() as u8]);
    add(FRAME, &[&[8], &height, &width, &count, &described]);
    for (table, codes) in (0..).zip(&frame.codes) {
        for (kind, code) in [0, 0x10].into_iter().zip(codes) {
            add(CODES, &[&[kind | table], &code.counts, &code.symbols]);
        }
    }
    if let Some(interval) = interval {
        add(RESTART_INTERVAL, &[&interval.to_be_bytes()]);
    }
    add(SCAN, &[&count, &scanned, &[0, 63, 0]]);
    segments
}

fn write_metadata(header: &Header, picture: &Picture, sink: Sink) -> Result<()> {
    sink.write_all(&[0xff, START])?;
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
