//! A TIFF's pixels: how they are stored, and nothing of what they mean.
//!
//! A page is cut into *segments*, which are strips or tiles, and each is compressed on its own.
//! The segments that lie side by side, in all planes, make a *stripe* of whole rows.
//!
//! | file | job |
//! |---|---|
//! | `shape`, `coding`, `page` | read the tags: what the samples are, how they are coded, where they lie |
//! | `stored`, `codec`, `lzw`, `fax`, `jpeg` | turn a segment's bytes in the file into decompressed ones |
//! | `segment`, `predictor`, `ycbcr` | turn those into rows of samples |
//! | `stripe`, `read` | put segments together, on one thread or several |
//! | `write` | the way back |

mod codec;
mod coding;
mod fax;
mod jpeg;
mod lzw;
mod page;
mod predictor;
mod read;
mod segment;
mod shape;
mod stored;
mod stripe;
#[cfg(test)]
mod tests;
mod write;
mod ycbcr;

pub(super) use page::Page;
pub(super) use read::{Options, read};
pub(super) use shape::{PageShape, photometric};
pub(super) use write::{Layout, write};
