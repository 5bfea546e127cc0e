//! Writes a header, with what still holds of the input's, and the voxels.

use anyhow::Result;

use super::header::{BIG_ENDIAN, DIRECTIONS, ORIGIN, SPACING, type_name};
use super::read::Record;
use crate::format::deflate::write_zlib;
use crate::format::voxels::payload::compresses;
use crate::format::voxels::position::{LPS, coordinates, flipped, in_ras};
use crate::format::voxels::pumps::InFileOrder;
use crate::format::voxels::text::{describes_grid, joined};
use crate::format::voxels::{detached, order};
use crate::format::{Encoding, Pump, Sink};
use crate::image::{Affine, Axis, Info, Role, Space, Unit};

/// The keys, beside those with several spellings, that are written anew or not at all.
const NOT_COPIED: &str = "ObjectType NDims BinaryData CompressedData CompressedDataSize AnatomicalOrientation \
    DimSize HeaderSize ElementNumberOfChannels ElementNBits ElementMin ElementMax ElementType ElementDataFile";

pub(super) fn write(info: &Info, encoding: Encoding, sinks: &mut [Sink], pump: &mut dyn Pump) -> Result<()> {
    let writer = Writer::new(info);
    let data_file = sinks.get(1).map(|sink| detached::name_of(sink.path())).transpose()?;
    let header = |compressed_len| writer.lines(compressed_len, data_file.as_deref()).join("\n") + "\n";
    let (mut pump, voxels) = (InFileOrder { pump, info, listed: &writer.axes }, sinks.len() - 1);
    if !compresses(encoding) {
        sinks[0].write_all(header(None).as_bytes())?;
        return pump.copy_to(sinks[voxels]);
    }
    // ITK needs the compressed size, so the header is written again once that is known.
    sinks[0].write_all(header(Some(0)).as_bytes())?;
    let compressed_len = write_zlib(&mut pump, encoding, sinks[voxels])?;
    sinks[0].rewind()?;
    Ok(sinks[0].write_all(header(Some(compressed_len)).as_bytes())?)
}

struct Writer<'a> {
    info: &'a Info,
    /// With where the new grid lies on its own.
    input: Option<(&'a Record, Affine)>,
    /// Fastest first. One in front of i is the channels.
    axes: Vec<Axis>,
    /// Into LPS.
    affine: Affine,
}

impl<'a> Writer<'a> {
    fn new(info: &'a Info) -> Self {
        let input = info.native::<Record>();
        // ITK takes any file to be in millimetres, so only an input's own unit is worth keeping.
        let unit = input.map_or_else(Unit::millimetre, |(record, _)| record.header.unit());
        let (affine, old_axes) =
            (flipped(in_ras(info, &unit), LPS), input.map(|(record, _)| &record.axes[..]));
        let mut axes =
            order::listed(info, coordinates(&affine, order::spatial_rank(info, old_axes)), old_axes);
        // Only its place tells what a dimension is, so a series needs all three of space in front of it.
        if axes.last().is_some_and(|last| last.role() != Role::Space) {
            axes = order::listed(info, 3, old_axes);
        }
        Self { info, input, axes, affine }
    }

    fn lines(&self, compressed_len: Option<u64>, data_file: Option<&str>) -> Vec<String> {
        /// The digits of the largest u64, so that the header's length does not depend on the size.
        const SIZE_WIDTH: usize = 20;
        let (channels, dimensions) = self.axes.split_at(usize::from(self.axes[0].name != 'i'));
        let mut lines = vec![
            "ObjectType = Image".to_owned(),
            format!("NDims = {}", dimensions.len()),
            "BinaryData = True".to_owned(),
            "BinaryDataByteOrderMSB = False".to_owned(),
            format!("CompressedData = {}", if compressed_len.is_some() { "True" } else { "False" }),
        ];
        lines.extend(compressed_len.map(|len| format!("CompressedDataSize = {len:<SIZE_WIDTH$}")));
        lines.extend(self.position_lines(dimensions));
        lines.extend(self.kept_lines(dimensions.len()));
        lines.push(format!("DimSize = {}", joined(dimensions.iter().map(|axis| axis.len as f64), " ")));
        lines.extend(channels.iter().map(|axis| format!("ElementNumberOfChannels = {}", axis.len)));
        lines.push(format!("ElementType = {}", type_name(self.info.dtype)));
        lines.push(format!("ElementDataFile = {}", data_file.unwrap_or("LOCAL")));
        lines
    }

    fn position_lines(&self, dimensions: &[Axis]) -> Vec<String> {
        let (affine, rank) = (&self.affine, dimensions.len());
        let part = |axis: usize, row: usize| match axis.max(row) {
            ..3 => affine.0[row][axis] / affine.step(axis),
            _ => f64::from(u8::from(axis == row)),
        };
        let matrix = (0..rank).flat_map(|axis| (0..rank).map(move |row| part(axis, row)));
        let placed: Vec<[f64; 2]> = dimensions.iter().map(|&axis| self.spacing_and_origin(axis)).collect();
        let mut lines = vec![
            format!("TransformMatrix = {}", joined(matrix, " ")),
            format!("Offset = {}", joined(placed.iter().map(|axis| axis[1]), " ")),
            format!("ElementSpacing = {}", joined(placed.iter().map(|axis| axis[0]), " ")),
        ];
        // Its letters name the side that each axis comes from.
        let sides = Space::anatomical(flipped(*affine, LPS).scaled(-1.0)).orientation().filter(|_| rank == 3);
        lines.extend(sides.map(|sides| format!("AnatomicalOrientation = {sides}")));
        lines
    }

    fn spacing_and_origin(&self, axis: Axis) -> [f64; 2] {
        let old = self.input.and_then(|(record, _)| record.others.iter().find(|old| old.0 == axis));
        match (axis.column(), old) {
            (Some(column), _) => [self.affine.step(column), self.affine.0[column][3]],
            (None, Some(old)) => old.1,
            (None, None) => [self.info.time_step.filter(|_| axis.role() == Role::Time).unwrap_or(1.0), 0.0],
        }
    }

    /// The input's other lines, for a header of `rank` dimensions.
    fn kept_lines(&self, rank: usize) -> Vec<String> {
        let Some((record, moved)) = self.input else { return Vec::new() };
        let has_moved =
            moved != Affine::IDENTITY || order::lengths(&record.axes) != order::lengths(&self.axes);
        let spellings = [ORIGIN, DIRECTIONS, SPACING, BIG_ENDIAN].concat();
        let holds = |(key, value): &&(String, String)| match key.as_str() {
            key if spellings.contains(&key) || NOT_COPIED.split(' ').any(|own| own == key) => false,
            "CenterOfRotation" | "SequenceID" => value.split_whitespace().count() == rank,
            "ImagePosition" => !has_moved,
            key if key.starts_with("ElementToIntensityFunction") => !self.info.values.remapped,
            key => !(has_moved && describes_grid(key)),
        };
        record.header.pairs.iter().filter(holds).map(|(key, value)| format!("{key} = {value}")).collect()
    }
}
