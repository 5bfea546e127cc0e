//! The backward pass of a resize or an unpool.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use bytemuck::{cast_slice, cast_slice_mut};

use super::check;
use super::error::Error;
use super::geometry::Geometry;
use super::guard::Inputs;
use super::opening::{Opener, check_limit, open_reference, require_shape};
use super::preview::{self, Slices};
use super::recolour::Recolour;
use super::report::{Operation, Remark, Report};
use super::runner::Job;
use super::steps::{check_operator, device_remark, samples_of};
use super::unpool::{Direction, Unpool, Unpooling};
use super::warp::OBLIQUE;
use super::writing::{Destination, output_format};
use crate::array::run_bands;
use crate::format::{Data, Format, Pump};
use crate::image::{Colour, Info, Kind, Meaning, Metadata, Reorder};
use crate::kernel::{Resampler, Samples, Treatment};
use crate::pipeline::Pipeline;
use crate::plan::{Device, Method, Mode, Operator};
use crate::problem::refuse;
use crate::sample::DType;
use crate::survey::Values;
use crate::text::{quoted, shape_text};

/// The input of the forward pass, of which a gradient needs only the description.
#[derive(Clone, Debug)]
pub enum Forward {
    /// This file.
    File(PathBuf),
    /// A tensor of this shape.
    Shape(Vec<usize>),
}

/// The settings of a backward pass, beside those of its forward pass.
#[derive(Clone, Debug, Default)]
pub struct Gradient {
    /// The file that holds dL/d(output); by default, all ones.
    pub grad_output: Option<PathBuf>,
    /// Whether to test the pass on seeded data first.
    pub check: bool,
    /// Makes it the backward pass of this unpooling, and not of a resize.
    pub unpool: Option<Unpool>,
}

/// A gradient that is ready to run.
struct Backward {
    data: Data,
    resampler: Resampler,
    /// Undoes a reordering of the forward input.
    reorder: Reorder,
    report: Report,
}

impl Job {
    /// Writes dL/d(input): as numbers, or as a colour map if `output` is a PNG.
    ///
    /// # Errors
    ///
    /// If the mode has no gradient, a shape does not fit, the check fails, or a file cannot be read or written.
    pub fn grad(
        &self,
        forward: &Forward,
        output: impl AsRef<Path>,
        gradient: &Gradient,
    ) -> Result<Report, Error> {
        let (output, spec) = (output.as_ref(), &self.spec);
        let name = match forward {
            Forward::File(path) => path.clone(),
            Forward::Shape(shape) => shape_text(shape).into(),
        };
        self.attempt("take the gradient for", &name, || {
            let format = self.gradient_format(output, gradient)?;
            let others = [
                gradient.grad_output.as_deref(),
                gradient.unpool.as_ref().map(|unpool| &*unpool.mask),
                spec.target.reference(),
            ];
            Inputs::new(others.into_iter().flatten().chain([&*name]))
                .check(&format.files(output), spec.force)?;
            let reference = open_reference(spec, spec.target.reference())?;
            let opener = Opener::new(spec, reference.as_ref());
            let input = describe(forward, &opener)?;
            let backward = match &gradient.unpool {
                Some(unpool) => of_unpool(&input, unpool, gradient, &opener)?,
                None => of_resize(&input, gradient, &opener)?,
            };
            self.write_gradient(backward, output, format)
        })
    }

    fn gradient_format(&self, output: &Path, gradient: &Gradient) -> Result<Format> {
        let format = output_format(output, &self.spec)?;
        if format.holds().for_viewing && format != Format::png() {
            refuse!(Settings: "{} cannot hold a gradient", format.name(); "write .npy, .nii or .tif, or .png for a picture of it");
        } else if self.spec.mode == Mode::Label {
            refuse!(Settings: "`mode=label` has no gradient"; "choose another mode, such as linear or nearest-exact");
        } else if self.spec.argmax {
            refuse!(Settings: "`argmax` has no gradient"; "leave it out");
        } else if self.spec.device == Device::Gpu && (gradient.check || gradient.unpool.is_some()) {
            refuse!(Settings: "`check` and `mask` run on the CPU only"; "leave out `device=gpu`");
        }
        Ok(format)
    }

