//! GeoTIFF: where a map lies, and GDAL's tags for its values.
//!
//! The projection is passed on as it is. Only the tags that tie pixels to it are moved.

use crate::format::ifd::{Directory, Entry, tag};
use crate::image::{Affine, Frame, Info, Space, Unit};
use crate::sample::DType;

const PROJECTION_TAGS: [u16; 3] = [tag::GEO_KEYS, tag::GEO_DOUBLES, tag::GEO_TEXTS];
const POSITION_TAGS: [u16; 4] = [tag::PIXEL_SCALE, tag::TIE_POINTS, tag::TRANSFORMATION, tag::RPC];

/// GeoKeys, and the values that matter here.
const MODEL_TYPE: u16 = 1024;
const GEOGRAPHIC: u16 = 2;
const RASTER_TYPE: u16 = 1025;
const PIXEL_IS_POINT: u16 = 2;
const LINEAR_UNITS: u16 = 3076;
/// EPSG's codes. The survey foot is two millionths longer than the other.
const UNITS: [(u16, &str); 3] = [(9001, "m"), (9002, "ft"), (9003, "ft")];

/// The places in the RPC tag of the offset and the scale of columns, and of rows.
const RPC_FIELDS: [[usize; 2]; 2] = [[3, 8], [2, 7]];

/// The tags that must be whole for a map to stay in place.
pub(super) fn needed_tags() -> Vec<u16> {
    [&PROJECTION_TAGS[..], &POSITION_TAGS, &[tag::GDAL_NODATA]].concat()
}

struct Georeference {
    entries: Vec<Entry>,
}

impl Georeference {
    fn numbers(&self, tag: u16) -> Vec<f64> {
        self.entries.iter().find(|entry| entry.tag == tag).map(Entry::numbers).unwrap_or_default()
    }

    /// After a header of four numbers, each key has four: its name, where its value is, a count and the value.
    fn key(&self, name: u16) -> Option<u16> {
        let keys = self.numbers(tag::GEO_KEYS);
        keys.as_chunks::<4>()
            .0
            .iter()
            .skip(1)
            .find(|key| key[..2] == [name.into(), 0.0])
            .map(|key| key[3] as u16)
    }

    /// From the indices of pixels to the tags' raster coordinates, which mostly count from a pixel's corner.
    fn to_raster(&self) -> Affine {
        let centre = if self.key(RASTER_TYPE) == Some(PIXEL_IS_POINT) { 0.0 } else { 0.5 };
        Affine::diagonal([1.0; 3], [centre, centre, 0.0])
    }

    /// From raster coordinates to the map's, unless it has only control points.
    fn transformation(&self) -> Option<Affine> {
        match (
            &self.numbers(tag::TRANSFORMATION)[..],
            &self.numbers(tag::PIXEL_SCALE)[..],
            &self.numbers(tag::TIE_POINTS)[..],
        ) {
            (_, &[across, down, ..], &[column, row, _, x, y, ..]) => {
                Some(Affine::diagonal([across, -down, 1.0], [x - column * across, y + row * down, 0.0]))
            }
            (&[a, b, _, x, c, d, _, y, ..], ..) => {
                Some(Affine([[a, b, 0.0, x], [c, d, 0.0, y], [0.0, 0.0, 1.0, 0.0]]))
            }
            _ => None,
        }
    }

    fn unit(&self) -> Unit {
        let linear = UNITS
            .iter()
            .find(|unit| Some(unit.0) == self.key(LINEAR_UNITS))
            .map_or("map units", |unit| unit.1);
        Unit::named(if self.key(MODEL_TYPE) == Some(GEOGRAPHIC) { "degrees" } else { linear })
    }

    /// `raster` takes the new raster coordinates to the old.
    fn position_tags(&self, raster: Affine) -> Vec<Entry> {
        let Some(Affine([[a, b, _, x], [c, d, _, y], _])) = self.transformation().map(|old| old * raster)
        else {
            let mut points = self.numbers(tag::TIE_POINTS);
            for point in points.as_chunks_mut::<6>().0 {
                let moved = raster.solve(&Affine::diagonal([1.0; 3], [point[0], point[1], 0.0]));
                point[..2].copy_from_slice(&moved.unwrap_or(raster).column(3)[..2]);
            }
            return Vec::from_iter((!points.is_empty()).then(|| Entry::doubles(tag::TIE_POINTS, &points)));
        };
        if (b, c) != (0.0, 0.0) || d > 0.0 {
            let matrix = [[a, b, 0.0, x], [c, d, 0.0, y], [0.0; 4], [0.0, 0.0, 0.0, 1.0]];
            return vec![Entry::doubles(tag::TRANSFORMATION, matrix.as_flattened())];
        }
        // The third coordinates scale heights, and stay.
        let old = |tag: u16, place: usize| self.numbers(tag).get(place).copied().unwrap_or(0.0);
        vec![
            Entry::doubles(tag::PIXEL_SCALE, &[a, -d, old(tag::PIXEL_SCALE, 2)]),
            Entry::doubles(
                tag::TIE_POINTS,
                &[0.0, 0.0, old(tag::TIE_POINTS, 2), x, y, old(tag::TIE_POINTS, 5)],
            ),
        ]
    }

