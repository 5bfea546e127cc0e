//! Opens an input as the user means it: upright, and with its axes named.

use std::path::Path;

use anyhow::{Context, Result};

use super::args::{Reading, TargetArgs};
use super::{destination, layout};
use crate::format::{self, Data, Decoding, Format, Header, Input};
use crate::problem::{quoted, refuse};

pub(super) struct Opened {
    pub header: Header,
    pub data: Data,
    pub format: Format,
    /// The EXIF orientation that was applied.
    pub orientation: Option<u8>,
    pub held_whole: bool,
}

pub(super) struct Opener<'a> {
    pub reading: &'a Reading,
    /// Whether the flags name three axes.
    pub three_axes: bool,
    pub limit: usize,
}

impl<'a> Opener<'a> {
    /// Also reads the header of the `like` file, since that can be what names three axes.
    pub(super) fn for_target(
        target: &TargetArgs,
        like: Option<&Path>,
        reading: &'a Reading,
        limit: usize,
    ) -> Result<(Self, Option<Header>)> {
        let opener = Self { reading, three_axes: target.names_three_axes(None), limit };
        let Some(path) = like else { return Ok((opener, None)) };
        let (mut header, _) = opener.open_companion(path)?;
        if header.is_tensor() {
            let named = reading.layout.as_deref().filter(|layout| layout.len() == header.batch.len());
            layout::assign(&mut header, named, opener.three_axes)
                .with_context(|| format!("in the reference {}", quoted(path)))?;
        }
        Ok((Self { three_axes: target.names_three_axes(Some(&header)), ..opener }, Some(header)))
    }

    pub(super) fn open(&self, input: &Input, decoding: Decoding) -> Result<Opened> {
        let format::Source { mut header, mut data, format, held_whole } = format::open(input, decoding)?;
        let mut orientation = None;
        if header.is_tensor() {
            layout::assign(&mut header, self.reading.layout.as_deref(), self.three_axes)?;
        } else if self.reading.layout.is_some() {
            refuse!("--layout is for .npy inputs, and this is {}", format.name(); "leave it out");
        }
        destination::check_limit("input", &header, self.limit)?;
        if !self.reading.no_auto_orient {
            (data, orientation) = header.upright(data);
        } else if header.picture().is_none() {
            refuse!("--no-auto-orient is for pictures, and this is {}", format.name(); "leave it out");
        }
        Ok(Opened { header, data, format, orientation, held_whole: held_whole || orientation.is_some() })
    }

    /// Opens a file that goes with the input. A tensor is left without a layout.
    pub(super) fn open_companion(&self, path: &Path) -> Result<(Header, Data)> {
        let format::Source { mut header, mut data, .. } =
            format::open(&Input::open(path)?, Decoding::default())?;
        if !self.reading.no_auto_orient {
            data = header.upright(data).0;
        }
        Ok((header, data))
    }
}
