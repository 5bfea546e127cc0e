//! ImageJ's description, which is lines of `key=value`, and its two tags of labels and colour tables.

use std::collections::BTreeMap;

use anyhow::Result;

use super::pages::{Listed, behind_one_directory};
use super::pixels::Page;
use super::stack::{Stack, page_axes, pages_along, seconds_in};
use crate::format::ifd::{BYTE, Directory, Entry, tag};
use crate::format::stream::swap_bytes;
use crate::image::{Affine, Axis, Frame, Info, Resolution, Space, Unit};
use crate::problem::refuse;

pub(super) const START: &str = "ImageJ=";
/// The only order of axes that ImageJ reads.
const ORDER: &str = "TDCHWS";
/// The keys that hold whatever becomes of the image.
const DISPLAY_KEYS: [&str; 3] = ["mode", "loop", "fps"];
const TIME_KEYS: [&str; 2] = ["finterval", "tunit"];
/// The calibration function, its coefficients and its unit, and the range that is displayed.
const VALUE_KEYS: [&str; 11] = ["cf", "c0", "c1", "c2", "c3", "c4", "c5", "vunit", "zeroclip", "min", "max"];
const ORIGIN_KEYS: [&str; 3] = ["xorigin", "yorigin", "zorigin"];

/// The names of the kinds of entry in the metadata tag.
const MAGIC: u32 = u32::from_be_bytes(*b"IJIJ");
const LABELS: u32 = u32::from_be_bytes(*b"labl");
const RANGES: u32 = u32::from_be_bytes(*b"rang");
const COLOUR_TABLES: u32 = u32::from_be_bytes(*b"luts");

#[derive(Default)]
pub(super) struct Extras {
    settings: BTreeMap<String, String>,
    /// The entries of the metadata tag by their kind, little-endian.
    entries: BTreeMap<u32, Vec<Vec<u8>>>,
}

impl Extras {
    pub(super) fn parse(text: &str, directory: &Directory, big_endian: bool) -> Self {
        let settings = text.lines().filter_map(|line| line.split_once('='));
        let settings = settings.map(|(key, value)| (key.to_owned(), value.trim().to_owned())).collect();
        Self { settings, entries: read_entries(directory, big_endian).unwrap_or_default() }
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.settings.get(key).map(String::as_str)
    }

    fn number(&self, key: &str) -> Option<f64> {
        self.text(key)?.parse().ok()
    }

    pub(super) fn stack(&self, listed: &[Listed], resolution: Option<Resolution>) -> Result<Stack> {
        let length = |key: &str| self.number(key).map_or(1, |length| (length as usize).max(1));
        let lengths = [("c", 'C', "channels"), ("z", 'D', "slices"), ("t", 'T', "frames")];
        // The order names the fastest axis first.
        let order = self.text("order").unwrap_or("czt").to_lowercase();
        let mut axes = lengths.map(|(letter, name, key)| (order.find(letter), Axis::new(name, length(key))));
        axes.sort_by_key(|&(place, _)| std::cmp::Reverse(place));
        let described = axes.iter().fold(1, |pages: usize, (_, axis)| pages.saturating_mul(axis.len));
        let pages = pages(listed, self.number("images").map_or(described, |images| images as usize))?;
        // As ImageJ does, lengths that do not account for the pages are ignored.
        let stack = if described == pages.len() {
            Stack::of_pages(pages, axes.map(|(_, axis)| axis))
        } else {
            Stack::undescribed(pages)
        };
        let has_depth = stack.axes.iter().any(|axis| axis.name == 'D');
        Ok(Stack {
            shown_as: Some(ORDER),
            space: self.space(resolution, has_depth),
            time_step: self.time_step(),
            channel_names: self.channel_names(length("channels")).unwrap_or_default(),
            calibration: self.straight_line(),
            ..stack
        })
    }

