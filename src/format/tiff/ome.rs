//! OME-TIFF's description: XML that lists images, their axes, and the page of each plane.
//!
//! An output gets a new one with the axes, sizes and channels. The rest of an input's goes: its
//! outlines and plane positions are of the old grid, and its annotations can name people.

use std::collections::HashMap;

use anyhow::Result;
use quick_xml::Writer;
use roxmltree::{Document, Node};

use super::pages::Listed;
use super::pixels::Page;
use super::stack::{SERIES, Stack, page_axes, pages_along, seconds_in};
use crate::image::{Axis, Info, Role, Space, Unit};
use crate::problem::{damaged, refuse};
use crate::sample::DType;

const NAMESPACE: &str = "http://www.openmicroscopy.org/Schemas/OME/2016-06";
/// OME's letters for the axes of pages, and ours.
const LETTERS: [(char, char); 3] = [('Z', 'D'), ('C', 'C'), ('T', 'T')];
/// OME's symbols for the units that it spells in another way.
const SYMBOLS: [(&str, &str); 3] = [("um", "\u{b5}m"), ("angstrom", "\u{c5}"), ("inch", "in")];
const CHANNEL_ATTRIBUTES: [&str; 7] = [
    "Name",
    "Color",
    "Fluor",
    "ExcitationWavelength",
    "ExcitationWavelengthUnit",
    "EmissionWavelength",
    "EmissionWavelengthUnit",
];

type Attributes = Vec<(String, String)>;

/// For each image: its name, and what is kept of each channel.
pub(super) struct Extras(Vec<(Option<String>, Vec<Attributes>)>);

fn children<'a>(node: Node<'a, 'a>, name: &'static str) -> impl Iterator<Item = Node<'a, 'a>> {
    node.children().filter(move |child| child.tag_name().name() == name)
}

fn number<T: std::str::FromStr>(node: Node, name: &str) -> Option<T> {
    node.attribute(name)?.trim().parse().ok()
}

/// None for a text that is not OME's, or lists no image.
pub(super) fn parse(text: &str, listed: &[Listed]) -> Result<Option<(Stack, Extras)>> {
    if !text.ends_with("OME>") && !text.contains("<OME ") {
        return Ok(None);
    }
    let document =
        Document::parse(text).map_err(|error| damaged(format!("its OME-XML does not parse: {error}")))?;
    let images: Vec<Node> =
        children(document.root_element(), "Image").flat_map(|image| children(image, "Pixels")).collect();
    let Some(&first) = images.first() else { return Ok(None) };
    let axes = axes_of(first, listed[0].page.shape.channels);
    if images.iter().any(|&other| {
        axes_of(other, listed[0].page.shape.channels) != axes || voxel_size(other) != voxel_size(first)
    }) {
        refuse!("it holds {} series that differ in shape or voxel size", images.len(); "split it with 'bfconvert -series', and resize the parts");
    }
    let pages = pages_of(&images, &axes, listed)?;
    let names: Option<Vec<String>> =
        children(first, "Channel").map(|channel| Some(channel.attribute("Name")?.to_owned())).collect();
    let stack = Stack {
        space: voxel_size(first).map(|(size, unit)| Space::calibrated(size, unit)),
        time_step: time_step(first),
        channel_names: names.unwrap_or_default(),
        ..Stack::of_pages(pages, [Axis::new(SERIES, images.len())].into_iter().chain(axes))
    };
    Ok(Some((stack, Extras(images.into_iter().map(kept_of).collect()))))
}

/// Those of the pages, slowest first. `samples` of the channels share a page.
fn axes_of(pixels: Node, samples: usize) -> [Axis; 3] {
    let order = pixels.attribute("DimensionOrder").unwrap_or("XYCZT");
    let mut letters = LETTERS;
    letters.sort_by_key(|&(letter, _)| std::cmp::Reverse(order.find(letter)));
    letters.map(|(letter, name)| {
        let length = number::<usize>(pixels, &format!("Size{letter}")).unwrap_or(1);
        Axis::new(name, (if letter == 'C' { length / samples } else { length }).max(1))
    })
}

