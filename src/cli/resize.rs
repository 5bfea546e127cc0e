//! Resizes one file.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::args::{ResizeArgs, spelling};
use super::batch::Budget;
use super::conversion::{self, Conversion};
use super::geometry::Geometry;
use super::preview::{self, Slices};
use super::report::{Record, Reporter};
use super::source::{Opened, Opener};
use super::{destination, layout};
use crate::format::output::Output;
use crate::format::{self, Data, Decoding, Encoding, Format, Header, Input, flipped_axes};
use crate::kernel::{Kept, Samples, check_device};
use crate::pipeline::Pipeline;
use crate::plan::{Device, Grid, Method, Mode};
use crate::problem::refuse;
use crate::survey::{self, Census, Judgement, Values, Verdict};

/// More lost labels than this are counted on the line, and listed in the JSON alone.
const LABELS_NAMED: usize = 50;

pub(super) struct Job<'a> {
    pub args: &'a ResizeArgs,
    pub input: &'a Path,
    pub output: &'a Path,
    /// None keeps the input's.
    pub format: Option<Format>,
    pub like: Option<&'a Path>,
    /// Whether no other file is under way.
    pub alone: bool,
    pub kept: &'a Kept,
}

/// An input that can be looked through and then read from its start again.
struct Source<'a> {
    opened: Opened,
    reopen: &'a dyn Fn(usize) -> Result<Opened>,
    reduction: usize,
}

impl Source<'_> {
    fn take(&mut self) -> Data {
        std::mem::replace(&mut self.opened.data, Data::stream(|_| Ok(false)))
    }

    fn survey<T>(&mut self, look: impl FnOnce(Data, &Header) -> Result<(T, Option<Data>)>) -> Result<T> {
        let (found, data) = look(self.take(), &self.opened.header)?;
        self.opened.data =
            data.map_or_else(|| (self.reopen)(self.reduction).map(|opened| opened.data), Ok)?;
        Ok(found)
    }

    /// With `expanded`, a palette's colours count and not its indices.
    fn values(&mut self, expanded: bool) -> Result<Values> {
        if let Some(palette) =
            self.opened.header.picture().and_then(|picture| picture.palette.as_ref()).filter(|_| expanded)
        {
            return Ok(Values::of(self.opened.header.dtype, palette.as_flattened()));
        }
        self.survey(|data, header| Values::survey(data, &header.into()))
    }

    /// Has a JPEG decoded at the smallest scale that leaves a shrink of 2 for the filter.
    fn reduce(&mut self, grids: &mut [Grid]) -> Result<()> {
        let least_step = grids.iter().map(|grid| grid.step).fold(f64::INFINITY, f64::min);
        let Some(reduction) = [8, 4, 2].into_iter().find(|&reduction| least_step >= 2.0 * reduction as f64)
        else {
            return Ok(());
        };
        (self.opened, self.reduction) = ((self.reopen)(reduction)?, reduction);
        let flipped = self.opened.orientation.map_or(&[][..], flipped_axes);
        for ((grid, &input), axis) in grids.iter_mut().zip(&self.opened.header.spatial).zip(1..) {
            // The last reduced sample may stand for fewer pixels, and a flip puts it first.
            let padding = if flipped.contains(&axis) { input * reduction - grid.input } else { 0 };
            let offset = (grid.offset + 0.5 + padding as f64) / reduction as f64 - 0.5;
            *grid = Grid::fixed(input, grid.output, grid.step / reduction as f64, offset)?;
        }
        Ok(())
    }
}

