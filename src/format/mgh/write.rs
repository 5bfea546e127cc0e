//! Writes a header, the voxels, and what still holds of the input's footer.

use anyhow::Result;

use super::footer::{Footer, Unchanged};
use super::header::{Geometry, Header, LABEL_INTENT};
use super::read::Record;
use crate::format::deflate::write_gzip;
use crate::format::stream::swap_bytes;
use crate::format::voxels::order;
use crate::format::voxels::position::in_ras;
use crate::format::voxels::pumps::{InFileOrder, Tapped};
use crate::format::{Band, Deliver, Encode, Encoding, Pump, Sink};
use crate::image::{Affine, Axis, Info, Unit};
use crate::problem::refuse;

/// Without a `gzip` encoding, the file is plain.
pub(super) fn write(info: &Info, gzip: Option<Encoding>, sink: Sink, pump: &mut dyn Pump) -> Result<()> {
    let header = header_for(info)?.serialise();
    // Every axis but those of space goes into the frames, and so do colours.
    let listed: Vec<Axis> = "ijktuvwC".chars().map(|name| Axis::new(name, info.axes.len_of(name))).collect();
    let swap = |band: &mut Band| swap_bytes(&mut band.samples, info.dtype.size());
    let voxels = &mut Tapped { pump: &mut InFileOrder { pump, info, listed: &listed }, tap: &swap };
    let mut pump = WithFooter { voxels, info };
    match gzip {
        Some(encoding) => write_gzip(&header, Some(&mut pump), encoding, sink),
        None => {
            sink.write_all(&header)?;
            pump.copy_to(sink)
        }
    }
}

/// The input's record, if it was an MGH file.
fn input_of(info: &Info) -> Option<(&Record, Unchanged)> {
    let (record, moved) = info.native::<Record>()?;
    let unchanged = Unchanged {
        grid: moved == Affine::IDENTITY && record.header.lengths == order::lengths(info.axes.stream()),
        order_of_axes: (0..3).all(|axis| moved.main_direction(axis) == axis),
        values: !info.values.remapped && record.header.frames == info.planes(),
    };
    Some((record, unchanged))
}

pub(super) fn header_for(info: &Info) -> Result<Header> {
    let (lengths, frames) = (order::lengths(info.axes.stream()), info.planes() * info.channels());
    if lengths.into_iter().chain([frames]).any(|len| i32::try_from(len).is_err()) {
        refuse!("MGH cannot hold {}", info.labelled_shape(); "write .nii.gz or .nrrd");
    }
    // A position that has not moved stays bit for bit, for tools that compare a scan's header with its mask's.
    let geometry = match info.space.as_ref().and_then(|space| space.native::<Header>()) {
        Some((header, moved)) if moved == Affine::IDENTITY && header.lengths == lengths => header.geometry,
        _ => Geometry::new(in_ras(info, &Unit::millimetre()), lengths),
    };
    let (intent, degrees_of_freedom) = match input_of(info) {
        // A warp needs the tags that describe its grid. No intent is added, since older readers refuse any.
        Some((Record { header, .. }, unchanged)) if unchanged.values => {
            let holds = unchanged.grid || header.intent == LABEL_INTENT;
            (if holds { header.intent } else { 0 }, header.degrees_of_freedom)
        }
        _ => (0, 0),
    };
    Ok(Header { intent, lengths, frames, dtype: info.dtype, degrees_of_freedom, geometry })
}

fn footer_for(info: &Info) -> Result<Footer> {
    let Some((record, unchanged)) = input_of(info) else {
        let mut footer = Footer::default();
        footer.repetition_time = info.time_step.map_or(0.0, |seconds| (seconds * 1e3) as f32);
        return Ok(footer);
    };
    let mut footer = record.footer()?.after(unchanged)?;
    if !unchanged.grid {
        let (affine, lengths) = (in_ras(info, &Unit::millimetre()), order::lengths(info.axes.stream()));
        footer.field_of_view =
            (0..3).map(|axis| affine.step(axis) * lengths[axis] as f64).fold(0.0, f64::max) as f32;
    }
    Ok(footer)
}

/// Adds the footer as a last band. By then the input has been read up to its own.
struct WithFooter<'a> {
    voxels: &'a mut dyn Pump,
    info: &'a Info,
}

impl Pump for WithFooter<'_> {
    fn pump(&mut self, granule: usize, encode: Encode, deliver: Deliver) -> Result<()> {
        self.voxels.pump(granule, encode, deliver)?;
        let mut band = Band::default();
        footer_for(self.info)?.serialise(&mut band.samples)?;
        encode(&mut band)?;
        deliver(&band)
    }
}
