//! What a format can hold. Checks read this, and never ask which format they have.

use anyhow::Result;

use crate::image::{Info, Kind};
use crate::problem::refuse;
use crate::sample::DType;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Palettes {
    /// Pictures only: a palette's colours are written.
    Expanded,
    Opaque,
    WithAlpha,
    /// Indices are written as plain numbers, which suits a label map and not a photo.
    IndicesAlone,
}

#[derive(Clone, Copy)]
pub(crate) struct Capabilities {
    pub kind: Kind,
    pub dtypes: &'static [DType],
    pub longest_side: usize,
    /// Whether it holds one grey or RGB picture, to be looked at: its highest value is white.
    /// Any other format holds measurements, in any number of planes and channels.
    pub for_viewing: bool,
    pub grey: bool,
    pub alpha: bool,
    pub palettes: Palettes,
    /// Whether it holds samples of 1, 2 and 4 bits.
    pub packed_bits: bool,
    /// Whether it holds PNG's colour chunks, which can say more than a profile.
    pub colour_chunks: bool,
    /// Whether it holds a slope and an intercept.
    pub scaling: bool,
    /// Whether every file loses detail, so that none is a label map.
    pub always_lossy: bool,
    /// Whether its encoder holds the whole image.
    pub written_whole: bool,
    /// The settings that apply to it and not to every format, by their names in `Spec`.
    pub settings: &'static [&'static str],
}

impl Capabilities {
    pub(crate) const TENSOR: Self = Self {
        kind: Kind::Tensor,
        dtypes: &DType::ALL,
        longest_side: usize::MAX,
        for_viewing: false,
        grey: true,
        alpha: true,
        palettes: Palettes::IndicesAlone,
        packed_bits: false,
        colour_chunks: false,
        scaling: false,
        always_lossy: false,
        written_whole: false,
        settings: &[],
    };

    pub(super) const VOLUME: Self = {
        use DType::*;
        let dtypes = &[U8, I8, U16, I16, U32, I32, U64, I64, F32, F64];
        Self { kind: Kind::Volume, dtypes, ..Self::TENSOR }
    };

    pub(super) const PICTURE: Self = Self {
        kind: Kind::Picture,
        dtypes: &[DType::U8],
        for_viewing: true,
        palettes: Palettes::Expanded,
        ..Self::TENSOR
    };

    /// Booleans fit wherever bytes do.
    pub(crate) fn holds(&self, dtype: DType) -> bool {
        self.dtypes.contains(&dtype) || dtype == DType::Bool && !self.for_viewing
    }

    /// Refuses an image of the right kind that the format called `name` cannot hold.
    pub(super) fn check(&self, name: &str, info: &Info) -> Result<()> {
        let ([depth, height, width], channels) = (info.lengths(), info.channels());
        let loses_chunks = self.kind == Kind::Picture && !self.colour_chunks;
        if self.for_viewing && info.planes() * depth != 1 {
            refuse!("{name} holds one picture, and the result is {}", info.labelled_shape(); "write .tif, .npy or .nii.gz");
        } else if self.for_viewing && !info.has_plain_colour() {
            refuse!("{name} cannot hold these {channels} channels"; "write .tif or .npy");
        } else if info.colour.has_alpha && !self.alpha {
            refuse!("{name} cannot hold alpha"; "write .png or .npy");
        } else if let Some(what) = info.colour.chunks.beyond_profiles().filter(|_| loses_chunks) {
            refuse!("its cICP chunk states {what}, which {name} would show wrongly"; "write .png, or convert it to sRGB in an editor first");
        } else if !self.holds(info.dtype) && self.for_viewing {
            refuse!("{name} cannot hold {} samples", info.dtype;
                "add `dtype=u8` (with `range=LO,HI` or `range=auto` if the values need scaling), or write .tif or .npy");
        } else if !self.holds(info.dtype) {
            refuse!("{name} cannot hold {} samples", info.dtype; "add `dtype=f32`");
        } else if height.max(width) > self.longest_side {
            refuse!("{name} cannot hold a side over {}, and the result is {height}x{width}", self.longest_side; "write .png or .tif");
        }
        Ok(())
    }
}
