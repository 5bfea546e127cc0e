//! `upsamp info`.

use std::path::Path;

use anyhow::Result;

use super::args::InfoArgs;
use super::layout;
use super::report::{Record, short};
use crate::format::nifti::{Affine, Volume};
use crate::format::{self, Form, Format, Input, Picture};
use crate::problem::shape_text;
use crate::survey;

pub(super) fn run(path: &Path, args: &InfoArgs) -> Result<Record> {
    let format::Source { mut header, data, format, .. } =
        format::open(&Input::open(path)?, format::Decoding::default())?;
    let (data, orientation) = header.upright(data);
    // A tensor whose layout is in doubt is still described.
    let mut has_axes = true;
    if header.is_tensor() {
        match layout::assign(&mut header, args.layout.as_deref(), false) {
            Err(error) if args.layout.is_some() => return Err(error),
            assigned => has_axes = assigned.is_ok(),
        }
    }
    let name = header.volume().map_or(format.name(), Volume::version_name);
    let mut record = Record::default();
    record.summary = format!("{name}, {} {}", header.labelled_shape(), header.dtype);
    record.set("format", name);
    record.describe("", &header);
    match &header.form {
        Form::Volume(volume) => describe_volume(&mut record, volume, header.scaling()),
        Form::Picture(picture) => describe_picture(&mut record, picture, orientation),
        Form::Tensor { .. } => {}
    }
    if has_axes {
        let is_label_map = format != Format::Jpeg
            && survey::judge(data, &survey::Subject::from(&header), path)?.0.verdict
                == survey::Verdict::LabelMap;
        record.detail(
            "label_map",
            is_label_map,
            format!(
                "label map: {}",
                if is_label_map { "yes, so auto uses label" } else { "no, so auto uses linear" }
            ),
        );
    } else {
        record.detail(
            "label_map",
            None::<bool>,
            "label map: unknown until --layout names the axes".to_owned(),
        );
    }
    Ok(record)
}

fn describe_volume(record: &mut Record, volume: &Volume, scaling: Option<[f64; 2]>) {
    let (sizes, unit) = (volume.voxel_size(), volume.unit().0);
    record.detail(
        "voxel_size",
        sizes.to_vec(),
        format!("voxel size: {} {unit}", shape_text(&sizes.map(short))),
    );
    record.set("unit", unit);
    record.detail("orientation", volume.orientation(), format!("orientation: {}", volume.orientation()));
    if let Some([slope, intercept]) = scaling {
        record.detail(
            "scaling",
            vec![slope, intercept],
            format!("real value: stored * {} + {}", short(slope), short(intercept)),
        );
    }
    for (name, form) in [("qform", volume.qform()), ("sform", volume.sform())] {
        record.set(&format!("{name}_code"), form.map_or(0, |(_, code)| code));
        let rows = |affine: Affine| {
            affine.iter().chain(&[[0.0, 0.0, 0.0, 1.0]]).map(|row| row.to_vec()).collect::<Vec<_>>()
        };
        let line =
            |row: &[f64; 4]| format!("\n  {}", row.map(|number| format!("{:>12}", short(number))).join(" "));
        let text = form.map_or("not set".to_owned(), |(affine, code)| {
            format!("code {code}{}", affine.iter().map(line).collect::<String>())
        });
        record.detail(name, form.map(|(affine, _)| rows(affine)), format!("{name}: {text}"));
    }
}

fn describe_picture(record: &mut Record, picture: &Picture, orientation: Option<u8>) {
    if picture.has_alpha || picture.palette_has_alpha() {
        record.note("alpha", true, "alpha");
    }
    if let Some(palette) = &picture.palette {
        record.note("palette", palette.len(), format!("palette of {}", palette.len()));
    }
    if picture.profile.is_some() {
        record.note("profile", true, "colour profile");
    }
    if let Some(orientation) = orientation {
        record.detail(
            "exif_orientation",
            orientation,
            format!("EXIF orientation: {orientation} (the shape above is upright)"),
        );
    }
    if let Some((resolution, units)) =
        picture.resolution.and_then(|resolution| Some((resolution, resolution.units_per_metre?)))
    {
        let dpi = resolution.density.map(|density| density * units * 0.0254);
        record.detail("dpi", dpi.to_vec(), format!("resolution: {} dpi", shape_text(&dpi.map(short))));
    }
}
