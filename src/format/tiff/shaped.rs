//! tifffile's description: JSON with the shape of the array that was saved, and perhaps its axes.

use anyhow::Result;
use serde_json::{Value, json};

use super::pages::{Listed, behind_one_directory};
use super::pixels::{Page, PageShape, photometric};
use super::stack::{SERIES, Stack, UNNAMED};
use crate::image::{Axis, Frame, Info, Resolution, Role, Space, Unit};
use crate::problem::refuse;

/// tifffile's letters, and ours.
const LETTERS: [(char, char); 5] = [('Z', 'D'), ('Y', 'H'), ('X', 'W'), ('Q', UNNAMED), ('I', UNNAMED)];

#[derive(PartialEq)]
pub(super) struct Description {
    shape: Vec<usize>,
    axes: Option<String>,
    is_truncated: bool,
    /// ImageJ's keys, which users pass to tifffile with or without asking for ImageJ's dialect.
    spacing: Option<f64>,
    unit: Option<String>,
}

impl Description {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let fields: Value = serde_json::from_str(text).ok()?;
        let shape: Vec<usize> = serde_json::from_value(fields.get("shape")?.clone()).ok()?;
        let names_rows = |axes: &&str| {
            "ZCTS".chars().all(|name| axes.matches(name).count() <= 1)
                && "YX".chars().all(|name| axes.matches(name).count() == 1)
        };
        let axes =
            fields["axes"].as_str().filter(names_rows).filter(|axes| axes.chars().count() == shape.len());
        Some(Self {
            axes: axes.map(str::to_owned),
            is_truncated: fields["truncated"] == true,
            spacing: fields["spacing"].as_f64(),
            unit: fields["unit"].as_str().map(str::to_owned),
            shape,
        })
    }

    pub(super) fn names_axes(&self) -> bool {
        self.axes.is_some()
    }

    /// None where it describes no more than one page of several, as when slices were appended one by one.
    pub(super) fn stack(&self, listed: &[Listed], resolution: Option<Resolution>) -> Result<Option<Stack>> {
        let page = listed[0].page.shape;
        let samples = self.shape.iter().fold(1, |samples: usize, &length| samples.saturating_mul(length));
        let page_samples = page.depth * page.height * page.width * page.channels;
        let count = samples / page_samples;
        // A program that changed the pixels may have left the description as it was.
        if !samples.is_multiple_of(page_samples) || count == 0 || count == 1 && listed.len() > 1 {
            return Ok(None);
        }
        let pages = self.pages(listed, count)?;
        let Some(mut axes) = self.named_axes().or_else(|| self.guessed_axes(page)) else { return Ok(None) };
        axes.splice(..0, (pages.len() > count).then(|| Axis::new(SERIES, pages.len() / count)));
        Ok(Some(Stack {
            pages,
            axes,
            planes_come_first: page.planar,
            space: self.space(resolution),
            ..Stack::default()
        }))
    }

    /// Those of all series, each of which has `count`.
    fn pages(&self, listed: &[Listed], count: usize) -> Result<Vec<Page>> {
        let listed_in_series = if self.is_truncated || listed.len() == 1 { 1 } else { count };
        if listed.len() < listed_in_series {
            refuse!(Damaged: "its description speaks of {count} pages, and the file lists {}", listed.len(); "copy or export it again");
        }
        let is_like_first = |series: &[Listed]| {
            let own = series[0].description.as_deref().and_then(Self::parse);
            series.len() == listed_in_series && own.as_ref() == Some(self)
        };
        if !listed.chunks(listed_in_series).all(is_like_first) {
            refuse!("it holds several series of different shapes"; "save each to a file of its own, and resize those");
        }
        let each = listed.iter().map(|one| {
            if listed_in_series < count {
                behind_one_directory(&one.page, count)
            } else {
                Ok(vec![one.page.clone()])
            }
        });
        Ok(each.collect::<Result<Vec<_>>>()?.concat())
    }

    fn named_axes(&self) -> Option<Vec<Axis>> {
        let name = |letter: char| match LETTERS.iter().find(|pair| pair.0 == letter) {
            Some(&(_, name)) => name,
            None if "CST".contains(letter) => letter,
            None if letter.is_ascii_uppercase()
                && letter != SERIES
                && Axis::new(letter, 1).role() == Role::Other =>
            {
                letter
            }
            None => UNNAMED,
        };
        let axes =
            self.axes.as_ref()?.chars().zip(&self.shape).map(|(letter, &len)| Axis::new(name(letter), len));
        Some(with_depth(axes.collect()))
    }

    /// The last axes are a page's. tifffile stores any axis of 3 or 4 before the rows as the planes
    /// of a colour picture, so only a lone picture of three planes is believed to be one. Nor is a
    /// last axis of 4 taken for colour and alpha in a stack.
    fn guessed_axes(&self, page: PageShape) -> Option<Vec<Axis>> {
        let mut own = vec![Axis::new('H', page.height), Axis::new('W', page.width)];
        if page.planar && self.shape.len() == 3 && page.channels == 3 && page.photometric == photometric::RGB
        {
            own.insert(0, Axis::new('S', 3));
        } else if !page.planar && (page.channels > 1 || self.shape.ends_with(&[page.height, page.width, 1])) {
            let is_colour = page.channels != 4 || self.shape.len() == 3;
            own.push(Axis::new(if is_colour { 'S' } else { 'C' }, page.channels));
        }
        let leading = self.shape.strip_suffix(&*own.iter().map(|axis| axis.len).collect::<Vec<_>>())?;
        Some(with_depth(leading.iter().map(|&len| Axis::new(UNNAMED, len)).chain(own).collect()))
    }

    fn space(&self, resolution: Option<Resolution>) -> Option<Space> {
        let [width, height] =
            resolution.as_ref().map_or([1.0; 2], |resolution| resolution.density.map(f64::recip));
        let unit =
            self.unit.as_deref().map(Unit::named).or(resolution.and_then(|resolution| resolution.unit));
        (self.unit.is_some() || self.spacing.is_some())
            .then(|| Space::sized(Frame::Calibrated, [Some(width), Some(height), self.spacing], unit))
    }
}