    fn space(&self, resolution: Option<Resolution>, has_depth: bool) -> Option<Space> {
        let named = |key: &str| {
            self.text(key).map(|name| Unit::named(&name.replace("\\u00B5", "u").replace("\\u00C5", "\u{c5}")))
        };
        let stated = named("unit").filter(|unit| !unit.name().starts_with("pixel"));
        let spacing = self.number("spacing").or(has_depth.then_some(1.0));
        let [width, height] =
            resolution.as_ref().map_or([1.0; 2], |resolution| resolution.density.map(f64::recip));
        let is_calibrated = stated.is_some() || self.number("spacing").is_some();
        let unit = stated.or(resolution.and_then(|resolution| resolution.unit));
        let factor = |key: &str| named(key).and_then(|own| own.in_units_of(unit.as_ref()?)).unwrap_or(1.0);
        let size =
            [Some(width), Some(height * factor("yunit")), spacing.map(|spacing| spacing * factor("zunit"))];
        is_calibrated.then(|| Space::sized(Frame::Calibrated, size, unit))
    }

    fn time_step(&self) -> Option<f64> {
        Some(self.number("finterval")? * seconds_in(self.text("tunit").unwrap_or("sec"))?)
            .filter(|step| step.is_normal())
    }

    /// Function 0 is c0 + c1·x.
    fn straight_line(&self) -> Option<[f64; 2]> {
        self.number("cf").filter(|&function| function == 0.0)?;
        Some([
            self.number("c1").filter(|slope| slope.is_normal())?,
            self.number("c0").filter(|at| at.is_finite())?,
        ])
    }

    /// Labels belong to pages, so they name channels only if they repeat with them.
    fn channel_names(&self, channels: usize) -> Option<Vec<String>> {
        let labels = self.entries.get(&LABELS).filter(|_| channels > 1)?;
        let names =
            labels.get(..channels).filter(|names| labels.chunks(channels).all(|next| next == *names))?;
        let text = |label: &Vec<u8>| {
            String::from_utf16_lossy(&bytemuck::pod_collect_to_vec(&label[..label.len() & !1]))
        };
        Some(names.iter().map(text).collect())
    }
}

fn pages(listed: &[Listed], claimed: usize) -> Result<Vec<Page>> {
    match listed {
        [only] if claimed > 1 => behind_one_directory(&only.page, claimed),
        _ if claimed > listed.len() => {
            refuse!(Damaged: "its description speaks of {claimed} pages, and the file lists {}", listed.len(); "copy or export it again")
        }
        _ => Ok(listed.iter().map(|one| one.page.clone()).collect()),
    }
}

/// One tag has the length of each piece of the other. The first piece lists kinds, and how many
/// pieces each has. Only the kinds that a resize leaves true are kept: not outlines and overlays.
fn read_entries(directory: &Directory, big_endian: bool) -> Option<BTreeMap<u32, Vec<Vec<u8>>>> {
    let mut rest = &directory.get(tag::IMAGEJ_METADATA)?.value[..];
    let mut pieces =
        directory.get(tag::IMAGEJ_BYTE_COUNTS)?.iter_numbers().map(|len| rest.split_off(..len as usize));
    let mut next = |number_size: usize| {
        let mut piece = pieces.next()??.to_vec();
        swap_bytes(&mut piece, if big_endian { number_size } else { 1 });
        Some(piece)
    };
    let header: Vec<u32> = next(4)?.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    let mut entries = BTreeMap::new();
    for &[kind, count] in header.strip_prefix(&[MAGIC])?.as_chunks().0 {
        let number_size =
            [(LABELS, 2), (RANGES, 8), (COLOUR_TABLES, 1)].into_iter().find(|known| known.0 == kind);
        let pieces =
            (0..count).map(|_| next(number_size.map_or(1, |known| known.1))).collect::<Option<_>>()?;
        entries.extend(number_size.map(|_| (kind, pieces)));
    }
    Some(entries)
}

