//! `upsamp grad`: the backward pass of a resize or an unpool.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use bytemuck::{cast_slice, cast_slice_mut};

use super::args::{GradArgs, spelling};
use super::destination::{self, Inputs};
use super::layout::{self, Reorder};
use super::pool::{self, Unpooling};
use super::preview::{self, Slices};
use super::report::{Record, Reporter, short};
use super::source::Opener;
use super::{check, misuse, numbers};
use crate::array::run_bands;
use crate::format::output::Output;
use crate::format::{self, Data, Decoding, Encoding, Form, Format, Header, Input, Picture, Pump};
use crate::kernel::{Resampler, Samples, Treatment};
use crate::pipeline::Pipeline;
use crate::plan::{Device, Method, Mode, Operator};
use crate::problem::{quoted, refuse};
use crate::sample::DType;
use crate::survey::Values;

/// A gradient that is ready to run.
struct Backward<'a> {
    pipeline: Pipeline<'a>,
    header: Header,
    /// Undoes a reordering of the forward input.
    reorder: Option<Reorder>,
    record: Record,
}

pub(super) fn run(args: &GradArgs, reporter: &Reporter) -> Result<Record> {
    args.target.validate()?;
    let format = destination::named_format(&args.output, &args.writing)?;
    if matches!(format, Format::Jpeg | Format::Webp) {
        misuse!("{} cannot hold a gradient", format.name(); "write .npy, .nii or .tif, or .png for a picture of it");
    } else if args.target.mode.mode() == Mode::Label {
        misuse!("--mode label has no gradient"; "choose another mode, such as linear or nearest-exact");
    } else if args.target.device == Device::Gpu && (args.check || args.mask.is_some()) {
        misuse!("--check and --mask run on the CPU only"; "leave out --device gpu");
    }
    args.target.device.name()?;
    let inputs = Inputs::new(
        [&args.input].into_iter().chain(&args.grad_output).chain(&args.mask).chain(&args.target.like),
    );
    inputs.check(&format.files(&args.output), args.writing.force)?;

    let (opener, reference) =
        Opener::for_target(&args.target, args.target.like.as_deref(), &args.reading, args.writing.limit)?;
    let input = match args.input.to_str().and_then(numbers::shape).filter(|_| !args.input.is_file()) {
        Some(shape) => {
            let mut header = Header::tensor(DType::F32, shape);
            layout::assign(&mut header, args.reading.layout.as_deref(), opener.three_axes)?;
            destination::check_limit("input", &header, args.writing.limit)?;
            header
        }
        None => {
            let mut opened = opener.open(&Input::open(&args.input)?, Decoding::default())?;
            opened.header.without_palette(opened.data);
            opened.header
        }
    };
    let backward = match &args.mask {
        Some(mask) => of_unpool(args, &input, mask, &opener)?,
        None => of_resize(args, &input, reference.as_ref(), &opener)?,
    };
    write(args, format, backward, reporter)
}

fn of_resize(
    args: &GradArgs,
    input: &Header,
    reference: Option<&Header>,
    opener: &Opener,
) -> Result<Backward<'static>> {
    let geometry = args.target.geometry(input, reference)?;
    destination::check_limit("forward output", &geometry.output, args.writing.limit)?;
    let (given, data) = grad_output(args, &geometry.output, opener)?;
    let header = gradient_header(input, given.dtype);
    let forward = geometry.operator(args.target.mode.mode(), &args.target)?;
    let resampler = |operator: &Operator, planes, channels, from, to| {
        Resampler::new(operator, Samples { planes, channels, colour: false, from, to }, Treatment::default())
    };
    let mut record = record_of(args, &given, &header);
    let name =
        if args.target.mode.mode() == Mode::Auto { "linear".to_owned() } else { spelling(args.target.mode) };
    record.note("mode", name.as_str(), format!("backward of {name}"));
    record.note_device(args.target.device)?;
    if input.picture().is_some_and(|picture| picture.has_alpha) {
        record.detail("alpha", "straight", "this is the gradient of the plain per-channel operator (--alpha straight), not of alpha weighting".to_owned());
    }
    if args.check {
        let [ahead, back] = [forward, forward.transposed()?]
            .map(|operator| resampler(&operator, 1, 1, DType::F64, DType::F64));
        let (ahead, back, zero_outside) = (ahead?, back?, geometry.filler(vec![0]));
        let run_forward = |x: &[f64], y: &mut [f64]| {
            run_bands(&ahead, cast_slice(x), cast_slice_mut(y))?;
            zero_outside(0..ahead.output_rows, cast_slice_mut(y))?;
            Ok(())
        };
        let run_backward = |g: &[f64], x: &mut [f64]| Ok(run_bands(&back, cast_slice(g), cast_slice_mut(x))?);
        check::run(
            input.spatial.iter().product(),
            geometry.output.spatial.iter().product(),
            &run_forward,
            &run_backward,
            &mut record,
        )?;
    }
    let pipeline = Pipeline::new(
        data,
        resampler(&forward.transposed()?, input.planes(), input.channels, given.dtype, header.dtype)?,
    );
    Ok(Backward { pipeline, header, reorder: geometry.reorder.as_ref().map(Reorder::inverse), record })
}

