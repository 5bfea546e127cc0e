//! Which channels a picture's output has. No I/O.

use anyhow::Result;

use super::spec::{Channels, Spec};
use crate::format::Capabilities;
use crate::image::{Info, Kind, Role};
use crate::problem::refuse;

impl Spec {
    /// Refuses `channels` for an input that has no colours to give them.
    pub(super) fn check_channels(&self, input: &Info) -> Result<()> {
        let has_planes = input.axes.outer().iter().any(|axis| axis.role() == Role::Channel && axis.len > 1);
        if self.channels.is_some() && (has_planes || !input.has_plain_colour()) {
            refuse!("`channels` takes a grey or an RGB picture, and the channels of {} are neither", input.labelled_shape();
                "leave it out");
        }
        Ok(())
    }

    /// Whether `channels` asks for an output without alpha.
    pub(super) fn drops_alpha(&self) -> bool {
        matches!(self.channels, Some(Channels::Grey | Channels::Rgb))
    }

    /// The colour that shows through alpha, if that is dropped on the way to an output that `holds` this.
    pub(super) fn background_for(&self, input: &Info, holds: &Capabilities) -> Option<[f64; 3]> {
        const WHITE: [f64; 3] = [1.0; 3];
        let colour = self.background.unwrap_or(WHITE);
        let colour =
            if self.channels == Some(Channels::Grey) { [crate::image::luma(colour); 3] } else { colour };
        (input.colour.has_alpha && (self.drops_alpha() || !holds.alpha)).then_some(colour)
    }

    /// The number of channels that `channels` asks for, if that is more than the `present` ones.
    pub(super) fn more_channels_than(&self, present: usize) -> Option<usize> {
        let wanted = match self.channels? {
            Channels::Grey => 1,
            Channels::Rgb => 3,
            Channels::Rgba => 4,
        };
        (wanted > present).then_some(wanted)
    }

    /// Whether `input` holds colours, so that its type's highest value is white. Grey may be a measurement.
    pub(super) fn takes_for_colours(&self, input: &Info) -> bool {
        let is_measured =
            input.colour.from_tensor || input.values.scaling.is_some() || input.values.missing.is_some();
        let is_coloured = input.kind == Kind::Picture && input.channels() > 1 && input.has_plain_colour();
        !is_measured && (is_coloured || self.channels.is_some())
    }
}
