//! Writes a header, with what still holds of the input's, and the voxels.

use anyhow::Result;

use super::header::{AXIS_FIELDS, Entries, Header, type_name, vector};
use super::read::Record;
use super::segments::{self, Regridded};
use crate::format::deflate::write_gzip;
use crate::format::voxels::payload::compresses;
use crate::format::voxels::position::{LPS, coordinates, flipped, in_ras, measured};
use crate::format::voxels::pumps::{InFileOrder, Tapped};
use crate::format::voxels::text::{describes_grid, joined};
use crate::format::voxels::{detached, order};
use crate::format::{Band, Encoding, Pump, Sink};
use crate::image::{Affine, Axis, Frame, Info, Role, Unit};

pub(super) fn write(info: &Info, encoding: Encoding, sinks: &mut [Sink], pump: &mut dyn Pump) -> Result<()> {
    let (writer, is_gzipped) = (Writer::new(info)?, compresses(encoding));
    let data_file = sinks.get(1).map(|sink| detached::name_of(sink.path())).transpose()?;
    let lines = || writer.lines(is_gzipped, data_file.as_deref());
    // Extents are known only after the voxels. A blank comment keeps room for them until then.
    let growth: usize =
        writer.regridded.iter().zip(writer.header()).map(|(segments, old)| segments.growth(old)).sum();
    let first = lines();
    let first_len: usize = first.iter().map(String::len).sum();
    let header = |mut lines: Vec<String>| {
        if growth > 0 {
            let room = first_len + growth - lines.iter().map(String::len).sum::<usize>();
            lines.insert(lines.len() - 1, format!("#{}", " ".repeat(room)));
        }
        lines.join("\n") + "\n"
    };
    sinks[0].write_all(header(first).as_bytes())?;
    let measure = |band: &mut Band| writer.regridded.iter().for_each(|segments| segments.measure(band));
    let mut pump = InFileOrder { pump: &mut Tapped { pump, tap: &measure }, info, listed: &writer.axes };
    let voxels = &mut *sinks[usize::from(data_file.is_some())];
    if is_gzipped {
        write_gzip(&[], Some(&mut pump), encoding, voxels)?
    } else {
        pump.copy_to(voxels)?
    }
    if growth > 0 {
        sinks[0].rewind()?;
        sinks[0].write_all(header(lines()).as_bytes())?;
    }
    Ok(())
}

/// The coordinates in which a position is written.
struct Coordinates {
    /// The field that names them.
    field: String,
    /// One for each.
    origin: Vec<f64>,
    affine: Affine,
    /// Whether they are the input's.
    are_kept: bool,
}

struct Writer<'a> {
    info: &'a Info,
    /// With where the new grid lies on its own.
    input: Option<(&'a Record, Affine)>,
    /// Fastest first.
    axes: Vec<Axis>,
    coordinates: Option<Coordinates>,
    /// Only where an input's grid has changed.
    regridded: Option<Regridded<'a>>,
}

impl<'a> Writer<'a> {
    fn new(info: &'a Info) -> Result<Self> {
        let input = info.native::<Record>();
        let old_axes = input.map(|(record, _)| &record.axes[..]);
        let rank = order::spatial_rank(info, old_axes);
        let is_placed = measured(info).is_some_and(|space| space.frame() == Frame::Anatomical);
        let coordinates = is_placed.then(|| Coordinates::new(info, rank)).transpose()?;
        let rank = coordinates.as_ref().map_or(rank, |coordinates| coordinates.origin.len().min(3));
        let axes = order::listed(info, rank, old_axes);
        let has_changed = |(record, moved): &(&Record, Affine)| {
            *moved != Affine::IDENTITY || order::lengths(&record.axes) != order::lengths(&axes)
        };
        let regridded = input.filter(has_changed).map(|(record, _)| Regridded::new(&record.header, info));
        Ok(Self { info, input, axes, coordinates, regridded })
    }

