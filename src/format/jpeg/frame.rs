//! The header of a plain JPEG: grey or YCbCr in one sequential scan, with chroma at most halved.

use super::dct::{BLOCKS, Group};
use super::huffman::Code;
use super::{ADOBE, CODES, FRAME, RESTART_INTERVAL, SCAN, STEPS, Segment};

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

/// A unit of a plain JPEG has at most this many blocks.
const MOST_BLOCKS: usize = 8;
pub(super) const MOST_SLOTS: usize = MOST_BLOCKS * BLOCKS;

/// Sixteen units side by side fill one group for each block of a unit. The groups are in the order
/// of the components, and then of the picture.
#[repr(align(64))]
pub(super) struct Groups(pub [Group; MOST_BLOCKS]);

impl Groups {
    pub(super) fn new() -> Self {
        Self([[[0; _]; _]; _])
    }

    /// A block's coefficients are `BLOCKS` apart, from its slot's start on.
    #[inline(always)]
    pub(super) fn at(&mut self, index: usize) -> &mut i16 {
        let all = self.0.as_flattened_mut().as_flattened_mut();
        &mut all[index % all.len()]
    }
}

/// Where a block lies in `Groups`, and what it belongs to.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub start: u16,
    pub component: u8,
    pub codes: u8,
}

impl Slot {
    /// Its number in the order of `Groups`.
    pub(super) fn block(self) -> usize {
        usize::from(self.start) / (64 * BLOCKS) * BLOCKS + usize::from(self.start) % BLOCKS
    }

    #[inline(always)]
    pub(super) fn start_of(block: u8) -> u16 {
        u16::from(block / BLOCKS as u8) * (64 * BLOCKS) as u16 + u16::from(block % BLOCKS as u8)
    }
}

impl Frame {
    /// None for any other kind of JPEG, and for a header that is not sound.
    pub(super) fn parse(segments: &[Segment]) -> Option<Self> {
        let (mut steps, mut codes) = ([None; 4], <[[Option<Code>; 4]; 2]>::default());
        let (mut frame, mut interval, mut scan) = (None, 0, None);
        for &(marker, mut content) in segments {
            match marker {
                STEPS => {
                    while let Some(&name) = content.split_off_first() {
                        let size = usize::from(name >> 4) + 1;
                        let table = content.split_off(..64 * size).filter(|_| size <= 2)?;
                        *steps.get_mut(usize::from(name & 15))? =
                            Some(std::array::from_fn(|nth| number(&table[nth * size..][..size]) as u16));
                    }
                }
                CODES => {
                    while let Some(&name) = content.split_off_first() {
                        let counts: [u8; 16] = content.split_off(..16)?.try_into().ok()?;
                        let symbols = content.split_off(..counts.map(usize::from).iter().sum())?.to_vec();
                        *codes.get_mut(usize::from(name >> 4))?.get_mut(usize::from(name & 15))? =
                            Some(Code { counts, symbols }).filter(Code::is_valid);
                    }
                }
                RESTART_INTERVAL => interval = number(content.get(..2)?),
                SCAN => scan = Some(content),
                _ if marker & !1 == FRAME => frame = Some(content),
                _ => {}
            }
        }
        let ((header, described), scan) = (frame?.split_first_chunk::<6>()?, scan?);
        let (described, count) = (described.as_chunks::<3>().0, usize::from(header[5]));
        let scanned = scan.get(1..1 + 2 * count)?.as_chunks::<2>().0;
        let names = || described.iter().map(|&[name, ..]| name);
        let is_plain = (count == 1 || count == 3 && !is_rgb(segments) && !names().eq(*b"RGB"))
            && usize::from(scan[0]) == count
            && names().eq(scanned.iter().map(|&[name, _]| name));
        let mut parsed = Self {
            size: [number(&header[3..5]), number(&header[1..3])],
            components: Vec::new(),
            codes: Vec::new(),
            interval: (interval > 0).then_some(interval),
        };
        for (nth, (&[_, factors, table], &[_, choice])) in described.iter().zip(scanned).enumerate() {
            // A lone component is coded block by block, whatever its sampling factors.
            let blocks = if count == 1 { [1, 1] } else { [factors >> 4, factors & 15].map(usize::from) };
            if nth == 0 || choice != scanned[nth - 1][1] {
                let mean = codes[0].get(usize::from(choice >> 4))?.clone()?;
                let mean = Some(mean).filter(|code| code.symbols.iter().all(|&size| size < 16))?;
                parsed.codes.push([mean, codes[1].get(usize::from(choice & 15))?.clone()?]);
            }
            let steps = (*steps.get(usize::from(table))?)?;
            parsed.components.push(Component { blocks, steps, codes: parsed.codes.len() - 1 });
        }
        let fits = |blocks: usize, luma: usize| (1..=luma).contains(&blocks) && luma <= 2;
        let is_sampled = |component: &Component| {
            (0..2).all(|axis| fits(component.blocks[axis], parsed.components[0].blocks[axis]))
        };
        let is_sampled = parsed.components.iter().all(is_sampled) && parsed.unit_blocks() <= MOST_BLOCKS;
        (is_plain && is_sampled && !parsed.size.contains(&0)).then_some(parsed)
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

    /// The blocks of sixteen units, in the order of the file.
    pub(super) fn slots(&self) -> Vec<Slot> {
        let mut slots = Vec::new();
        for unit in 0..BLOCKS {
            let mut first_group = 0;
            for (component, &Component { blocks: [across, down], codes, .. }) in (0..).zip(&self.components) {
                slots.extend((0..across * down).map(|block| {
                    let nth = (block / across * BLOCKS + unit) * across + block % across;
                    Slot {
                        start: Slot::start_of((first_group * BLOCKS + nth) as u8),
                        component,
                        codes: codes as u8,
                    }
                }));
                first_group += across * down;
            }
        }
        slots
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
