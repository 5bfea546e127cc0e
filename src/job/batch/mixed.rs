//! In a batch of several formats, a setting such as `quality` is for the files that it can apply to.

use std::path::Path;

use anyhow::Result;

use crate::format::Format;
use crate::image::Kind;
use crate::job::spec::Spec;
use crate::problem::refuse;
use crate::text::one_of;

/// Unsets a setting, and tells whether it was set.
type Take = fn(&mut Spec) -> bool;

/// The settings that some formats have no use for.
const PARTICULAR: [(&str, Take); 12] = [
    ("quality", |spec| spec.quality.take().is_some()),
    ("lossless", |spec| std::mem::take(&mut spec.lossless)),
    ("subsampling", |spec| spec.subsampling.take().is_some()),
    ("compression", |spec| spec.compression.take().is_some()),
    ("keep_metadata", |spec| std::mem::take(&mut spec.keep_metadata)),
    ("background", |spec| spec.background.take().is_some()),
    ("channels", |spec| spec.channels.take().is_some()),
    ("srgb", |spec| std::mem::take(&mut spec.srgb)),
    ("alpha", |spec| spec.alpha.take().is_some()),
    ("linear_light", |spec| std::mem::take(&mut spec.linear_light)),
    ("no_auto_orient", |spec| std::mem::take(&mut spec.no_auto_orient)),
    ("layout", |spec| spec.layout.take().is_some()),
];

/// The formats of one input and its output, as far as their names tell.
#[derive(Clone, Copy)]
pub(super) struct Formats {
    input: Option<Format>,
    output: Option<Format>,
}

impl Formats {
    pub(super) fn of(input: &Path, is_series: bool, output: &Path) -> Self {
        Self {
            input: if is_series { Some(Format::dicom()) } else { Format::of(input) },
            output: Format::of(output),
        }
    }

    /// A file whose name does not tell gets the setting, and refuses it if it must.
    fn may_take(self, setting: &str, spec: &Spec) -> bool {
        let takes = |format: Option<Format>| format.is_none_or(|it| it.holds().settings.contains(&setting));
        let may_be = |format: Option<Format>, kind| format.is_none_or(|it| it.holds().kind == kind);
        // A tensor becomes a picture before it is resized.
        let is_picture = may_be(self.input, Kind::Picture)
            || may_be(self.input, Kind::Tensor) && may_be(self.output, Kind::Picture);
        match setting {
            "layout" => takes(self.input),
            "no_auto_orient" => may_be(self.input, Kind::Picture),
            "channels" | "srgb" | "alpha" | "linear_light" => is_picture,
            "background" if spec.drops_alpha() => is_picture,
            _ => takes(self.output),
        }
    }

    /// `spec` without the settings that cannot apply to these formats, if it has any.
    pub(super) fn narrow(self, spec: &Spec) -> Option<Spec> {
        let mut narrowed = spec.clone();
        let idle =
            PARTICULAR.iter().filter(|(setting, take)| !self.may_take(setting, spec) && take(&mut narrowed));
        (idle.count() > 0).then_some(narrowed)
    }
}

/// Refuses a setting that applies to no file of a batch.
pub(super) fn check_all_apply(spec: &Spec, files: impl Iterator<Item = Formats> + Clone) -> Result<()> {
    let mut unchecked = spec.clone();
    for (setting, take) in PARTICULAR {
        if take(&mut unchecked) && !files.clone().any(|formats| formats.may_take(setting, spec)) {
            let takes = |&it: &Format| Formats { input: Some(it), output: Some(it) }.may_take(setting, spec);
            let endings: Vec<&str> = Format::all().filter(takes).map(Format::ending).collect();
            refuse!(Settings: "`{setting}` applies to {} files, and this batch has none", one_of(&endings); "leave it out");
        }
    }
    Ok(())
}