/// As in `Stack::undescribed`: an unnamed axis is the depth if it is the only one beside rows, columns and colours.
fn with_depth(mut axes: Vec<Axis>) -> Vec<Axis> {
    let has_depth = axes.iter().any(|axis| axis.name == 'D');
    let mut others = axes.iter_mut().filter(|axis| axis.len > 1 && !"HWS".contains(axis.name));
    if let (Some(only @ Axis { name: UNNAMED, .. }), None, false) = (others.next(), others.next(), has_depth)
    {
        only.name = 'D';
    }
    axes
}

/// For the first page of each series.
pub(super) fn describe(info: &Info, names_axes: bool) -> String {
    let axes: Vec<Axis> = info.axes().into_iter().filter(|axis| axis.name != SERIES).collect();
    let is_colour = info.channels() >= 3 && !info.colour.bands || info.colour.has_alpha;
    let letter = |(place, axis): (usize, &Axis)| match LETTERS.iter().find(|pair| pair.1 == axis.name) {
        Some(&(letter, _)) => letter,
        None if is_colour && place + 1 == axes.len() => 'S',
        None => {
            if axis.name == 'N' {
                'Q'
            } else {
                axis.name
            }
        }
    };
    let mut fields = json!({"shape": axes.iter().map(|axis| axis.len).collect::<Vec<_>>()});
    if names_axes {
        fields["axes"] = axes.iter().enumerate().map(letter).collect::<String>().into();
    }
    if let Some(space) = info.space.as_ref().filter(|space| space.has_voxels()) {
        fields["spacing"] = space.voxel_size()[2].into();
        fields["unit"] = space.unit().map(Unit::name).into();
    }
    fields.to_string()
}
