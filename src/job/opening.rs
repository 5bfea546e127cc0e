//! Opens an input as the user means it: upright, with its axes named, and within the limit.

use std::path::Path;

use anyhow::{Context, Result};

use super::naming::default_layout;
use super::spec::Spec;
use super::target::Target;
use crate::format::{self, Decoding, Format, Input, Source};
use crate::image::{Axes, Info, Kind, Layout, Reorder};
use crate::problem::refuse;
use crate::text::{quoted, shape_text, size_text};

#[derive(Clone, Copy)]
pub(super) struct Opener<'a> {
    pub spec: &'a Spec,
    /// Whether the settings name three axes.
    pub three_axes: bool,
    pub reference: Option<&'a Info>,
    /// As in `Decoding`.
    pub alone: bool,
}

impl<'a> Opener<'a> {
    pub(super) fn new(spec: &'a Spec, reference: Option<&'a Info>) -> Self {
        Self { spec, three_axes: spec.names_three_axes(reference), reference, alone: true }
    }

    pub(super) fn input(&self, path: &Path) -> Result<Input> {
        Input::open(path, self.spec.limit)
    }

    pub(super) fn open_path(&self, path: &Path) -> Result<Source> {
        self.open(&self.input(path)?, 1)
    }

    /// `reduction` is as in `Decoding`.
    pub(super) fn open(&self, input: &Input, reduction: usize) -> Result<Source> {
        let (mut source, layout) = (self.open_unnamed(input, reduction)?, self.spec.layout.as_ref());
        let takes_layout = |format: Format| format.holds().settings.contains(&"layout");
        if layout.is_some() && !takes_layout(source.format) {
            refuse!("`layout` is for {} inputs, and this is {}", Format::names(takes_layout), source.format.name(); "leave it out");
        } else if self.spec.no_auto_orient && source.info.kind != Kind::Picture {
            refuse!("`no_auto_orient` is for pictures, and this is {}", source.format.name(); "leave it out");
        }
        let reorder = self.name_axes(&mut source.info, layout)?;
        check_limit("input", &source.info, self.spec.limit)?;
        Ok(source.reordered(&reorder))
    }

    /// As `open`, but a tensor's axes are left without names.
    pub(super) fn open_unnamed(&self, input: &Input, reduction: usize) -> Result<Source> {
        let decoding = Decoding { reduction, alone: self.alone, layout: self.spec.layout.as_ref() };
        let mut source = self.upright(format::open(input, decoding)?);
        if source.turned.is_some() && decoding.layout.is_none() {
            let (input, decoding) = (input.clone(), Decoding { reduction, alone: self.alone, layout: None });
            source.as_stored = Some(Box::new(move || format::open(&input, decoding)));
        }
        Ok(source)
    }

    /// Opens a file that goes with the input. A tensor's axes are left without names.
    pub(super) fn open_companion(&self, path: &Path) -> Result<Source> {
        Ok(self.upright(format::open(&self.input(path)?, Decoding::default())?))
    }

    /// Gives names to axes that have none, and returns how the samples must move.
    pub(super) fn name_axes(&self, info: &mut Info, layout: Option<&Layout>) -> Result<Reorder> {
        if info.axes.are_named() {
            return Ok(Reorder::default());
        }
        let shape = info.shape();
        let layout =
            layout.cloned().map_or_else(|| default_layout(&shape, self.three_axes, self.reference), Ok)?;
        info.axes = Axes::gathered(&layout.axes(&shape)?);
        Ok(info.axes.reorder_from_shown())
    }

    fn upright(&self, mut source: Source) -> Source {
        match (!self.spec.no_auto_orient).then(|| source.info.turn_upright()).flatten() {
            Some((orientation, reorder)) => {
                Source { turned: Some(orientation), ..source.reordered(&reorder) }
            }
            None => source,
        }
    }
}

/// Describes the image whose shape or grid the output is to have. Of a file, it reads the header.
pub(super) fn open_reference(spec: &Spec, path: Option<&Path>) -> Result<Option<Info>> {
    let opener = Opener::new(spec, None);
    let (mut info, name) = match (path, &spec.target) {
        (Some(path), _) => (opener.open_companion(path)?.info, quoted(path)),
        (None, Target::LikeImage(image)) => (Info::clone(&image.0), "array".to_owned()),
        _ => return Ok(None),
    };
    let layout = spec.layout.as_ref().filter(|layout| layout.rank() == info.shape().len());
    opener.name_axes(&mut info, layout).with_context(|| format!("in the reference {name}"))?;
    Ok(Some(info))
}

pub(super) fn require_shape(given: &Info, expected: &Info) -> Result<()> {
    let (shape, axes) = (given.shape(), expected.axes());
    let fix = format!("it must have the shape {}; check the target and `layout`", expected.labelled_shape());
    if shape.len() != axes.len() {
        refuse!("its shape {} has {} axes, not {}", shape_text(&shape), shape.len(), axes.len(); "{fix}");
    } else if let Some((found, axis)) = shape.iter().zip(axes).find(|(found, axis)| **found != axis.len) {
        refuse!("its axis {} has length {found}, not {}", axis.name, axis.len; "{fix}");
    }
    Ok(())
}

pub(super) fn check_limit(what: &str, info: &Info, limit: usize) -> Result<()> {
    check_size(|| format!("the {what}, {},", info.labelled_shape()), info.bytes(), limit)
}

pub(super) fn check_size(what: impl Fn() -> String, bytes: usize, limit: usize) -> Result<()> {
    if bytes > limit {
        refuse!(OverLimit: "{} would take {}, which is over the limit of {}", what(), size_text(bytes), size_text(limit);
            "check the numbers, or raise `limit`");
    }
    Ok(())
}