    fn header(&self) -> Option<&'a Header> {
        self.input.map(|(record, _)| &record.header)
    }

    fn lines(&self, is_gzipped: bool, data_file: Option<&str>) -> Vec<String> {
        let kept = |name: &str| Some(format!("{name}: {}", self.header()?.field(name)?));
        let are_coordinates_kept = self.coordinates.as_ref().is_some_and(|coordinates| coordinates.are_kept);
        let frame = kept("measurement frame").filter(|_| are_coordinates_kept);
        // Version 5 adds the measurement frame, and nothing else.
        let mut lines = vec![if frame.is_some() { "NRRD0005" } else { "NRRD0004" }.to_owned()];
        lines.extend(self.header().iter().flat_map(|header| header.comments.clone()));
        lines.extend([
            format!("type: {}", type_name(self.info.dtype)),
            format!("dimension: {}", self.axes.len()),
        ]);
        lines.extend(self.coordinates.iter().map(|coordinates| coordinates.field.clone()));
        lines.extend(self.axis_lines());
        lines.push("endian: little".to_owned());
        lines.push(format!("encoding: {}", if is_gzipped { "gzip" } else { "raw" }));
        if let Some(Coordinates { origin, .. }) = &self.coordinates {
            lines.push(format!("space origin: ({})", joined(origin.iter().copied(), ",")));
            lines.extend(kept("space units").filter(|_| are_coordinates_kept).map(|_| self.space_units()));
        }
        lines.extend(frame.into_iter().chain(kept("content")));
        if !self.info.values.remapped {
            lines.extend(["sample units", "old min", "old max"].into_iter().filter_map(kept));
        }
        lines.extend(self.pair_lines());
        lines.push(data_file.map_or(String::new(), |name| format!("data file: {name}")));
        lines
    }

    /// The input's, but with its first unit for all of space, as the affine has it.
    fn space_units(&self) -> String {
        let units = self.header().map(Header::space_units).unwrap_or_default();
        let quoted = |n: usize| format!("\"{}\"", units[if n < 3 { 0 } else { n }]);
        format!("space units: {}", (0..units.len()).map(quoted).collect::<Vec<_>>().join(" "))
    }

    fn axis_lines(&self) -> Vec<String> {
        let entries_of = |&axis: &Axis| {
            let mut entries =
                axis.column().map_or_else(|| self.other_entries(axis), |n| self.spatial_entries(n));
            entries.insert("sizes", axis.len.to_string());
            entries
        };
        let axes: Vec<Entries> = self.axes.iter().map(entries_of).collect();
        let line = |(name, unknown): (&str, &str)| {
            let entries: Vec<&str> =
                axes.iter().map(|axis| axis.get(name).map_or(unknown, |entry| entry)).collect();
            axes.iter().any(|axis| axis.contains_key(name)).then(|| format!("{name}: {}", entries.join(" ")))
        };
        AXIS_FIELDS.into_iter().filter_map(line).collect()
    }

    /// The entries of the input's axis that is `wanted`.
    fn old_entries(&self, wanted: impl Fn(Axis) -> bool) -> Option<Entries> {
        let (record, _) = self.input?;
        record.axes.iter().position(|&axis| wanted(axis)).map(|place| record.entries[place].clone())
    }

    fn spatial_entries(&self, column: usize) -> Entries {
        let moved = self.input.map_or(Affine::IDENTITY, |(_, moved)| moved);
        let mut entries =
            self.old_entries(|old| old.column() == Some(moved.main_direction(column))).unwrap_or_default();
        entries.retain(|&name, _| match name {
            "thicknesses" => moved.step(column) == 1.0,
            _ => ["kinds", "centerings", "labels"].contains(&name),
        });
        entries.entry("kinds").or_insert_with(|| "domain".to_owned());
        if let Some(Coordinates { affine, origin, .. }) = &self.coordinates {
            let parts = affine.column(column).into_iter().chain(std::iter::repeat(0.0)).take(origin.len());
            entries.insert("space directions", format!("({})", joined(parts, ",")));
        } else if let Some(space) = measured(self.info)
            && let Some(size) = space.voxel_size()[column]
        {
            entries.insert("spacings", joined([size], ""));
            entries.extend(space.unit().map(|unit| ("units", quoted(unit.name()))));
        }
        entries
    }

    fn other_entries(&self, axis: Axis) -> Entries {
        let mut entries = self.old_entries(|old| old == axis).unwrap_or_default();
        let has_time = self.coordinates.as_ref().is_some_and(|coordinates| coordinates.origin.len() > 3);
        if !has_time && entries.remove("space directions").is_some() {
            entries.clear();
        }
        let kind = match (axis.name, axis.len) {
            ('C', 2) => "complex",
            ('C', 3) => "RGB-color",
            ('C', 4) => "RGBA-color",
            ('C' | 'u', _) => "vector",
            _ if entries.contains_key("space directions") => "domain",
            // ITK refuses the kind "time" in a space of three coordinates.
            _ => "list",
        };
        if let Some(seconds) = self.info.time_step.filter(|_| axis.role() == Role::Time && entries.is_empty())
        {
            entries.extend([("spacings", joined([seconds], "")), ("units", quoted("s"))]);
        }
        entries.entry("kinds").or_insert_with(|| kind.to_owned());
        entries
    }

    fn pair_lines(&self) -> Vec<String> {
        let Some((record, _)) = self.input else { return Vec::new() };
        let has_other_values = self.info.values.remapped || !keeps_other_axes(record, self.info);
        let describes_values =
            |key: &str| segments::is_own_key(key) || key.starts_with("DWMRI_") || key == "modality";
        let line = |(key, value): &(String, String)| match &self.regridded {
            _ if has_other_values && describes_values(key) => None,
            Some(_) if describes_grid(key) => None,
            Some(regridded) => Some(format!("{key}:={}", regridded.value(key, value))),
            None => Some(format!("{key}:={value}")),
        };
        record.header.pairs.iter().filter_map(line).collect()
    }
}