fn of_unpool(args: &GradArgs, input: &Header, mask: &Path, opener: &Opener) -> Result<Backward<'static>> {
    let input = layout::express(input, Format::Npy)?.0;
    let unpooling = Unpooling::new(
        &input,
        mask,
        args.target.scale.as_ref(),
        args.target.size.as_ref(),
        args.pad_out.as_deref(),
        opener,
    )?;
    let (given, data) = grad_output(args, &unpooling.output, opener)?;
    let header = gradient_header(&input, given.dtype);
    let mut record = record_of(args, &given, &header);
    record.note("mode", "unpool", "backward of unpool");
    if args.check {
        let run = |backward: bool| {
            let unpooling = &unpooling;
            move |from: &[f64], to: &mut [f64]| {
                to.fill(0.0);
                unpooling.run(DType::F64, backward, cast_slice(from), cast_slice_mut(to));
                Ok(())
            }
        };
        check::run(
            input.shape().iter().product(),
            given.shape().iter().product(),
            &run(false),
            &run(true),
            &mut record,
        )?;
    }
    let gathered = pool::apply(&unpooling, given.dtype, true, &data.read_all(given.bytes())?)?;
    let samples = Samples {
        planes: input.planes(),
        channels: input.channels,
        colour: false,
        from: given.dtype,
        to: header.dtype,
    };
    let widening =
        Resampler::new(&Operator::identity(input.lengths(), Method::Blend), samples, Treatment::default())?;
    Ok(Backward {
        pipeline: Pipeline::new(Data::in_memory(gathered), widening),
        header,
        reorder: None,
        record,
    })
}

/// Ones are held as bytes, but are reported in the gradient's type.
fn record_of(args: &GradArgs, given: &Header, gradient: &Header) -> Record {
    let dtype = if args.grad_output.is_some() { given.dtype } else { gradient.dtype };
    Record::of(&Header { dtype, ..given.clone() }, gradient, args.writing.dry_run)
}

/// On the input's grid, but with nothing that describes the input's values.
fn gradient_header(input: &Header, given: DType) -> Header {
    let mut header = Header {
        dtype: if [input.dtype, given].contains(&DType::F64) { DType::F64 } else { DType::F32 },
        ..input.clone()
    };
    match &mut header.form {
        Form::Volume(volume) => volume.clear_meaning(),
        Form::Picture(picture) => {
            let Picture { has_alpha, bands, resolution, orientation, .. } = **picture;
            **picture = Picture {
                has_alpha,
                bands,
                resolution,
                orientation,
                stack: picture.stack.clone(),
                ..Picture::default()
            };
        }
        Form::Tensor { .. } => {}
    }
    header
}

/// G in real values, laid out as the forward output `wanted` is.
fn grad_output(args: &GradArgs, wanted: &Header, opener: &Opener) -> Result<(Header, Data)> {
    let Some(path) = &args.grad_output else {
        let ones = Data::stored(|_, to| {
            to.fill(1);
            Ok(())
        });
        return Ok((Header { dtype: DType::U8, ..wanted.clone() }, ones));
    };
    let (mut given, data) = opener.open_companion(path)?;
    let mut data = given.without_palette(data);
    if let Some([slope, intercept]) = given.scaling() {
        let (stored, real) = (given.dtype, if given.dtype == DType::F64 { DType::F64 } else { DType::F32 });
        data = data.mapped(given.bytes() / stored.size(), stored.size(), real.size(), move |from, to| {
            let values = from.chunks(stored.size()).map(|sample| stored.value(sample) * slope + intercept);
            to.chunks_mut(real.size())
                .zip(values)
                .for_each(|(to, value)| to.copy_from_slice(&real.bytes_of(value)));
            Ok(())
        });
        given.dtype = real;
    }
    // Where the two are of different kinds, they meet in the layout of a .npy file.
    let same_kind = std::mem::discriminant(&given.form) == std::mem::discriminant(&wanted.form);
    let mut expected = wanted.clone();
    if !(same_kind || wanted.picture().is_some() && given.is_tensor() && given.shape() == wanted.shape()) {
        let ((found, to_tensor), (tensor, from_tensor)) =
            (layout::express(&given, Format::Npy)?, layout::express(wanted, Format::Npy)?);
        let plain_volume = wanted.volume().is_some()
            && found.shape() == wanted.shape()
            && wanted.planes() * wanted.channels == 1;
        (given, expected) = (found.clone(), if plain_volume { found } else { tensor });
        require_shape(&given, &expected)
            .with_context(|| format!("the gradient {} does not fit", quoted(path)))?;
        data = to_tensor
            .into_iter()
            .chain(from_tensor.as_ref().map(Reorder::inverse))
            .fold(data, |data, reorder| reorder.apply(data, given.dtype));
    }
    require_shape(&given, &expected)
        .with_context(|| format!("the gradient {} does not fit", quoted(path)))?;
    Ok((Header { dtype: given.dtype, ..wanted.clone() }, data))
}

