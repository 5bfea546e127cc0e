//! A folder of numbered pictures, as one stack.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;

use super::codec::Source;
use super::stream::Data;
use crate::image::{Axes, Axis, Info};
use crate::problem::refuse;
use crate::text::quoted;

const ONE_BY_ONE: &str = "or resize the pictures one by one with `out_dir=DIR`";

/// A picture whose name, without its ending, has a number in it.
pub(super) struct Numbered {
    pub path: PathBuf,
    /// The text around the numbers, in lower case.
    pattern: Vec<String>,
    numbers: Vec<u128>,
}

impl Numbered {
    pub(super) fn new(path: &Path, stem: &Path) -> Option<Self> {
        let name = stem.file_name()?.to_string_lossy().to_lowercase();
        let pieces = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        let (mut pattern, mut numbers) = (Vec::new(), Vec::new());
        for piece in pieces.map(String::from_utf8_lossy) {
            match piece.parse() {
                Ok(number) => numbers.push(number),
                Err(_) => pattern.push(piece.into_owned()),
            }
        }
        (!numbers.is_empty()).then(|| Self { path: path.to_owned(), pattern, numbers })
    }

    fn name(&self) -> String {
        quoted(self.path.file_name().unwrap_or_default().as_ref())
    }
}

/// `open_picture` reads one file. There is at least one.
pub(super) fn open(mut pictures: Vec<Numbered>, open_picture: fn(&Path) -> Result<Source>) -> Result<Source> {
    pictures.sort_by(|a, b| a.numbers.cmp(&b.numbers));
    check_numbering(&pictures)?;
    let Source { info: first, format, compressed, .. } = open_picture(&pictures[0].path)?;
    let [depth, height, width] = first.lengths();
    if first.planes() * depth != 1 {
        refuse!("{} is itself a stack, of {}", pictures[0].name(), first.labelled_shape(); "name that file, {ONE_BY_ONE}");
    }
    let (count, slice_bytes, mut info) = (pictures.len(), first.bytes(), first.clone());
    let open_slice = move |index: usize| {
        let source = open_picture(&pictures[index].path)?;
        check_alike([&pictures[0], &pictures[index]], [&first, &source.info]).map(|()| source.data)
    };
    (1..count).into_par_iter().find_map_first(|index| open_slice(index).err()).map_or(Ok(()), Err)?;
    let axes = "DHWC".chars().zip([count, height, width, info.channels()]);
    info.axes = Axes::new(axes.map(|(name, len)| Axis::new(name, len)).collect()).shown_as("DHWC", "C");
    // A format's own record describes one picture.
    info.native = None;
    let data = Data::in_slices(count, slice_bytes, move |index, to| {
        let mut data = open_slice(index)?;
        data.fill(to).and_then(|()| data.finish())
    });
    Ok(Source { compressed, ..Source::of(format, info, data) })
}

/// The names of the sorted `pictures` must differ in one number alone, which counts in even steps.
fn check_numbering(pictures: &[Numbered]) -> Result<()> {
    let first = &pictures[0];
    let is_odd =
        |other: &&Numbered| other.pattern != first.pattern || other.numbers.len() != first.numbers.len();
    if let Some(other) = pictures.iter().find(is_odd) {
        refuse!("its pictures are named in two ways, such as {} and {}", first.name(), other.name();
            "give each stack a folder of its own, {ONE_BY_ONE}");
    }
    let varies = |place: &usize| pictures.iter().any(|other| other.numbers[*place] != first.numbers[*place]);
    let places: Vec<usize> = (0..first.numbers.len()).filter(varies).collect();
    if places.len() > 1 {
        refuse!("more than one number changes in the names from {} to {}", first.name(), pictures[pictures.len() - 1].name();
            "give each channel or time point a folder of its own, {ONE_BY_ONE}");
    }
    let place = places.first().copied().unwrap_or(0);
    let step = |[a, b]: &[Numbered; 2]| b.numbers[place] - a.numbers[place];
    if let Some([a, b]) = pictures.array_windows().find(|pair| step(pair) == 0) {
        refuse!("{} and {} have the same number", a.name(), b.name(); "move one of them away, {ONE_BY_ONE}");
    }
    // Two pictures cannot show that a longer step is meant.
    let usual = pictures.array_windows().map(step).min().filter(|_| pictures.len() > 2).unwrap_or(1);
    if let Some([a, b]) = pictures.array_windows().find(|pair| step(pair) != usual) {
        refuse!("there is a gap in the numbers between {} and {}", a.name(), b.name();
            "add the missing pictures or number them without gaps, {ONE_BY_ONE}");
    }
    Ok(())
}

fn check_alike(pictures: [&Numbered; 2], [first, other]: [&Info; 2]) -> Result<()> {
    let outline = |info: &Info| (info.planes(), info.lengths(), info.channels(), info.dtype);
    let difference = if outline(first) != outline(other) {
        let [first, other] = [first, other].map(|info| format!("{} {}", info.labelled_shape(), info.dtype));
        format!("size or type: {first} and {other}")
    } else if first.colour.palette != other.colour.palette {
        "their palettes".to_owned()
    } else if first.orientation != other.orientation {
        "their EXIF orientation".to_owned()
    } else if meaning(first) != meaning(other) {
        "bit depth, or in what their values mean".to_owned()
    } else {
        return Ok(());
    };
    refuse!("{} and {} differ in {difference}", pictures[0].name(), pictures[1].name(); "save them all alike, {ONE_BY_ONE}")
}

/// As text, since a missing value may be NaN.
fn meaning(info: &Info) -> String {
    format!("{:?}", (&info.values, info.colour.packed_bits, info.colour.white_is_zero, info.colour.has_alpha))
}
