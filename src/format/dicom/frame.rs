//! One slice of a volume: its place, its values and its pixels.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::attributes::Attributes;
use super::file::ImageFile;
use super::geometry::{Plane, Vector};
use super::layout::Layout;
use super::syntax::Syntax;
use super::tags;
use super::values::{Rescale, UNSCALED};
use super::{decode, values};
use crate::format::input::Input;
use crate::memory;
use crate::problem::{damaged, refuse};
use crate::sample::DType;
use crate::text::quoted;

pub(super) struct Frame {
    pub file: Arc<ImageFile>,
    pub layout: Layout,
    pub rescale: Rescale,
    pub plane: Option<Plane>,
    /// In millimetres, from one column to the next and from one row to the next.
    pub pixel_size: Option<[f64; 2]>,
    /// Only a lone slice needs it: otherwise positions tell.
    pub thickness: Option<f64>,
    /// The strength of the diffusion weighting.
    pub b_value: Option<f64>,
    pieces: Vec<Range<usize>>,
    /// The content of a deflated file of many frames, so that it is inflated only once.
    inflated: Option<Input>,
}

/// Names the file in an error, if the user named only its folder.
pub(super) fn in_file(file: &ImageFile) -> impl Fn(anyhow::Error) -> anyhow::Error {
    |error| match file.path.file_name().filter(|_| !file.is_named()) {
        Some(name) => error.context(format!("in {}", quoted(name.as_ref()))),
        None => error,
    }
}

pub(super) fn frames_of(file: &Arc<ImageFile>) -> Result<Vec<Frame>> {
    let common = &file.common;
    if common.lists(tags::IMAGE_TYPE, "MOSAIC") {
        refuse!("it is a mosaic, with the slices of a time series or a diffusion scan side by side"; "convert it with dcm2niix first");
    } else if file.has_value_table && !common.has(tags::RESCALE_SLOPE) {
        refuse!("its real values come from a table, which upsamp does not apply"; "convert it to NIfTI first, for example with pydicom");
    }
    let (layout, content, count) = (Layout::of(common)?, file.content()?, file.frame_count());
    let located = file.locate_frames(&content, &layout)?;
    ensure!(
        [0, count].contains(&file.per_frame.len()),
        damaged("it describes more or fewer frames than it has")
    );
    let inflated = Some(content).filter(|_| file.syntax == Syntax::Deflated && count > 1);
    let offsets = common.all_numbers(tags::GRID_FRAME_OFFSET_VECTOR).filter(|offsets| offsets.len() == count);
    let mut frames = memory::with_capacity(count)?;
    for (nth, pieces) in located.into_iter().enumerate() {
        let own = file.per_frame.get(nth);
        let stating = |tag| own.filter(|own| own.has(tag)).unwrap_or(common);
        let (spacings, plane) = ([tags::PIXEL_SPACING, tags::IMAGER_PIXEL_SPACING], plane_of(&stating)?);
        let spacing = spacings.iter().find_map(|&tag| stating(tag).numbers(tag));
        let thicknesses = [tags::SPACING_BETWEEN_SLICES, tags::SLICE_THICKNESS];
        frames.push(Frame {
            file: file.clone(),
            layout,
            rescale: if layout.channels == 1 { rescale_of(&stating)? } else { UNSCALED },
            plane: match &offsets {
                // A dose grid states its first frame's position, and how far along the normal each lies.
                Some(offsets) => plane.map(|plane| plane.moved(offsets[nth] - offsets[0])),
                None => plane.filter(|_| count == 1 || own.is_some()),
            },
            // The distance between rows comes first.
            pixel_size: spacing
                .map(|[down, across]| [across, down])
                .filter(|size| size.iter().all(|&side| side > 0.0)),
            thickness: thicknesses
                .iter()
                .find_map(|&tag| stating(tag).number(tag).map(f64::abs).filter(|&mm| mm > 0.0)),
            b_value: stating(tags::DIFFUSION_B_VALUE).number(tags::DIFFUSION_B_VALUE),
            pieces,
            inflated: inflated.clone(),
        });
    }
    Ok(frames)
}

/// Gives the attributes that decide about a tag: the frame's own, or those of its file.
type Stating<'a> = &'a dyn Fn(tags::Tag) -> &'a Attributes;

/// A value that is there must be readable, since a default in its place would be silently wrong.
fn stated<const N: usize>(stating: Stating, tag: tags::Tag, what: &str) -> Result<Option<[f64; N]>> {
    let numbers = stating(tag).numbers(tag);
    ensure!(numbers.is_some() || !stating(tag).has(tag), damaged(format!("its {what} cannot be read")));
    Ok(numbers)
}

fn rescale_of(stating: Stating) -> Result<Rescale> {
    let slope =
        stated(stating, tags::RESCALE_SLOPE, "slope")?.or(stated(stating, tags::DOSE_GRID_SCALING, "slope")?);
    let ([slope], [intercept]) =
        (slope.unwrap_or([1.0]), stated(stating, tags::RESCALE_INTERCEPT, "intercept")?.unwrap_or([0.0]));
    Ok([slope, intercept])
}

fn plane_of(stating: Stating) -> Result<Option<Plane>> {
    let origin: Option<Vector> = stated(stating, tags::IMAGE_POSITION_PATIENT, "position")?;
    let directions = stated(stating, tags::IMAGE_ORIENTATION_PATIENT, "orientation")?;
    origin.zip(directions).map(|(origin, directions)| Plane::new(origin, directions)).transpose()
}

impl Frame {
    /// Sets `to` to its samples, times its `rescale`, as `dtype`.
    pub(super) fn decode(&self, dtype: DType, to: &mut [u8]) -> Result<()> {
        let content = self.inflated.clone().map_or_else(|| self.file.content(), Ok)?;
        let words = decode::words(&content, &self.pieces, self.file.syntax, &self.layout)?;
        values::convert(&words, &self.layout, self.rescale, dtype, to);
        Ok(())
    }
}