pub(super) fn require_shape(given: &Header, expected: &Header) -> Result<()> {
    let (shape, axes) = (given.shape(), expected.axes());
    let fix = format!("it must have the shape {}; check the target and --layout", expected.labelled_shape());
    if shape.len() != axes.len() {
        refuse!("its shape {} has {} axes, not {}", crate::problem::shape_text(&shape), shape.len(), axes.len(); "{fix}");
    } else if let Some((found, (name, length))) =
        shape.iter().zip(axes).find(|(found, axis)| **found != axis.1)
    {
        refuse!("its axis {name} has length {found}, not {length}"; "{fix}");
    }
    Ok(())
}

fn write(args: &GradArgs, format: Format, backward: Backward, reporter: &Reporter) -> Result<Record> {
    let Backward { mut pipeline, mut header, reorder, mut record } = backward;
    let dtype = header.dtype;
    let adopts = header.is_tensor() && ![Format::Npy, Format::Png].contains(&format);
    if format == Format::Png && header.bytes() == 0 {
        refuse!("an empty batch has nothing to show"; "write .npy");
    } else if args.writing.dry_run {
        return Ok(record);
    }
    if adopts || reorder.as_ref().is_some_and(Reorder::moves_data) {
        let data =
            reorder.iter().fold(Data::in_memory(pipeline.collect(header.bytes())?), |data, reorder| {
                reorder.apply(data, dtype)
            });
        let data = if adopts { layout::adopt(&mut header, data, format, dtype)? } else { data };
        pipeline = Pipeline::copying(data, &header)?;
    }
    // Kept by band and added in order, so that the sum does not depend on the threads.
    let figures = Mutex::new(BTreeMap::new());
    let slices = (format == Format::Png)
        .then(|| Slices::new(&header, preview::voxel_sizes(&header), false))
        .transpose()?;
    let mut pipeline: Pipeline = pipeline;
    pipeline.inspect.push(reporter.progress(header.bytes()));
    pipeline.inspect.push(Box::new(|rows, band| {
        let values = Values::of(dtype, band);
        figures.lock().unwrap_or_else(PoisonError::into_inner).insert(rows.start, values);
        slices.iter().for_each(|slices| slices.add(rows.start, band));
        Ok(())
    }));
    let outputs = if let Some(slices) = &slices {
        pipeline.copy_to(&mut std::io::sink())?;
        let [low, high] = slices.range();
        let (range, colours) = if low < 0.0 && high > 0.0 {
            ([low.min(-high), high.max(-low)], "red to blue")
        } else {
            ([low, high], "purple to yellow")
        };
        let [low, high] = range.map(f64::from);
        record.detail(
            "colour_range",
            vec![low, high],
            format!("colours run from {} to {} ({colours})", short(low), short(high)),
        );
        preview::write_colour_map(&args.output, slices, range)?
    } else {
        let (written, reorder) = layout::express(&header, format)?;
        format::check(format, &written)?;
        layout::write_reordered(&args.output, format, &written, Encoding::default(), &reorder, &mut pipeline)?
    };
    Output::commit_all(outputs, args.writing.force)?;
    let figures = figures.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(Values { lowest, highest, sum, zeros, .. }) = figures.values().copied().reduce(Values::and) {
        let share = zeros as f64 / (header.bytes() / dtype.size()) as f64;
        [("min", lowest), ("max", highest), ("sum", sum)]
            .into_iter()
            .for_each(|(key, value)| record.set(key, value));
        let text = format!(
            "min {}, max {}, sum {}; {}% of the inputs get no gradient",
            short(lowest),
            short(highest),
            short(sum),
            short(100.0 * share)
        );
        record.detail("no_gradient_share", share, text);
    }
    Ok(record)
}
