//! Makes a volume of a header's axes and space.

use std::path::Path;

use anyhow::Result;

use super::header::{Entries, Header, unit_or_millimetre, unquoted, vector};
use super::segments;
use crate::format::voxels::order::volume_of;
use crate::format::voxels::position::{flipped, from_steps, is_sound};
use crate::format::voxels::text::{invalid, lacking, number};
use crate::image::{Axis, Frame, Info, Kind, Native, Reorder, Role, Space};
use crate::problem::{damaged, refuse};
use crate::sample::DType;

/// What a writer needs of the input.
pub(super) struct Record {
    pub header: Header,
    /// Fastest first.
    pub axes: Vec<Axis>,
    /// For each of `axes`.
    pub entries: Vec<Entries>,
}

/// One axis, as far as its entries can be understood without the others.
struct Stated {
    len: usize,
    /// In lower case.
    kind: String,
    direction: Option<Vec<f64>>,
    spacing: Option<f64>,
    /// The position of the first sample's centre, in a file without a space.
    first: Option<f64>,
    unit: Option<String>,
}

impl Stated {
    fn new(entries: &Entries, coordinates: usize) -> Result<Self> {
        let finite = |name: &str| -> Result<Option<f64>> {
            let found = entries.get(name).map(|text| number::<f64>(name, text)).transpose()?;
            Ok(found.filter(|number| number.is_finite()))
        };
        let size = entries.get("sizes").ok_or_else(|| lacking("sizes"))?;
        let len = size.parse().ok().filter(|&len| len > 0).ok_or_else(|| invalid("size", size))?;
        let is_cell = entries.get("centerings").is_none_or(|centring| centring != "node");
        let (min, steps) = (finite("axis mins")?, if is_cell { len } else { len - 1 });
        let spanned = min.zip(finite("axis maxs")?).map(|(min, max)| (max - min) / steps as f64);
        let spacing = finite("spacings")?.or(spanned).filter(|spacing| spacing.is_normal());
        let direction =
            entries.get("space directions").map(|text| vector("space direction", text, coordinates));
        Ok(Self {
            len,
            kind: entries.get("kinds").map(|kind| kind.to_lowercase()).unwrap_or_default(),
            direction: direction.transpose()?,
            spacing,
            first: min.map(|min| if is_cell { min + spacing.unwrap_or(1.0) / 2.0 } else { min }),
            unit: entries.get("units").map(|unit| unquoted(unit).to_owned()),
        })
    }

    fn runs_through_space(&self) -> bool {
        self.direction.iter().flatten().take(3).any(|&part| part != 0.0)
    }

    /// Its step along a coordinate after the third.
    fn other_step(&self) -> Option<f64> {
        self.direction.iter().flatten().skip(3).copied().find(|&part| part != 0.0)
    }
}

/// The volume, and how the file's samples must move to be its samples.
pub(super) fn describe(header: Header, path: &Path) -> Result<(Info, Reorder)> {
    let (dtype, entries, coordinates) =
        (header.dtype()?, header.axes()?, header.space_dimension()?.unwrap_or(3));
    let stated: Vec<Stated> =
        entries.iter().map(|axis| Stated::new(axis, coordinates)).collect::<Result<_>>()?;
    let is_segmentation = segments::is_segmentation(&header, path);
    let is_series = is_segmentation || header.pair("modality") == Some("DWMRI");
    let axes = named(&stated, dtype, is_series)?;
    let with_role = |role: Role| -> Vec<&Stated> {
        stated.iter().zip(&axes).filter(|(_, axis)| axis.role() == role).map(|(stated, _)| stated).collect()
    };
    let (volume, reorder) = volume_of(&axes);
    let mut info = Info::new(Kind::Volume, dtype, volume);
    info.space = space(&header, &with_role(Role::Space), coordinates)?;
    info.time_step = with_role(Role::Time).first().and_then(|axis| time_step(&header, axis));
    info.values.labels = is_segmentation && !segments::is_fractional(&header);
    info.native = Some(Native::new::<Record>(Record { header, axes, entries }));
    Ok((info, reorder))
}