/// Whether `info` has the input's layers, gradients or time points.
fn keeps_other_axes(record: &Record, info: &Info) -> bool {
    let listed = order::listed(info, 0, None);
    record.axes.iter().filter(|axis| axis.role() != Role::Space).all(|axis| listed.contains(axis))
}

impl Coordinates {
    /// The input's where they still serve, since its measurement frame and its gradients are given in
    /// them. Otherwise LPS in millimetres, which is what ITK takes any file to be in.
    fn new(info: &Info, rank: usize) -> Result<Self> {
        let record = info.native::<Record>().map(|(record, _)| record);
        let blank = Header::default();
        let header = record.map_or(&blank, |record| &record.header);
        let (old_count, unit) = (header.space_dimension()?, header.unit());
        let needed = coordinates(&in_ras(info, &unit), rank);
        let kept_count = old_count.filter(|&count| match count {
            ..=3 => count >= needed,
            _ => record.is_some_and(|record| keeps_other_axes(record, info)),
        });
        let Some(count) = kept_count else {
            let affine = flipped(in_ras(info, &Unit::millimetre()), LPS);
            let field = if needed == 3 {
                "space: left-posterior-superior".to_owned()
            } else {
                format!("space dimension: {needed}")
            };
            return Ok(Self { field, origin: affine.column(3)[..needed].to_vec(), affine, are_kept: false });
        };
        let affine = flipped(in_ras(info, &unit), header.signs()?);
        let old_origin =
            header.field("space origin").map(|text| vector("space origin", text, count)).transpose()?;
        let mut origin = old_origin.unwrap_or_else(|| vec![0.0; count]);
        origin.iter_mut().zip(affine.column(3)).for_each(|(part, new)| *part = new);
        let field = header
            .field("space")
            .map_or(format!("space dimension: {count}"), |name| format!("space: {name}"));
        Ok(Self { field, origin, affine, are_kept: true })
    }
}

/// A string of a field. The format can escape a quote there, but not a line break.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace(|c: char| c.is_control() || c == '\\', " ").replace('"', "\\\""))
}
