//! What DQT, DHT and DRI segments define. It holds for the scans after them, until it is defined again.

use anyhow::Result;

use super::dct::QuantisationTable;
use super::huffman::HuffmanTable;
use super::marker::{DHT, DQT, DRI, Segment, nibbles};
use super::standard;
use crate::problem::damaged;

/// The two classes of Huffman table, as DHT numbers them.
pub(super) const DC: usize = 0;
pub(super) const AC: usize = 1;

#[derive(Clone, Default)]
pub(super) struct Tables {
    quantisation: [Option<QuantisationTable>; 4],
    /// By class, and then by number.
    huffman: [[Option<HuffmanTable>; 4]; 2],
    /// The MCUs from one restart marker to the next.
    pub restart_interval: Option<usize>,
}

impl Tables {
    pub(super) fn define(&mut self, segments: &[Segment]) -> Result<()> {
        for &(marker, content) in segments {
            let defined = match marker {
                DQT => self.define_quantisation(content),
                DHT => self.define_huffman(content),
                DRI => self.define_restart_interval(content),
                _ => Some(()),
            };
            defined.ok_or_else(|| damaged("one of its tables is not valid"))?;
        }
        Ok(())
    }

    fn define_quantisation(&mut self, mut content: &[u8]) -> Option<()> {
        while let Some(&name) = content.split_off_first() {
            let [precision, number] = nibbles(name).map(usize::from);
            let table = match precision {
                0 => content.split_off(..64)?.first_chunk()?.map(u16::from),
                _ => content.split_off(..128)?.as_chunks().0.first_chunk()?.map(u16::from_be_bytes),
            };
            *self.quantisation.get_mut(number)? = Some(table);
        }
        Some(())
    }

    fn define_huffman(&mut self, mut content: &[u8]) -> Option<()> {
        while let Some(&name) = content.split_off_first() {
            let [class, number] = nibbles(name).map(usize::from);
            let counts: [u8; 16] = content.split_off(..16)?.try_into().ok()?;
            let symbols = content.split_off(..counts.map(usize::from).iter().sum())?.to_vec();
            *self.huffman.get_mut(class)?.get_mut(number)? = Some(HuffmanTable { counts, symbols });
        }
        Some(())
    }

    fn define_restart_interval(&mut self, content: &[u8]) -> Option<()> {
        let mcus = u16::from_be_bytes(content.try_into().ok()?);
        self.restart_interval = (mcus > 0).then_some(mcus.into());
        Some(())
    }

    pub(super) fn quantisation(&self, number: usize) -> Result<QuantisationTable> {
        let defined = self.quantisation.get(number).copied().flatten();
        defined.ok_or_else(|| damaged("a quantisation table is missing"))
    }

    /// With no default, and any symbols: lossless JPEG has a size of 16.
    pub(super) fn stated_huffman(&self, class: usize, number: usize) -> Option<HuffmanTable> {
        self.huffman[class].get(number)?.clone().filter(HuffmanTable::is_valid)
    }

    /// Frames of Motion JPEG leave out their Huffman tables, and mean the standard ones.
    pub(super) fn huffman(&self, class: usize, number: usize) -> Result<HuffmanTable> {
        let defined = self.huffman[class].get(number).cloned().flatten();
        let table = defined.or_else(|| (number < 2).then(|| standard::huffman_tables(number)[class].clone()));
        // A DC symbol is a size, with no run.
        let suits_class = |table: &HuffmanTable| class == AC || table.symbols.iter().all(|&size| size < 16);
        table
            .filter(|table| table.is_valid() && suits_class(table))
            .ok_or_else(|| damaged("a Huffman table is missing or not valid"))
    }
}