    fn write_gradient(&self, backward: Backward, path: &Path, format: Format) -> Result<Report> {
        let Backward { data, resampler, reorder, mut report } = backward;
        let info = &report.output;
        let as_numbers = (format != Format::png())
            .then(|| Destination::new(path, format, info, self.spec.limit))
            .transpose()?;
        if as_numbers.is_none() && info.bytes() == 0 {
            refuse!("an empty batch has nothing to show"; "write .npy");
        } else if self.spec.dry_run {
            return Ok(report);
        }
        let slices = as_numbers.is_none().then(|| Slices::of_gradient(info)).transpose()?;
        // Kept by band and added in order, so that the sum does not depend on the threads.
        let figures = Mutex::new(BTreeMap::new());
        let mut pipeline = Pipeline::new(data, resampler);
        self.supervise(&mut pipeline, info.bytes());
        if reorder.moves_data() {
            pipeline = Pipeline::copying(
                Data::in_memory(pipeline.collect(info.bytes())?).reordered(&reorder, info.dtype),
                info,
            )?;
        }
        pipeline.after(|rows, band| {
            let values = Values::of(info.dtype, band);
            figures.lock().unwrap_or_else(PoisonError::into_inner).insert(rows.start, values);
            slices.iter().for_each(|slices| slices.add(rows.start, band));
        });
        let mut outputs = match as_numbers {
            Some(destination) => destination.write(self, self.spec.encoding(false), &mut pipeline)?,
            None => pipeline.copy_to(&mut std::io::sink()).map(|()| Vec::new())?,
        };
        drop(pipeline);
        if let Some(slices) = &slices {
            let (picture, range) = preview::colour_map(slices)?;
            outputs = picture.write(self, path)?;
            report.remarks.push(Remark::ColourRange(range));
        }
        self.commit(outputs)?;
        let figures =
            figures.into_inner().unwrap_or_else(PoisonError::into_inner).into_values().reduce(Values::and);
        report.remarks.extend(figures.map(|Values { lowest, highest, sum, zeros, .. }| Remark::Gradient {
            min: lowest,
            max: highest,
            sum,
            zero_share: zeros as f64 / (info.bytes() / info.dtype.size()) as f64,
        }));
        Ok(report)
    }
}

fn describe(forward: &Forward, opener: &Opener) -> Result<Info> {
    match forward {
        Forward::File(path) => {
            opener.open_path(path).map(|source| Recolour::without_palette(source.info, source.data).0)
        }
        Forward::Shape(shape) => {
            let mut info = Info::tensor(DType::F32, shape);
            opener.name_axes(&mut info, opener.spec.layout.as_ref())?;
            check_limit("input", &info, opener.spec.limit).map(|()| info)
        }
    }
}

fn of_resize(input: &Info, gradient: &Gradient, opener: &Opener) -> Result<Backward> {
    let spec = opener.spec;
    let geometry = Geometry::new(spec, input, opener.reference)?;
    if geometry.oblique.is_some() {
        refuse!("{OBLIQUE}, and grad works along parallel axes only"; "use a reference whose axes are parallel to the input's, or `size`");
    }
    check_limit("forward output", &geometry.output, spec.limit)?;
    let (given, data) = grad_output(gradient, &geometry.output, opener)?;
    let mode = if spec.mode == Mode::Auto { Mode::Linear } else { spec.mode };
    let mut report = report_of(input, &given, Operation::Backward(mode), gradient, opener);
    let (forward, samples) = (geometry.operator(spec.mode, spec), samples_of(&given, report.output.dtype));
    check_operator(&forward, samples, spec)?;
    report.remarks.extend(device_remark(spec)?);
    report.remarks.extend(input.colour.has_alpha.then_some(Remark::StraightAlpha));
    if gradient.check {
        report.remarks.push(check_resize(&forward, &geometry)?);
    }
    let resampler = Resampler::new(&forward.transposed()?, samples, Treatment::default())?;
    Ok(Backward { data, resampler, reorder: geometry.reorder.inverse(), report })
}

/// On one plane of one channel.
fn check_resize(forward: &Operator, geometry: &Geometry) -> Result<Remark> {
    let samples = Samples { planes: 1, channels: 1, colour: false, from: DType::F64, to: DType::F64 };
    let ahead = Resampler::new(forward, samples, Treatment::default())?;
    let back = Resampler::new(&forward.transposed()?, samples, Treatment::default())?;
    let run_forward = |x: &[f64], y: &mut [f64]| {
        run_bands(&ahead, cast_slice(x), cast_slice_mut(y))?;
        geometry.fill_outside(0..ahead.output_rows, cast_slice_mut(y), &[0]);
        Ok(())
    };
    let run_backward = |g: &[f64], x: &mut [f64]| Ok(run_bands(&back, cast_slice(g), cast_slice_mut(x))?);
    let (inputs, outputs) = forward.lengths();
    check::run(inputs.iter().product(), outputs.iter().product(), &run_forward, &run_backward)
}

