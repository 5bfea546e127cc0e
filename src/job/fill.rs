//! What stands in the positions outside the input. No I/O.

use std::fmt;

use anyhow::Result;

use crate::image::{Info, Kind, luma};
use crate::problem::refuse;

/// What stands in the positions outside the input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fill {
    /// This real value, in every channel. On a palette mask it is an index.
    Value(f64),
    /// Red, green and blue, from 0 to 1. A grey picture gets the colour's brightness.
    Colour([f64; 3]),
}

impl fmt::Display for Fill {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Value(value) => value.fmt(f),
            Self::Colour(colour) => {
                let [red, green, blue] = as_bytes(colour);
                write!(f, "{red},{green},{blue}")
            }
        }
    }
}

impl Fill {
    pub(super) fn is_sound(self) -> bool {
        !matches!(self, Self::Colour(colour) if !colour.iter().all(|share| (0.0..=1.0).contains(share)))
    }

    /// Its real values for the channels of `output`, which repeat if there are more. `input` is as the
    /// kernels see it, and `white` is a full channel there. A palette gets an entry for a colour that it lacks.
    pub(super) fn real_values(self, input: &Info, white: f64, output: &mut Info) -> Result<Vec<f64>> {
        let colour = match self {
            Self::Value(value) => return Ok(vec![value]),
            Self::Colour(colour) => colour,
        };
        if let Some(palette) = &mut output.colour.palette {
            let (entries, index) = (palette.len(), index_in(palette, colour)?);
            // A new entry may need more bits than the others.
            output.colour.packed_bits.take_if(|_| index == entries);
            return Ok(vec![index as f64]);
        }
        let stored = |share: f64| white * if input.colour.white_is_zero { 1.0 - share } else { share };
        match output.channels() - usize::from(output.colour.has_alpha) {
            3 if !output.colour.bands => Ok(colour.map(stored).into()),
            1 if output.kind == Kind::Picture => Ok(vec![stored(luma(colour))]),
            _ => {
                refuse!("`fill={self}` is a colour, and {} has no pixels of red, green and blue", output.labelled_shape();
                "give one number, such as `fill=0`")
            }
        }
    }
}

fn index_in(palette: &mut Vec<[u8; 4]>, colour: [f64; 3]) -> Result<usize> {
    let [red, green, blue] = as_bytes(colour);
    let entry = [red, green, blue, u8::MAX];
    if let Some(index) = palette.iter().position(|&own| own == entry) {
        return Ok(index);
    } else if palette.len() > usize::from(u8::MAX) {
        refuse!("its palette is full, and lacks the colour `fill={}`", Fill::Colour(colour); "give an index, such as `fill=255`");
    }
    palette.push(entry);
    Ok(palette.len() - 1)
}

fn as_bytes(colour: [f64; 3]) -> [u8; 3] {
    colour.map(|share| (share * 255.0).round() as u8)
}