/// Whether ImageJ's dialect can describe the axes in their order.
pub(super) fn holds(info: &Info) -> bool {
    let places: Option<Vec<usize>> = page_axes(info).iter().map(|axis| "TDC".find(axis.name)).collect();
    places.is_some_and(|places| places.is_sorted())
        && (info.channels() == 1 || info.channels() >= 3 && !info.colour.bands)
}

/// The tags of the first page. `extras` are those of the input, whose grid has `moved`.
pub(super) fn tags(info: &Info, extras: Option<&Extras>, moved: Affine) -> Vec<Entry> {
    let none = Extras::default();
    let extras = extras.unwrap_or(&none);
    let [channels, slices, frames] = ['C', 'D', 'T'].map(|name| pages_along(info, name));
    let mut lines = vec![format!("{START}1.11a"), format!("images={}", channels * slices * frames)];
    let lengths = [("channels", channels), ("slices", slices), ("frames", frames)];
    lines.extend(
        lengths.iter().filter(|(_, length)| *length > 1).map(|(key, length)| format!("{key}={length}")),
    );
    lines.extend((channels * frames > 1).then(|| "hyperstack=true".to_owned()));
    if let Some(space) = info.space.as_ref().filter(|space| space.has_voxels()) {
        lines.extend(space.unit().map(|unit| format!("unit={}", unit.name().replace(char::is_control, " "))));
        lines.extend(space.voxel_size()[2].map(|spacing| format!("spacing={spacing}")));
    }
    let same_time = info.time_step == extras.time_step();
    lines.extend(info.time_step.filter(|_| !same_time).map(|seconds| format!("finterval={seconds}")));
    let kept = [
        &DISPLAY_KEYS[..],
        if same_time { &TIME_KEYS } else { &[] },
        if info.values.remapped { &[] } else { &VALUE_KEYS },
    ];
    lines.extend(kept.concat().into_iter().filter_map(|key| Some(format!("{key}={}", extras.text(key)?))));
    lines.extend((0..3).filter_map(|axis| moved_origin(extras, moved, axis)));
    let description = Entry::text(tag::DESCRIPTION, &(lines.join("\n") + "\n"));
    [description]
        .into_iter()
        .chain(metadata_tags(info, extras, channels * slices * frames).into_iter().flatten())
        .collect()
}

/// The origin is counted in pixels from the first one's outer edge.
fn moved_origin(extras: &Extras, moved: Affine, axis: usize) -> Option<String> {
    let old = moved.main_direction(axis);
    let (origin, row) = (extras.number(ORIGIN_KEYS[old])?, moved.0[old]);
    Some(format!("{}={}", ORIGIN_KEYS[axis], (origin - 0.5 - row[3]) / row[axis] + 0.5))
}

fn metadata_tags(info: &Info, extras: &Extras, pages: usize) -> Option<[Entry; 2]> {
    let mut entries = extras.entries.clone();
    entries.retain(|&kind, pieces| {
        kind == COLOUR_TABLES
            || kind == RANGES && !info.values.remapped
            || kind == LABELS && pieces.len() == pages
    });
    if info.channel_names.len() == pages_along(info, 'C') {
        let label = |name: &String| name.encode_utf16().flat_map(u16::to_le_bytes).collect();
        entries.insert(LABELS, info.channel_names.iter().cycle().take(pages).map(label).collect());
    }
    let kinds = entries.iter().flat_map(|(&kind, pieces)| [kind, pieces.len() as u32]);
    let header: Vec<u8> = [MAGIC].into_iter().chain(kinds).flat_map(u32::to_le_bytes).collect();
    let pieces: Vec<&[u8]> =
        [&header].into_iter().chain(entries.values().flatten()).map(Vec::as_slice).collect();
    let lengths: Vec<usize> = pieces.iter().map(|piece| piece.len()).collect();
    (!entries.is_empty()).then(|| {
        [
            Entry::longs(tag::IMAGEJ_BYTE_COUNTS, &lengths),
            Entry::new(tag::IMAGEJ_METADATA, BYTE, &pieces.concat()),
        ]
    })
}
