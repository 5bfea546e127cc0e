//! Pumps that stand between the pipeline and a writer.

use anyhow::Result;
use rayon::prelude::*;

use super::order::volume_of;
use crate::format::{Band, Data, Deliver, Encode, Pump};
use crate::image::{Axis, Info};

/// Has `tap` look at each band, or change it, before it is encoded.
pub(in crate::format) struct Tapped<'a> {
    pub pump: &'a mut dyn Pump,
    pub tap: &'a (dyn Fn(&mut Band) + Sync),
}

impl Pump for Tapped<'_> {
    fn pump(&mut self, granule: usize, encode: Encode, deliver: Deliver) -> Result<()> {
        let tap = self.tap;
        let encode = |band: &mut Band| {
            tap(band);
            encode(band)
        };
        self.pump.pump(granule, &encode, deliver)
    }
}

/// Gives the samples of `info` in the order of the `listed` axes. Where that moves them, they are held
/// whole, and the bands that come out are not rows.
pub(in crate::format) struct InFileOrder<'a> {
    pub pump: &'a mut dyn Pump,
    pub info: &'a Info,
    pub listed: &'a [Axis],
}

impl Pump for InFileOrder<'_> {
    fn pump(&mut self, granule: usize, encode: Encode, deliver: Deliver) -> Result<()> {
        /// Large beside deflate's window of 32 KiB, so that little is lost where bands meet.
        const BAND_BYTES: usize = 512 << 10;
        let (reorder, mut left) = (volume_of(self.listed).1.inverse(), self.info.bytes());
        if !reorder.moves_data() {
            return self.pump.pump(granule, encode, deliver);
        }
        let mut data = Data::in_memory(self.pump.collect(left)?).reordered(&reorder, self.info.dtype);
        let mut bands: Vec<Band> = (0..rayon::current_num_threads()).map(|_| Band::default()).collect();
        while left > 0 {
            bands.truncate(left.div_ceil(BAND_BYTES));
            for band in &mut bands {
                data.fill(band.samples.set_len(left.min(BAND_BYTES))?)?;
                left -= band.samples.len();
            }
            bands.par_iter_mut().try_for_each(encode)?;
            bands.iter().try_for_each(&mut *deliver)?;
        }
        Ok(())
    }
}