/// In the unit of its width.
fn voxel_size(pixels: Node) -> Option<([Option<f64>; 3], Unit)> {
    let unit =
        |axis: char| Unit::named(pixels.attribute(&*format!("PhysicalSize{axis}Unit")).unwrap_or("um"));
    let size = |axis: char| {
        Some(number::<f64>(pixels, &format!("PhysicalSize{axis}"))? * unit(axis).in_units_of(&unit('X'))?)
    };
    let sizes = ['X', 'Y', 'Z'].map(size);
    (sizes != [None; 3]).then(|| (sizes, unit('X')))
}

fn time_step(pixels: Node) -> Option<f64> {
    let unit = seconds_in(pixels.attribute("TimeIncrementUnit").unwrap_or("s"))?;
    Some(number::<f64>(pixels, "TimeIncrement")? * unit).filter(|step| step.is_normal())
}

fn kept_of(pixels: Node) -> (Option<String>, Vec<Attributes>) {
    let kept = |channel: Node| {
        CHANNEL_ATTRIBUTES
            .iter()
            .filter_map(|&name| Some((name.to_owned(), channel.attribute(name)?.to_owned())))
            .collect()
    };
    let name = pixels.parent().and_then(|image| image.attribute("Name"));
    (name.map(str::to_owned), children(pixels, "Channel").map(kept).collect())
}

/// The page of every plane of every image, in order. Every page must be one plane.
fn pages_of(images: &[Node], axes: &[Axis; 3], listed: &[Listed]) -> Result<Vec<Page>> {
    let planes = axes.iter().fold(1, |planes: usize, axis| planes.saturating_mul(axis.len));
    let claimed = planes.saturating_mul(images.len());
    if claimed != listed.len() {
        refuse!("its OME-XML describes {claimed} planes, and the file has {} pages, so it may be one file of a set", listed.len();
            "join the set into one file with bfconvert");
    }
    let mut directories: Vec<usize> = listed.iter().map(|one| one.number).collect();
    for (&pixels, directories) in images.iter().zip(directories.chunks_mut(planes)) {
        for block in children(pixels, "TiffData") {
            let letter = |name: char| LETTERS.iter().find(|pair| pair.1 == name).map_or(name, |pair| pair.0);
            let start = |axis: &Axis| {
                number::<usize>(block, &format!("First{}", letter(axis.name))).unwrap_or(0).min(axis.len)
            };
            let plane = axes.iter().fold(0, |plane, axis| plane * axis.len + start(axis));
            // The schema's defaults: one plane where a directory is named, and else all of them.
            let first = number::<u32>(block, "IFD").map(|first| first as usize);
            let count = number(block, "PlaneCount")
                .or(number(block, "NumPlanes"))
                .unwrap_or(first.map_or(planes, |_| 1));
            directories
                .iter_mut()
                .skip(plane)
                .take(count)
                .zip(first.unwrap_or(0)..)
                .for_each(|(slot, directory)| *slot = directory);
        }
    }
    let mut unused: HashMap<usize, &Page> = listed.iter().map(|one| (one.number, &one.page)).collect();
    let pages = directories.iter().map(|number| unused.remove(number).cloned()).collect::<Option<_>>();
    pages.ok_or_else(|| damaged("its OME-XML does not give each plane a page of its own"))
}

/// Whether OME can describe the axes in their order. Axes that have no meaning become series, and so must come first.
pub(super) fn holds(info: &Info) -> bool {
    let is_other =
        page_axes(info).into_iter().filter(|axis| axis.len > 1).map(|axis| axis.role() == Role::Other);
    type_name(info).is_some() && is_other.is_sorted_by(|before, after| *before || !after)
}

fn type_name(info: &Info) -> Option<&'static str> {
    use DType::*;
    let names = [
        (U8, "uint8"),
        (I8, "int8"),
        (U16, "uint16"),
        (I16, "int16"),
        (U32, "uint32"),
        (I32, "int32"),
        (F32, "float"),
        (F64, "double"),
    ];
    names.into_iter().find(|&(dtype, _)| dtype == info.dtype || info.dtype == Bool).map(|(_, name)| name)
}