impl Job<'_> {
    pub(super) fn run(&self, reporter: &Reporter, budget: &Budget) -> Result<Record> {
        let Self { args, .. } = self;
        let (opener, reference) =
            Opener::for_target(&args.target, self.like, &args.reading, args.writing.limit)?;
        let input = Input::open(self.input)?;
        let open = |reduction| opener.open(&input, Decoding { reduction, alone: self.alone });
        let first = open(1)?;
        let (format, original) = (self.format.unwrap_or(first.format), first.header.clone());
        let adopt = |mut opened: Opened| {
            let written = args.dtype.unwrap_or(opened.header.dtype);
            opened.data = layout::adopt(&mut opened.header, opened.data, format, written)?;
            Ok(opened)
        };
        let mut source =
            Source { opened: adopt(first)?, reopen: &|reduction| adopt(open(reduction)?), reduction: 1 };
        conversion::check_flags(args, format, Some(&source.opened.header))?;
        let mut geometry = args.target.geometry(&source.opened.header, reference.as_ref())?;
        destination::check_limit("output", &geometry.output, args.writing.limit)?;
        if args.fill.is_some() && geometry.reorder.is_none() {
            refuse!("--fill applies where both the input and the reference are NIfTI"; "leave it out");
        }
        let _memory = budget.reserve(self.held_bytes(&source.opened, &original, &geometry, format));

        let named = args.target.mode.mode();
        let has_jpeg = [source.opened.format, format].contains(&Format::Jpeg);
        if named == Mode::Auto && source.opened.format == Format::Jpeg && !args.linear_light {
            source.reduce(&mut geometry.grids)?;
        }
        let mut verdict = Judgement::default();
        if named.method() == Method::Blend && source.opened.format != Format::Jpeg {
            verdict = source.survey(|data, header| match named == Mode::Auto && !has_jpeg {
                true => survey::judge(data, &header.into(), self.input),
                false => survey::count_values(data, &header.into()),
            })?;
        }
        let mode = if verdict.verdict == Verdict::LabelMap { Mode::Label } else { named };
        if verdict.verdict == Verdict::LabelMap && args.target.device == Device::Gpu {
            refuse!("it is a label map, and the GPU does not do label mode"; "leave out --device gpu, or use --mode nearest-exact");
        }
        let blends = mode.method() == Method::Blend && !geometry.grids.iter().all(Grid::is_identity);
        let (header, data, conversion) =
            self.convert(&mut source, &mut geometry.output, format, mode, blends)?;
        let (written, reorder) = layout::express(&geometry.output, format)?;
        destination::check_limit("output", &written, args.writing.limit)?;
        format::check(format, &written)?;
        let fill = conversion.fill(args.fill)?;

        let mut record = Record::of(&original, &written, args.writing.dry_run);
        self.explain(&mut record, &source, &geometry, mode, verdict.few_values.filter(|_| blends));
        record.note_device(args.target.device)?;
        let samples = Samples {
            planes: header.planes(),
            channels: header.channels,
            colour: header.is_colour(),
            from: header.dtype,
            to: written.dtype,
        };
        let operator = geometry.operator(mode, &args.target)?;
        check_device(&operator, samples)?;
        if args.writing.dry_run {
            return Ok(record);
        }

        let data = geometry.reorder.iter().fold(data, |data, reorder| reorder.apply(data, header.dtype));
        let census = (mode == Mode::Label && conversion.is_exact())
            .then(|| Arc::new([&header, &geometry.output].map(|header| Census::new(&header.into()))));
        let slices =
            args.preview.as_ref().map(|_| Slices::around(&header, &geometry).map(Arc::new)).transpose()?;

        let mut pipeline = Pipeline::resizing(data, &operator, samples, &conversion.treatment, self.kept)?;
        pipeline.inspect.extend((geometry.outside() > 0).then(|| geometry.filler(fill)));
        pipeline.inspect.push(reporter.progress(written.bytes()));
        if let Some(census) = &census {
            let before = census.clone();
            pipeline.watch.push(Box::new(move |_, rows| before[0].count(rows)));
            pipeline.inspect.push(Box::new(|_, band| {
                census[1].count(band);
                Ok(())
            }));
        }
        if let Some(slices) = &slices {
            let before = slices.clone();
            pipeline.watch.push(Box::new(move |first, rows| before[0].add(first, rows)));
            pipeline.inspect.push(Box::new(|rows, band| {
                slices[1].add(rows.start, band);
                Ok(())
            }));
        }
        if args.out_dir.is_some() {
            destination::make_folder_for(self.output)?;
        }
        let encoding = Encoding {
            quality: args.quality,
            full_chroma: args.subsampling.as_deref() == Some("444"),
            compression: args.compression,
        };
        let mut outputs =
            layout::write_reordered(self.output, format, &written, encoding, &reorder, &mut pipeline)?;
        if let (Some(path), Some(slices)) = (&args.preview, &slices) {
            outputs.extend(preview::write_comparison(path, slices, mode == Mode::Label)?);
        }
        Output::commit_all(outputs, args.writing.force)?;
        if let Some([before, after]) = census.as_deref() {
            note_lost_labels(&mut record, before.missing_from(after));
        }
        Ok(record)
    }

    /// Settles palette, channels and sample type. Returns the input as the kernels will see it.
    fn convert(
        &self,
        source: &mut Source,
        output: &mut Header,
        format: Format,
        mode: Mode,
        blends: bool,
    ) -> Result<(Header, Data, Conversion)> {
        let args = self.args;
        let mut header = source.opened.header.clone();
        let holds_indices = match format {
            Format::Jpeg | Format::Webp => false,
            Format::Png | Format::Tiff => {
                let loses_alpha = format == Format::Tiff
                    && header.picture().is_some_and(|picture| picture.palette_has_alpha());
                !loses_alpha && args.dtype.is_none_or(|dtype| dtype == header.dtype)
            }
            // There the indices stand alone, which suits a mask and not a photo.
            _ => mode.method() != Method::Blend,
        };
        let expands = blends || !holds_indices || args.range.is_some() || args.clamp.is_some();
        let recolour = |header: &mut Header, mut data: Data| {
            if expands {
                data = header.without_palette(data);
            }
            if conversion::needs_colour(args, header, format) { header.repeat_grey(data) } else { data }
        };
        recolour(&mut header, Data::stream(|_| Ok(false)));
        recolour(output, Data::stream(|_| Ok(false)));
        let conversion = Conversion::new(args, &header, format, blends, || source.values(expands))?;
        conversion.describe(output, args, format, !blends);
        let data = recolour(&mut source.opened.header.clone(), source.take());
        Ok((header, data, conversion))
    }

    /// Roughly what cannot be streamed.
    fn held_bytes(&self, opened: &Opened, original: &Header, geometry: &Geometry, format: Format) -> usize {
        let changes_form = original.is_tensor() != (format == Format::Npy);
        let input = opened.held_whole
            || changes_form
            || geometry.reorder.as_ref().is_some_and(layout::Reorder::moves_data);
        let output = changes_form || format == Format::Webp;
        2 * (usize::from(input) * original.bytes() + usize::from(output) * geometry.output.bytes())
    }

    fn explain(
        &self,
        record: &mut Record,
        source: &Source,
        geometry: &Geometry,
        mode: Mode,
        few_values: Option<usize>,
    ) {
        let target = &self.args.target;
        let automatic = target.mode.mode() == Mode::Auto;
        let name = if !automatic {
            spelling(target.mode)
        } else if mode == Mode::Label {
            "label".to_owned()
        } else {
            "linear".to_owned()
        };
        record.note("mode", name.as_str(), if automatic { format!("{name} (auto)") } else { name.clone() });
        if target.antialias || mode == Mode::Auto && geometry.grids.iter().any(|grid| grid.step > 1.0) {
            record.note("antialias", true, "antialiased");
        }
        if let Some(orientation) = source.opened.orientation {
            record.note(
                "orientation",
                orientation,
                format!("turned upright from EXIF orientation {orientation}"),
            );
        }
        if source.reduction > 1 {
            record.note("jpeg_reduction", source.reduction, format!("decoded at 1/{}", source.reduction));
        }
        if let outside @ 1.. = geometry.outside() {
            record.note(
                "filled",
                outside,
                format!("{outside} voxels outside the input filled with {}", self.args.fill.unwrap_or(0.0)),
            );
        }
        if let Some(count) = few_values {
            record.detail(
                "values",
                count,
                format!("its {count} values were blended; if they are labels, use --mode label"),
            );
        }
    }
}

fn note_lost_labels(record: &mut Record, lost: Vec<Vec<String>>) {
    let names: Vec<String> = lost
        .iter()
        .map(|label| if let [one] = &label[..] { one.clone() } else { format!("({})", label.join(",")) })
        .collect();
    let number = |text: &String| text.parse().map_or(serde_json::Value::Null, serde_json::Value::Number);
    let values: Vec<serde_json::Value> = lost
        .iter()
        .map(|label| if let [one] = &label[..] { number(one) } else { label.iter().map(number).collect() })
        .collect();
    let rest = if names.len() > LABELS_NAMED {
        format!(" and {} more (see --json)", names.len() - LABELS_NAMED)
    } else {
        String::new()
    };
    match names.len() {
        0 => record.set("lost_labels", values),
        count => record.note(
            "lost_labels",
            values,
            format!("lost labels: {}{rest}", names[..count.min(LABELS_NAMED)].join(" ")),
        ),
    }
}
