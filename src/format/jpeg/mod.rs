//! JPEG, as ITU-T T.81 defines it. It is coded here, since the codec is most of the time that a resize takes,
//! and since only the decoder can tell that a file is damaged.
//!
//! A picture (a *frame*) has a *component* for each channel, cut into *blocks* of 8 by 8 samples. The DCT
//! turns a block into 64 coefficients: its mean (*DC*) and 63 others (*AC*). They are divided by a
//! *quantisation table*, and coded with *Huffman tables* in one or more *scans*. An *MCU* is the blocks that
//! a scan holds for one patch of the picture.

mod bitstream;
mod colour;
mod dct;
mod decode;
mod encode;
mod frame;
mod groups;
mod huffman;
mod marker;
mod multiscan;
mod pairs;
mod parts;
mod passes;
mod plane;
mod progression;
mod read;
mod scan;
mod sequential;
mod standard;
mod symbols;
mod tables;
#[cfg(test)]
mod tests;
mod write;

#[expect(unused_imports, reason = "for TIFF's strips and tiles")]
pub(super) use read::open_embedded;
pub(super) use {read::open, write::write};
