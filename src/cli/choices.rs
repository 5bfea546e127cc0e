//! Parsers for the flags that take one of a list of words.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use crate::job::{Alpha, Format, Subsampling};
use crate::{Coords, DType, Device, Mode};

/// A mode as it was typed, and the number of axes that its name insists on.
#[derive(Clone)]
pub(super) struct ModeName {
    pub name: String,
    pub mode: Mode,
    pub axes: Option<usize>,
}

fn one_of<T: Clone + Send + Sync + 'static>(
    choices: impl IntoIterator<Item = (PossibleValue, T)>,
) -> impl TypedValueParser<Value = T> {
    let choices: Vec<_> = choices.into_iter().collect();
    PossibleValuesParser::new(choices.iter().map(|(word, _)| word.clone()).collect::<Vec<_>>()).try_map(
        move |typed| {
            choices
                .iter()
                .find(|(word, _)| word.matches(&typed, true))
                .map(|(_, value)| value.clone())
                .ok_or("it is not on the list")
        },
    )
}

fn explained<T>(word: &'static str, value: T, help: &'static str) -> (PossibleValue, T) {
    (PossibleValue::new(word).help(help), value)
}

pub(super) fn mode() -> impl TypedValueParser<Value = ModeName> {
    let plain = Mode::ALL.map(|mode| ModeName { name: mode.to_string(), mode, axes: None });
    let prefixed = |mode: Mode| {
        [("bi", 2), ("tri", 3)].map(|(prefix, axes)| ModeName {
            name: format!("{prefix}{mode}"),
            mode,
            axes: Some(axes),
        })
    };
    let all = plain.into_iter().chain([Mode::Linear, Mode::Cubic].into_iter().flat_map(prefixed));
    one_of(all.map(|mode| (PossibleValue::new(mode.name.clone()), mode)))
}

/// Takes NumPy's names too.
pub(super) fn dtype() -> impl TypedValueParser<Value = DType> {
    one_of(DType::ALL.map(|dtype| {
        let name = dtype.to_string();
        let numpy = [("u", "uint"), ("i", "int"), ("f", "float")]
            .map(|(short, long)| Some(format!("{long}{}", name.strip_prefix(short)?)));
        (PossibleValue::new(name).aliases(numpy.into_iter().flatten()), dtype)
    }))
}

pub(super) fn format() -> impl TypedValueParser<Value = Format> {
    one_of(
        Format::all().map(|format| {
            (PossibleValue::new(format.keywords()[0]).aliases(&format.keywords()[1..]), format)
        }),
    )
}

pub(super) fn coords() -> impl TypedValueParser<Value = Coords> {
    one_of([
        explained(
            "half-pixel",
            Coords::HalfPixel,
            "The outer edges of the two grids meet (PyTorch's default)",
        ),
        explained("align-corners", Coords::AlignCorners, "The centres of the first and last samples meet"),
        explained(
            "asymmetric",
            Coords::Asymmetric,
            "The centres of the first samples meet (TensorFlow 1, ONNX)",
        ),
    ])
}

pub(super) fn device() -> impl TypedValueParser<Value = Device> {
    one_of([
        explained("cpu", Device::Cpu, "All cores, with SIMD"),
        explained(
            "gpu",
            Device::Gpu,
            "The GPU, in f32, in a build with the feature gpu; it never falls back to the CPU",
        ),
    ])
}

pub(super) fn alpha() -> impl TypedValueParser<Value = Alpha> {
    let weighted = PossibleValue::new("weighted").alias("premultiplied");
    one_of([
        (weighted.help("Weigh colour by alpha, so that hidden pixels leave no fringe"), Alpha::Weighted),
        explained("straight", Alpha::Straight, "Treat alpha as one more channel"),
    ])
}

pub(super) fn subsampling() -> impl TypedValueParser<Value = Subsampling> {
    one_of([("420".into(), Subsampling::Half), ("444".into(), Subsampling::Full)])
}
