//! The settings that take one of a list of words. Each is read with `str::parse`, in any letter case.

use std::str::FromStr;

use super::error::Error;
use super::spec::{Alpha, Channels, Subsampling};
use crate::format::Format;
use crate::plan::{Coords, Device, Edge, Mode};
use crate::sample::DType;
use crate::text::{literal, one_of};

/// One value of a setting, and how it is spelled.
pub(crate) struct Word<T> {
    pub value: T,
    /// The usual spelling comes first.
    pub spellings: Vec<String>,
    /// Empty where the word speaks for itself.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub help: &'static str,
}

impl<T> Word<T> {
    fn new(value: T, spellings: &[&str], help: &'static str) -> Self {
        Self { value, spellings: spellings.iter().map(|&word| word.to_owned()).collect(), help }
    }
}

/// A type whose values all have names.
pub(crate) trait Words: Sized {
    fn words() -> Vec<Word<Self>>;
}

fn named<T: Words>(text: &str) -> Result<T, Error> {
    let is_meant = |word: &Word<T>| word.spellings.iter().any(|own| own.eq_ignore_ascii_case(text));
    T::words().into_iter().find(is_meant).map(|word| word.value).ok_or_else(|| {
        let words = T::words();
        let usual: Vec<&str> = words.iter().map(|word| word.spellings[0].as_str()).collect();
        Error::of_settings(format!("'{}' is not {}", literal(text), one_of(&usual)))
    })
}

macro_rules! parsed_by_name {
    ($($type:ty),*) => {$(
        impl FromStr for $type {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                named(text)
            }
        }
    )*};
}

parsed_by_name!(ModeName, DType, Format, Coords, Edge, Device, Alpha, Subsampling, Channels);

/// A mode as users name it. [`Spec::with_modes`](super::Spec::with_modes) takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ModeName {
    /// The mode.
    pub mode: Mode,
    /// The number of axes that the name insists on: 2 for `bilinear`, and 3 for `tricubic`.
    pub axes: Option<usize>,
}

impl std::fmt::Display for ModeName {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let prefix = match self.axes {
            Some(2) => "bi",
            Some(3) => "tri",
            _ => "",
        };
        write!(f, "{prefix}{}", self.mode)
    }
}

impl Words for ModeName {
    fn words() -> Vec<Word<Self>> {
        let plain = Mode::ALL.map(|mode| Self { mode, axes: None });
        let prefixed =
            [Mode::Linear, Mode::Cubic].map(|mode| [2, 3].map(|axes| Self { mode, axes: Some(axes) }));
        let all = plain.iter().chain(prefixed.as_flattened());
        all.map(|&name| Word::new(name, &[&name.to_string()], "")).collect()
    }
}

impl Words for DType {
    /// With NumPy's names too.
    fn words() -> Vec<Word<Self>> {
        let word = |dtype: Self| {
            let name = dtype.to_string();
            let numpy = [("u", "uint"), ("i", "int"), ("f", "float")]
                .map(|(short, long)| Some(format!("{long}{}", name.strip_prefix(short)?)));
            let spellings = [name].into_iter().chain(numpy.into_iter().flatten()).collect();
            Word { value: dtype, spellings, help: "" }
        };
        Self::ALL.map(word).into()
    }
}

impl Words for Format {
    fn words() -> Vec<Word<Self>> {
        Self::all().map(|format| Word::new(format, format.keywords(), "")).collect()
    }
}

impl Words for Coords {
    fn words() -> Vec<Word<Self>> {
        vec![
            Word::new(
                Self::HalfPixel,
                &["half-pixel"],
                "The outer edges of the two grids meet (PyTorch's default)",
            ),
            Word::new(
                Self::AlignCorners,
                &["align-corners"],
                "The centres of the first and last samples meet",
            ),
            Word::new(
                Self::Asymmetric,
                &["asymmetric"],
                "The centres of the first samples meet (TensorFlow 1, ONNX)",
            ),
        ]
    }
}

impl Words for Edge {
    fn words() -> Vec<Word<Self>> {
        vec![
            Word::new(Self::Auto, &["auto"], "Each mode's own rule, as in PyTorch and Pillow"),
            Word::new(
                Self::Reflect,
                &["reflect"],
                "Mirror the samples about the border, as MATLAB's imresize does",
            ),
        ]
    }
}

impl Words for Device {
    fn words() -> Vec<Word<Self>> {
        let gpu = "The GPU, in f32, in a build with the feature gpu; it never falls back to the CPU";
        vec![Word::new(Self::Cpu, &["cpu"], "All cores, with SIMD"), Word::new(Self::Gpu, &["gpu"], gpu)]
    }
}

impl Words for Alpha {
    fn words() -> Vec<Word<Self>> {
        let weighted = "Weigh colour by alpha, so that hidden pixels leave no fringe";
        vec![
            Word::new(Self::Weighted, &["weighted", "premultiplied"], weighted),
            Word::new(Self::Straight, &["straight"], "Treat alpha as one more channel"),
        ]
    }
}

impl Words for Subsampling {
    fn words() -> Vec<Word<Self>> {
        vec![Word::new(Self::Half, &["420"], ""), Word::new(Self::Full, &["444"], "")]
    }
}

impl Words for Channels {
    fn words() -> Vec<Word<Self>> {
        vec![
            Word::new(Self::Grey, &["grey", "gray"], ""),
            Word::new(Self::Rgb, &["rgb"], ""),
            Word::new(Self::Rgba, &["rgba"], ""),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_read_in_any_spelling_and_a_wrong_one_gets_the_list() {
        assert_eq!("TriCubic".parse::<ModeName>().unwrap(), ModeName { mode: Mode::Cubic, axes: Some(3) });
        assert_eq!(["u16", "uint16"].map(|word| word.parse::<DType>().unwrap()), [DType::U16; 2]);
        assert_eq!("bgr".parse::<Channels>().unwrap_err().to_string(), "'bgr' is not grey, rgb or rgba");
    }
}