/// `is_series` says that the file's other axes are lists, whatever their kind.
fn named(stated: &[Stated], dtype: DType, is_series: bool) -> Result<Vec<Axis>> {
    let has_directions = stated.iter().any(|axis| axis.direction.is_some());
    let spaced = stated.iter().filter(|axis| axis.spacing.is_some()).count();
    let (mut free, mut axes) = (String::from("ijktuvwC"), Vec::new());
    for axis in stated {
        // The names that suit it, best first.
        let wanted = match (axis.kind.as_str(), axis.len, dtype) {
            _ if axis.runs_through_space() => "ijk",
            ("domain" | "space", ..) if !has_directions => "ijktuvw",
            ("", ..) if !has_directions && (axis.spacing.is_some() || spaced < 2) => "ijktuvw",
            ("" | "domain" | "space" | "time" | "list", ..) => "tuvw",
            _ if is_series => "tuvw",
            // ITK calls the colours of a photo a vector.
            ("rgb-color" | "rgba-color" | "3-color" | "4-color" | "vector", 3 | 4, DType::U8) => "Cuvwt",
            ("complex", 2, DType::F32 | DType::F64) => "Cuvwt",
            _ => "uvwt",
        };
        let Some(name) = wanted.chars().find(|&name| free.contains(name)) else {
            refuse!("it has more axes than a volume, which has three in space and four others"; "save it with fewer axes first");
        };
        free.retain(|other| other != name);
        axes.push(Axis::new(name, axis.len));
    }
    if free.contains('i') {
        refuse!("none of its axes runs through space"; "give the header kinds of domain, or space directions");
    }
    Ok(axes)
}

fn space(header: &Header, axes: &[&Stated], coordinates: usize) -> Result<Option<Space>> {
    let origin =
        header.field("space origin").map(|text| vector("space origin", text, coordinates)).transpose()?;
    let origin = origin.filter(|origin| !origin.iter().all(|part| part.is_nan()));
    let has_directions = axes[0].direction.is_some();
    let unit = if has_directions { header.unit() } else { unit_or_millimetre(axes[0].unit.as_deref()) };
    // How many of `unit` make one of the unit of each coordinate.
    let (space_units, mut factors) = (header.space_units(), [1.0; 3]);
    for (n, factor) in factors.iter_mut().enumerate() {
        let own = if has_directions {
            space_units.get(n).copied()
        } else {
            axes.get(n).and_then(|axis| axis.unit.as_deref())
        };
        *factor = own.and_then(|own| unit_or_millimetre(Some(own)).in_units_of(&unit)).unwrap_or(1.0);
    }
    let is_placed =
        |axis: &&Stated| axis.first.is_some() || axis.spacing.is_some_and(|spacing| spacing < 0.0);
    if axes.iter().any(|axis| axis.other_step().is_some()) {
        refuse!("one of its axes runs through both space and time"; "save it with time as an axis of its own");
    } else if !has_directions && origin.is_none() && !axes.iter().any(is_placed) {
        let sizes = [0, 1, 2].map(|n| Some(axes.get(n)?.spacing? * factors[n]));
        return Ok((sizes != [None; 3]).then(|| Space::sized(Frame::Calibrated, sizes, Some(unit))));
    }
    let step = |(n, axis): (usize, &&Stated)| {
        let along = |row: usize| if row == n { axis.spacing.unwrap_or(1.0) } else { 0.0 };
        axis.direction.clone().unwrap_or_else(|| (0..axes.len()).map(along).collect())
    };
    let origin = origin.unwrap_or_else(|| axes.iter().map(|axis| axis.first.unwrap_or(0.0)).collect());
    let affine = from_steps(&axes.iter().enumerate().map(step).collect::<Vec<_>>(), &origin);
    let affine = flipped(flipped(affine, factors), header.signs()?);
    if !is_sound(&affine) {
        return Err(damaged("its space directions or its origin are singular or not finite"));
    }
    Ok(Some(Space::placed(Frame::Anatomical, affine, Some(unit))))
}

/// In seconds, which is also the unit of a time that states none.
fn time_step(header: &Header, axis: &Stated) -> Option<f64> {
    let (step, unit) = match axis.other_step() {
        Some(step) => (step, header.space_units().get(3).copied().unwrap_or_default()),
        None if axis.kind == "time" => (axis.spacing?, axis.unit.as_deref().unwrap_or_default()),
        None => (axis.spacing?, axis.unit.as_deref()?),
    };
    let per_second = match unit.to_lowercase().as_str() {
        "" | "s" | "sec" | "second" | "seconds" => 1.0,
        "ms" | "msec" | "millisecond" | "milliseconds" => 1e3,
        "us" | "usec" | "microsecond" | "microseconds" => 1e6,
        _ => return None,
    };
    Some(step / per_second).filter(|step| step.is_normal())
}
