//! Runs a plan's tables on a GPU, in f32.
//!
//! One kernel serves every mode and both directions, since all of them are a gather by tables.
//! Each result is summed by one thread in table order, so every run gives the same bits.

mod card;
mod chain;
mod cuda;
mod pass;
#[cfg(test)]
mod tests;
mod tile;

pub(crate) use card::{Card, Memory};
pub(crate) use chain::Chain;