pub(super) fn describe(info: &Info, extras: Option<&Extras>) -> Result<String> {
    let planes: usize = LETTERS.iter().map(|&(_, name)| pages_along(info, name)).product();
    let mut writer = Writer::new(br#"<?xml version="1.0" encoding="UTF-8"?>"#.to_vec());
    let root = writer.create_element("OME").with_attributes([("xmlns", NAMESPACE), ("Creator", "upsamp")]);
    root.write_inner_content(|writer| {
        (0..info.planes() * info.lengths()[0] / planes)
            .try_for_each(|image| write_image(writer, info, image, planes, extras))
    })?;
    Ok(String::from_utf8(writer.into_inner())?)
}

fn write_image(
    writer: &mut Writer<Vec<u8>>,
    info: &Info,
    image: usize,
    planes: usize,
    extras: Option<&Extras>,
) -> std::io::Result<()> {
    let (name, kept) = extras.and_then(|extras| extras.0.get(image)).cloned().unwrap_or_default();
    let own = attributes([("ID", Some(format!("Image:{image}"))), ("Name", name)]);
    let place =
        attributes([("IFD", Some((image * planes).to_string())), ("PlaneCount", Some(planes.to_string()))]);
    writer.create_element("Image").with_attributes(borrowed(&own)).write_inner_content(|writer| {
        let pixels = pixels_attributes(info, image);
        let pixels = writer.create_element("Pixels").with_attributes(borrowed(&pixels)).write_inner_content(
            |writer| {
                for channel in 0..pages_along(info, 'C') {
                    let all = channel_attributes(info, [image, channel], &kept);
                    writer.create_element("Channel").with_attributes(borrowed(&all)).write_empty()?;
                }
                writer.create_element("TiffData").with_attributes(borrowed(&place)).write_empty().map(drop)
            },
        );
        pixels.map(drop)
    })?;
    Ok(())
}

fn pixels_attributes(info: &Info, image: usize) -> Attributes {
    let [_, height, width] = info.lengths();
    let mut letters = LETTERS;
    letters.sort_by_key(|&(_, name)| {
        std::cmp::Reverse(page_axes(info).iter().position(|axis| axis.name == name))
    });
    let sizes = [
        width,
        height,
        pages_along(info, 'D'),
        pages_along(info, 'C') * info.channels(),
        pages_along(info, 'T'),
    ];
    let mut all = attributes([
        ("ID", Some(format!("Pixels:{image}"))),
        ("DimensionOrder", Some(format!("XY{}", String::from_iter(letters.map(|pair| pair.0))))),
        ("Type", type_name(info).map(str::to_owned)),
        ("Interleaved", (info.channels() > 1).then(|| "true".to_owned())),
        ("TimeIncrement", info.time_step.map(|seconds| seconds.to_string())),
    ]);
    all.extend("XYZCT".chars().zip(sizes).map(|(axis, size)| (format!("Size{axis}"), size.to_string())));
    if let Some(space) = info.space.as_ref().filter(|space| space.is_measured())
        && let Some(unit) = space.unit().filter(|unit| unit.metres().is_some())
    {
        let symbol = SYMBOLS.iter().find(|pair| pair.0 == unit.name()).map_or(unit.name(), |pair| pair.1);
        for (axis, size) in
            "XYZ".chars().zip(space.voxel_size()).filter_map(|(axis, size)| Some((axis, size?)))
        {
            all.extend([
                (format!("PhysicalSize{axis}"), size.to_string()),
                (format!("PhysicalSize{axis}Unit"), symbol.to_owned()),
            ]);
        }
    }
    all
}

/// `kept` are the channels of the input's image, which count only if there are as many.
fn channel_attributes(info: &Info, [image, channel]: [usize; 2], kept: &[Attributes]) -> Attributes {
    let count = pages_along(info, 'C');
    let mut all = attributes([
        ("ID", Some(format!("Channel:{image}:{channel}"))),
        ("SamplesPerPixel", Some(info.channels().to_string())),
    ]);
    all.extend(kept.get(channel).filter(|_| kept.len() == count).cloned().unwrap_or_default());
    if image == 0 && info.channel_names.len() == count {
        all.retain(|(key, _)| key != "Name");
        // XML has no way to write most control characters.
        all.push(("Name".to_owned(), info.channel_names[channel].replace(char::is_control, " ")));
    }
    all
}

fn attributes<const N: usize>(pairs: [(&str, Option<String>); N]) -> Attributes {
    pairs.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

fn borrowed(attributes: &Attributes) -> impl Iterator<Item = (&str, &str)> {
    attributes.iter().map(|(key, value)| (key.as_str(), value.as_str()))
}