    /// A satellite's camera model counts from the centres of pixels. It cannot follow a turn.
    fn rpc_tag(&self, moved: Affine) -> Option<Entry> {
        let mut numbers = self.numbers(tag::RPC);
        for (axis, [offset, scale]) in RPC_FIELDS.into_iter().enumerate() {
            let (step, start) = (Some(moved.0[axis][axis]).filter(|&step| step != 0.0)?, moved.0[axis][3]);
            *numbers.get_mut(scale)? /= step;
            numbers[offset] = (numbers[offset] - start) / step;
        }
        Some(Entry::doubles(tag::RPC, &numbers))
    }
}

pub(super) fn space(directory: &Directory) -> Option<Space> {
    POSITION_TAGS.iter().find_map(|&tag| directory.get(tag))?;
    let entries = [&PROJECTION_TAGS[..], &POSITION_TAGS]
        .concat()
        .into_iter()
        .filter_map(|tag| directory.get(tag).cloned());
    let reference = Georeference { entries: entries.collect() };
    let affine = reference.transformation().map(|transformation| transformation * reference.to_raster());
    let size = [0, 1, 2].map(|axis| affine.filter(|_| axis < 2).map(|affine| affine.step(axis)));
    let space = Space::placed(Frame::Map, affine.unwrap_or(Affine::IDENTITY), Some(reference.unit()));
    Some(space.with_voxel_size(size).with_native::<Georeference>(reference))
}

/// GDAL's missing value, if samples of this type can have it.
pub(super) fn nodata(directory: &Directory, dtype: DType) -> Option<f64> {
    let stated: f64 = directory.text(tag::GDAL_NODATA)?.trim().parse().ok()?;
    let (lowest, highest) = dtype.bounds();
    match dtype.is_float() {
        // The lowest f32 is often printed with too few digits, and then lies just past it.
        true if stated.is_finite() => Some(dtype.nearest(stated.clamp(lowest, highest))),
        true => Some(stated),
        false => Some(stated).filter(|&stated| dtype.nearest(stated) == stated),
    }
}

/// For the first page. `metadata` is the input's XML.
pub(super) fn tags(info: &Info, metadata: Option<&str>) -> Vec<Entry> {
    let mut tags = Vec::new();
    if let Some((reference, moved)) = info.space.as_ref().and_then(Space::native::<Georeference>) {
        let to_raster = reference.to_raster();
        let from_raster = to_raster.solve(&Affine::IDENTITY).unwrap_or(to_raster);
        tags.extend(reference.position_tags(to_raster * moved * from_raster));
        tags.extend(reference.rpc_tag(moved));
        tags.extend(reference.entries.iter().filter(|entry| PROJECTION_TAGS.contains(&entry.tag)).cloned());
    }
    let nodata = info
        .values
        .missing
        .map(|value| if value.abs() < 1e16 { value.to_string() } else { format!("{value:e}") });
    tags.extend(nodata.map(|text| Entry::text(tag::GDAL_NODATA, &text.to_lowercase())));
    tags.extend(
        metadata
            .and_then(|xml| of_bands(xml, info.values.remapped))
            .map(|xml| Entry::text(tag::GDAL_METADATA, &xml)),
    );
    tags
}

/// Keeps the items that have a role, such as a band's name, scale and offset. The others are
/// statistics of the old pixels, or free text.
fn of_bands(xml: &str, remapped: bool) -> Option<String> {
    let document = roxmltree::Document::parse(xml).ok()?;
    let holds = |role: &str| !remapped || !["scale", "offset", "unittype"].contains(&role);
    let items = document.root_element().children().filter(|item| item.attribute("role").is_some_and(holds));
    let items: String = items.map(|item| &xml[item.range()]).collect();
    (!items.is_empty()).then(|| format!("<GDALMetadata>{items}</GDALMetadata>"))
}
