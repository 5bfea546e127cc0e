//! The frame header (SOF): the picture's size and components, and the geometry that follows from them.

use anyhow::{Result, ensure};

use super::marker::{APP0, APP14, JFIF_START, SOF0, SOF1, SOF2, SOF9, Segment, is_sof, nibbles};
use crate::problem::{damaged, problem};

pub(super) const MOST_COMPONENTS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ColourSpace {
    Grey,
    /// Two components, which mean something only inside a TIFF.
    Pair,
    YCbCr,
    Rgb,
    Cmyk,
    /// CMYK whose first three inks are coded as YCbCr.
    Ycck,
}

pub(super) struct Component {
    /// What scans call it.
    pub id: u8,
    /// Its sampling factors: its blocks in an MCU, across and down.
    pub sampling: [usize; 2],
    /// The number of its quantisation table.
    pub table: usize,
}

impl Component {
    pub(super) fn mcu_blocks(&self) -> usize {
        self.sampling[0] * self.sampling[1]
    }
}

pub(super) struct Frame {
    /// Width and height.
    pub size: [usize; 2],
    pub components: Vec<Component>,
    pub colour_space: ColourSpace,
    pub is_progressive: bool,
}

impl Frame {
    pub(super) fn parse(segments: &[Segment]) -> Result<Self> {
        let mut headers = segments.iter().filter(|(marker, _)| is_sof(*marker));
        let &(marker, content) = headers.next().ok_or_else(|| damaged("it has no frame header"))?;
        ensure!(headers.next().is_none(), damaged("it has two frame headers"));
        let (&[bits, height_high, height_low, width_high, width_low, count], described) =
            content.split_first_chunk().ok_or_else(invalid)?;
        check_kind(marker, bits)?;
        ensure!(count > 0 && described.len() == 3 * usize::from(count), invalid());
        let size = [[width_high, width_low], [height_high, height_low]].map(|n| u16::from_be_bytes(n).into());
        ensure!(!size.contains(&0), damaged("it has no size"));

        let component = |&[id, factors, table]: &[u8; 3]| {
            // A lone component is coded block by block, whatever its sampling factors.
            let sampling = if count == 1 { [1, 1] } else { nibbles(factors).map(usize::from) };
            Component { id, sampling, table: table.into() }
        };
        let components: Vec<_> = described.as_chunks().0.iter().map(component).collect();
        let colour_space = colour_space(&components, segments)?;
        let frame = Self { size, components, colour_space, is_progressive: marker == SOF2 };
        frame.check_sampling().map(|()| frame)
    }

    fn check_sampling(&self) -> Result<()> {
        for component in &self.components {
            for (factor, most) in component.sampling.into_iter().zip(self.most_sampling()) {
                ensure!((1..=4).contains(&factor), invalid());
                ensure!(most.is_multiple_of(factor), unread("subsampled by a fraction"));
            }
        }
        Ok(())
    }

    fn most_sampling(&self) -> [usize; 2] {
        let most = |axis: usize| self.components.iter().map(|component| component.sampling[axis]).max();
        [0, 1].map(|axis| most(axis).unwrap_or(1))
    }

    /// The blocks in an MCU of all components.
    pub(super) fn mcu_blocks(&self) -> usize {
        self.components.iter().map(Component::mcu_blocks).sum()
    }

    /// The width and height of such an MCU, in pixels.
    pub(super) fn mcu_size(&self) -> [usize; 2] {
        self.most_sampling().map(|blocks| 8 * blocks)
    }

    /// The MCUs across and down.
    pub(super) fn mcus(&self) -> [usize; 2] {
        let mcu_size = self.mcu_size();
        [0, 1].map(|axis| self.size[axis].div_ceil(mcu_size[axis]))
    }

    /// The width and height that a block of `component` covers, in pixels.
    pub(super) fn block_size(&self, component: &Component) -> [usize; 2] {
        let mcu_size = self.mcu_size();
        [0, 1].map(|axis| mcu_size[axis] / component.sampling[axis])
    }

    /// The blocks of `component` that reach into the picture, across and down.
    pub(super) fn blocks(&self, component: &Component) -> [usize; 2] {
        let block_size = self.block_size(component);
        [0, 1].map(|axis| self.size[axis].div_ceil(block_size[axis]))
    }
}

fn check_kind(marker: u8, bits: u8) -> Result<()> {
    match marker {
        _ if bits != 8 => Err(unread(&format!("{bits}-bit"))),
        SOF0 | SOF1 | SOF2 => Ok(()),
        // Arithmetic coding reads missing data as zeros, so damage would go unnoticed.
        SOF9.. => Err(unread("arithmetic-coded")),
        _ => Err(unread("lossless or hierarchical")),
    }
}

/// T.81 leaves the colour space open. This is how libjpeg tells it.
fn colour_space(components: &[Component], segments: &[Segment]) -> Result<ColourSpace> {
    /// Where Adobe's segment has its colour transform. 0 is none.
    const TRANSFORM_AT: usize = 11;
    let is_jfif = segments.iter().any(|(marker, content)| *marker == APP0 && content.starts_with(JFIF_START));
    let adobe = segments.iter().filter(|(marker, content)| *marker == APP14 && content.starts_with(b"Adobe"));
    let transform = adobe.rev().find_map(|(_, content)| content.get(TRANSFORM_AT));
    let is_named_rgb = components.iter().map(|component| component.id).eq(*b"RGB");
    Ok(match (components.len(), transform) {
        (1, _) => ColourSpace::Grey,
        (2, _) => ColourSpace::Pair,
        (3, _) if is_jfif => ColourSpace::YCbCr,
        (3, Some(0)) => ColourSpace::Rgb,
        (3, None) if is_named_rgb => ColourSpace::Rgb,
        (3, _) => ColourSpace::YCbCr,
        (4, None | Some(0)) => ColourSpace::Cmyk,
        (4, _) => ColourSpace::Ycck,
        (count, _) => return Err(unread(&format!("{count} channels"))),
    })
}

fn invalid() -> anyhow::Error {
    damaged("its frame header is not valid")
}

pub(super) fn unread(variant: &str) -> anyhow::Error {
    problem!("it is a JPEG variant that upsamp does not read: {variant}"; "convert it first, for example with jpegtran or ImageMagick")
}