fn of_unpool(input: &Info, unpool: &Unpool, gradient: &Gradient, opener: &Opener) -> Result<Backward> {
    let tensor =
        if input.kind == Kind::Tensor { input.clone() } else { input.converted(Kind::Tensor, false)?.0 };
    let unpooling = &Unpooling::new(tensor, unpool, opener)?;
    let (given, data) = grad_output(gradient, &unpooling.output, opener)?;
    let mut report = report_of(&unpooling.input, &given, Operation::UnpoolBackward, gradient, opener);
    if gradient.check {
        let run = |direction: Direction| {
            move |from: &[f64], to: &mut [f64]| {
                to.fill(0.0);
                unpooling.run(DType::F64, direction, cast_slice(from), cast_slice_mut(to));
                Ok(())
            }
        };
        let [inputs, outputs] = [&unpooling.input, &given].map(|info| info.shape().iter().product());
        report.remarks.push(check::run(
            inputs,
            outputs,
            &run(Direction::Forward),
            &run(Direction::Backward),
        )?);
    }
    let gathered = unpooling.apply(given.dtype, Direction::Backward, &data.read_all(given.bytes())?)?;
    let widening = Operator::identity(unpooling.input.lengths(), Method::Blend);
    let resampler = Resampler::new(&widening, samples_of(&given, report.output.dtype), Treatment::default())?;
    Ok(Backward { data: Data::in_memory(gathered), resampler, reorder: Reorder::default(), report })
}

/// The gradient lies on the input's grid, but has nothing that describes the input's values.
fn report_of(
    input: &Info,
    given: &Info,
    operation: Operation,
    gradient: &Gradient,
    opener: &Opener,
) -> Report {
    let dtype = if [input.dtype, given.dtype].contains(&DType::F64) { DType::F64 } else { DType::F32 };
    let Colour { has_alpha, bands, .. } = input.colour;
    let colour = Colour { has_alpha, bands, ..Colour::default() };
    let output =
        Info { dtype, values: Meaning::remapped(), colour, metadata: Metadata::default(), ..input.clone() };
    // Ones are held as bytes, but are reported in the gradient's type.
    let given = given.with_dtype(if gradient.grad_output.is_some() { given.dtype } else { dtype });
    Report::new(given, output, operation, opener.spec.dry_run)
}

/// dL/d(output) in real values, laid out as the forward output `wanted` is.
fn grad_output(gradient: &Gradient, wanted: &Info, opener: &Opener) -> Result<(Info, Data)> {
    let Some(path) = &gradient.grad_output else {
        let ones = Data::stored(|_, to| {
            to.fill(1);
            Ok(())
        });
        return Ok((wanted.with_dtype(DType::U8), ones));
    };
    let source = opener.open_companion(path)?;
    let (given, data) = Recolour::without_palette(source.info, source.data);
    let (given, data) = in_real_values(given, data);
    let reorders =
        reorders_to(wanted, &given).with_context(|| format!("the gradient {} does not fit", quoted(path)))?;
    Ok((
        wanted.with_dtype(given.dtype),
        reorders.iter().fold(data, |data, reorder| data.reordered(reorder, given.dtype)),
    ))
}

fn in_real_values(info: Info, data: Data) -> (Info, Data) {
    let Some([slope, intercept]) = info.values.scaling else { return (info, data) };
    let (stored, real) = (info.dtype, if info.dtype == DType::F64 { DType::F64 } else { DType::F32 });
    let data = data.mapped(info.bytes() / stored.size(), stored.size(), real.size(), move |from, to| {
        let values = from.chunks(stored.size()).map(|sample| stored.value(sample) * slope + intercept);
        to.chunks_mut(real.size())
            .zip(values)
            .for_each(|(to, value)| to.copy_from_slice(&real.bytes_of(value)));
        Ok(())
    });
    (info.with_dtype(real), data)
}

/// How `given` comes to stream as `wanted` does. It has that shape, or that of the `.npy` file that
/// a resize would write.
fn reorders_to(wanted: &Info, given: &Info) -> Result<[Reorder; 2]> {
    if given.kind == wanted.kind || given.kind == Kind::Tensor && given.shape() == wanted.shape() {
        require_shape(given, wanted)?;
        let (to_shown, from_shown) =
            (given.axes.reorder_from_shown().inverse(), wanted.axes.reorder_from_shown());
        return Ok(if to_shown.inverse() == from_shown {
            Default::default()
        } else {
            [to_shown, from_shown]
        });
    }
    let ((found, to_tensor), (tensor, from_wanted)) =
        (given.converted(Kind::Tensor, false)?, wanted.converted(Kind::Tensor, false)?);
    require_shape(&found, &tensor)?;
    Ok([to_tensor, from_wanted.inverse()])
}
