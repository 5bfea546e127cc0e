//! The header of a plain JPEG: grey or YCbCr in one sequential scan, with chroma at most halved.

use super::groups::MOST_BLOCKS;
use super::huffman::Code;
use super::{ADOBE, CODES, EXTENDED_FRAME, FRAME, RESTART_INTERVAL, STEPS, Segment, is_frame};

pub(super) struct Component {
    /// Its blocks in a unit, across and down.
    pub blocks: [usize; 2],
    /// What its coefficients were divided by.
    pub steps: [u16; 64],
    /// An index into the frame's codes.
    pub codes: usize,
}

pub(super) struct Frame {
    /// Width and height.
    pub size: [usize; 2],
    pub components: Vec<Component>,
    pub codes: Vec<[Code; 2]>,
    /// The units from one restart marker to the next.
    pub interval: Option<usize>,
}

impl Frame {
    /// None for any other kind of JPEG, and for a header that is not sound.
    pub(super) fn parse(segments: &[Segment]) -> Option<Self> {
        let tables = Tables::parse(segments)?;
        let mut frames = segments.iter().filter(|(marker, _)| is_frame(*marker));
        let (Some(&(FRAME | EXTENDED_FRAME, frame)), None) = (frames.next(), frames.next()) else {
            return None;
        };
        let ((header, described), (_, scan)) = (frame.split_first_chunk::<6>()?, segments.last()?);
        let count = usize::from(header[5]);
        if [described.len(), scan.len()] != [3 * count, 4 + 2 * count] || scan[0] != header[5] {
            return None;
        }
        let (described, scanned) = (described.as_chunks::<3>().0, scan[1..=2 * count].as_chunks::<2>().0);
        let names = || described.iter().map(|&[name, ..]| name);
        let is_ycbcr = count == 3 && !is_rgb(segments) && !names().eq(*b"RGB");
        if !(count == 1 || is_ycbcr) || !names().eq(scanned.iter().map(|&[name, _]| name)) {
            return None;
        }
        let (mut components, mut codes) = (Vec::new(), Vec::new());
        for (nth, (&[_, factors, table], &[_, choice])) in described.iter().zip(scanned).enumerate() {
            if nth == 0 || choice != scanned[nth - 1][1] {
                codes.push(tables.codes(choice)?);
            }
            // A lone component is coded block by block, whatever its sampling factors.
            let blocks = if count == 1 { [1, 1] } else { [factors >> 4, factors & 15].map(usize::from) };
            let steps = (*tables.steps.get(usize::from(table))?)?;
            components.push(Component { blocks, steps, codes: codes.len() - 1 });
        }
        let luma = components[0].blocks;
        let fits =
            |other: &Component| (0..2).all(|axis| (1..=luma[axis].min(2)).contains(&other.blocks[axis]));
        let is_sampled = components.iter().all(fits);
        let size = [number(&header[3..5]), number(&header[1..3])];
        let parsed = Self { size, components, codes, interval: tables.interval };
        (is_sampled && parsed.unit_blocks() <= MOST_BLOCKS && !size.contains(&0)).then_some(parsed)
    }

    pub(super) fn unit_blocks(&self) -> usize {
        self.components.iter().map(|component| component.blocks[0] * component.blocks[1]).sum()
    }

    /// The width and height of a unit: the blocks of every component for one patch of the picture.
    pub(super) fn unit_size(&self) -> [usize; 2] {
        self.components[0].blocks.map(|blocks| 8 * blocks)
    }

    /// The units across and down.
    pub(super) fn units(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.size[axis].div_ceil(self.unit_size()[axis]))
    }

    /// Every so many rows of units start at a restart marker.
    pub(super) fn restart_rows(&self) -> Option<usize> {
        let interval = self.interval?;
        (1..).find(|rows| (rows * self.units()[0]).is_multiple_of(interval))
    }
}

/// What a frame can refer to.
#[derive(Default)]
struct Tables {
    steps: [Option<[u16; 64]>; 4],
    /// For means, and for the other coefficients.
    codes: [[Option<Code>; 4]; 2],
    interval: Option<usize>,
}

impl Tables {
    fn parse(segments: &[Segment]) -> Option<Self> {
        let mut tables = Self::default();
        for &(marker, mut content) in segments {
            if marker == RESTART_INTERVAL {
                tables.interval = Some(number(content.get(..2)?)).filter(|&units| units > 0);
            }
            while let (STEPS | CODES, Some(&name)) = (marker, content.split_off_first()) {
                let [kind, index] = [name >> 4, name & 15].map(usize::from);
                if marker == STEPS {
                    let size = kind + 1;
                    let steps = content.split_off(..64 * size).filter(|_| size <= 2)?;
                    *tables.steps.get_mut(index)? =
                        Some(std::array::from_fn(|nth| number(&steps[nth * size..][..size]) as u16));
                } else {
                    let counts: [u8; 16] = content.split_off(..16)?.try_into().ok()?;
                    let symbols = content.split_off(..counts.map(usize::from).iter().sum())?.to_vec();
                    *tables.codes.get_mut(kind)?.get_mut(index)? =
                        Some(Code { counts, symbols }).filter(Code::is_valid);
                }
            }
        }
        Some(tables)
    }

    /// Each half of `choice` picks a code.
    fn codes(&self, choice: u8) -> Option<[Code; 2]> {
        let pick = |kind: usize, index: u8| self.codes[kind].get(usize::from(index))?.clone();
        let mean = pick(0, choice >> 4).filter(|code| code.symbols.iter().all(|&size| size < 16))?;
        Some([mean, pick(1, choice & 15)?])
    }
}

fn number(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |number, &byte| number << 8 | usize::from(byte))
}

/// Adobe's segment can say that there is no colour transform.
fn is_rgb(segments: &[Segment]) -> bool {
    segments.iter().any(|&(marker, content)| {
        marker == ADOBE && content.starts_with(b"Adobe") && content.get(11) == Some(&0)
    })
}
