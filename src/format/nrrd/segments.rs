//! 3D Slicer's segmentations. Pairs such as `Segment0_Name` describe each segment, which is the voxels
//! of one label value in one layer.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use super::header::Header;
use crate::format::Band;
use crate::format::voxels::position::in_ras;
use crate::format::voxels::text::joined;
use crate::image::{Info, Unit};
use crate::sample::{Number, with_type};

const GEOMETRY_PARAMETER: &str = "Reference image geometry|";

/// The segment's number and the property, of a key such as `Segment12_Color`.
fn split(key: &str) -> Option<(usize, &str)> {
    let (number, property) = key.strip_prefix("Segment")?.split_once('_')?;
    Some((number.parse().ok()?, property))
}

pub(super) fn is_own_key(key: &str) -> bool {
    key.starts_with("Segmentation_") || split(key).is_some()
}

pub(super) fn is_segmentation(header: &Header, path: &Path) -> bool {
    let second_extension = Path::new(path.file_stem().unwrap_or_default()).extension();
    header.pairs.iter().any(|(key, _)| is_own_key(key))
        || second_extension.is_some_and(|extension| extension.eq_ignore_ascii_case("seg"))
}

/// Whether its values are the shares of each voxel that a segment covers.
pub(super) fn is_fractional(header: &Header) -> bool {
    let keys = ["Segmentation_MasterRepresentation", "Segmentation_SourceRepresentation"];
    keys.iter().any(|key| header.pair(key) == Some("Fractional labelmap"))
}

/// A layer and a label value. Old files have a layer for each segment, in which any value but 0 counts.
type Voxels = (usize, Option<i64>);

/// The first and the last index along i, j and k.
#[derive(Clone, Copy)]
struct Extent([[usize; 2]; 3]);

impl Extent {
    fn include(&mut self, other: Self) {
        for (own, [first, last]) in self.0.iter_mut().zip(other.0) {
            *own = [own[0].min(first), own[1].max(last)];
        }
    }

    fn text(self, separator: &str) -> String {
        joined(self.0.as_flattened().iter().map(|&index| index as f64), separator)
    }
}

/// A segmentation on a new grid. Slicer cuts each segment to its extent, so those are measured anew.
pub(super) struct Regridded<'a> {
    info: &'a Info,
    segments: HashMap<usize, Voxels>,
    extents: Mutex<HashMap<Voxels, Option<Extent>>>,
}

impl<'a> Regridded<'a> {
    pub(super) fn new(header: &Header, info: &'a Info) -> Self {
        let mut segments = HashMap::new();
        for (key, value) in &header.pairs {
            let Some((number, property)) = split(key) else { continue };
            let (layer, label) = segments.entry(number).or_insert((number, None));
            match property {
                "Layer" => *layer = value.trim().parse().unwrap_or(number),
                "LabelValue" if !is_fractional(header) => *label = value.trim().parse().ok(),
                _ => {}
            }
        }
        // With a single layer there is nothing to choose from.
        segments.values_mut().filter(|_| info.planes() == 1).for_each(|(layer, _)| *layer = 0);
        let extents = Mutex::new(segments.values().map(|&voxels| (voxels, None)).collect());
        Self { info, segments, extents }
    }

    /// Grows the extents by the voxels of `band`.
    pub(super) fn measure(&self, band: &Band) {
        if self.segments.is_empty() {
            return;
        }
        let ([depth, height, _], mut found) = (self.info.lengths(), HashMap::<_, Extent>::new());
        for (number, row) in band.rows.clone().zip(band.samples.chunks_exact(self.info.row_bytes())) {
            let (j, k, layer) = (number % height, number / height % depth, number / height / depth);
            let mut add = |label: i64, along: [usize; 2]| {
                let extent = Extent([along, [j, j], [k, k]]);
                found.entry((layer, label)).or_insert(extent).include(extent);
            };
            with_type!(self.info.dtype, T => each_run::<T>(bytemuck::cast_slice(row), &mut add));
        }
        let mut extents = self.extents.lock().unwrap_or_else(PoisonError::into_inner);
        for ((layer, label), extent) in found {
            for voxels in [(layer, Some(label)), (layer, None)] {
                extents
                    .get_mut(&voxels)
                    .into_iter()
                    .for_each(|known| known.get_or_insert(extent).include(extent));
            }
        }
    }

    /// The value of a pair on the new grid, as far as that has been measured.
    pub(super) fn value(&self, key: &str, old: &str) -> String {
        let [k, j, i] = self.info.lengths();
        let whole = Extent([i, j, k].map(|len| [0, len - 1]));
        match (key, split(key)) {
            (_, Some((number, "Extent"))) => {
                let extents = self.extents.lock().unwrap_or_else(PoisonError::into_inner);
                extents[&self.segments[&number]]
                    .map_or("0 -1 0 -1 0 -1".to_owned(), |extent| extent.text(" "))
            }
            ("Segmentation_Extent", _) => whole.text(" "),
            ("Segmentation_ReferenceImageExtentOffset", _) => "0 0 0".to_owned(),
            ("Segmentation_ConversionParameters", _) => {
                old.split('&').map(|parameter| self.parameter(parameter, whole)).collect::<Vec<_>>().join("&")
            }
            _ => old.to_owned(),
        }
    }

    /// The most that measuring can add to the length of the pairs of `header`.
    pub(super) fn growth(&self, header: &Header) -> usize {
        let extents = header.pairs.iter().filter(|(key, _)| matches!(split(key), Some((_, "Extent"))));
        extents.count() * Extent(self.info.lengths().map(|len| [len; 2])).text(" ").len()
    }

    /// A parameter is `name|value|description`. The geometry is a 4×4 matrix into RAS, and an extent.
    fn parameter(&self, old: &str, whole: Extent) -> String {
        let Some((_, description)) =
            old.strip_prefix(GEOMETRY_PARAMETER).and_then(|rest| rest.split_once('|'))
        else {
            return old.to_owned();
        };
        let rows = joined(in_ras(self.info, &Unit::millimetre()).0.into_iter().flatten(), ";");
        format!("{GEOMETRY_PARAMETER}{rows};0;0;0;1;{};|{description}", whole.text(";"))
    }
}

/// Calls `add` with the label and the first and last index of each run of equal voxels that are not 0.
fn each_run<T: Number>(row: &[T], add: &mut impl FnMut(i64, [usize; 2])) {
    let mut start = 0;
    for run in row.chunk_by(|a, b| a == b) {
        if run[0].as_f64() != 0.0 {
            add(run[0].as_f64() as i64, [start, start + run.len() - 1]);
        }
        start += run.len();
    }
}
