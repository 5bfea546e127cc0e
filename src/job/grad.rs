//! The backward pass of a resize or an unpool.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use bytemuck::{cast_slice, cast_slice_mut};

use super::check;
use super::direct::Direct;
use super::error::Error;
use super::geometry::Geometry;
use super::guard::Inputs;
use super::loan::Loan;
use super::opening::{Opener, check_limit, open_reference, require_shape};
use super::pending::{Outline, Pending, Work};
use super::preview::{self, Slices};
use super::recolour::Recolour;
use super::report::{Operation, Remark, Report};
use super::runner::Job;
use super::steps::{check_operator, device_remark, samples_of};
use super::unpool::{Direction, Unpool, Unpooling};
use super::view::View;
use super::warp::OBLIQUE;
use super::writing::{Destination, output_format};
use crate::array::run_bands;
use crate::format::{Data, Format, Pump};
use crate::image::{Colour, Info, Kind, Meaning, Metadata, Reorder};
use crate::kernel::{Resampler, Samples, Treatment};
use crate::memory::Buffer;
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
    /// An image of this description.
    Image(Box<Info>),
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
pub(super) struct Backward {
    data: Data,
    operator: Operator,
    samples: Samples,
    /// Undoes a reordering of the forward input.
    reorder: Reorder,
    report: Report,
}

/// Gives dL/d(output) in real values, laid out as this forward output is.
type Given<'a> = &'a mut dyn FnMut(&Info) -> Result<(Info, Data)>;

impl Forward {
    fn name(&self) -> PathBuf {
        match self {
            Self::File(path) => path.clone(),
            Self::Shape(shape) => shape_text(shape).into(),
            Self::Image(info) => shape_text(&info.shape()).into(),
        }
    }
}

impl Backward {
    pub(super) fn pipeline(self, job: &Job) -> Result<Pipeline<'_>> {
        let Self { data, operator, samples, reorder, report: Report { output: info, .. } } = self;
        let mut pipeline = Pipeline::new(data, job.kept.get(&operator, samples, &Treatment::default())?);
        job.supervise(&mut pipeline, info.bytes());
        if !reorder.moves_data() {
            return Ok(pipeline);
        }
        Pipeline::copying(
            Data::in_memory(pipeline.collect(info.bytes())?).reordered(&reorder, info.dtype),
            &info,
        )
    }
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
        let (output, spec, name) = (output.as_ref(), &self.spec, forward.name());
        self.attempt("take the gradient for", &name, || {
            let format = self.gradient_format(output)?;
            self.validate_gradient(gradient)?;
            let others = [
                gradient.grad_output.as_deref(),
                gradient.unpool.as_ref().map(|unpool| &*unpool.mask),
                spec.target.reference(),
            ];
            Inputs::new(others.into_iter().flatten().chain([&*name]))
                .check(&format.files(output), spec.force)?;
            self.write_gradient(self.backward(forward, gradient, None)?, output, format)
        })
    }

    /// Plans the backward pass into an array. `grad_output` has the shape of the forward output, and
    /// takes the place of the file that `gradient` may name.
    ///
    /// # Errors
    ///
    /// If the mode has no gradient, a shape does not fit, or the check fails.
    pub fn plan_grad<'a>(
        &self,
        forward: &Forward,
        grad_output: Option<View<'a>>,
        gradient: &Gradient,
    ) -> Result<Pending<'a>, Error> {
        let name = forward.name();
        self.attempt("take the gradient for", &name, || {
            self.validate_gradient(gradient)?;
            let mut lent = None;
            let mut lend = |wanted: &Info| {
                let array = grad_output.as_ref().context("an array is given")?;
                require_shape(&Info::tensor(array.dtype(), array.shape()), wanted)
                    .context("`grad_output` does not fit")?;
                let input = array.arranged(&wanted.axes.stream_order());
                let (_, loan) = lent.insert((input.clone(), Loan::new(input)));
                Ok((wanted.with_dtype(array.dtype()), loan.data(true)))
            };
            let backward =
                self.backward(forward, gradient, grad_output.is_some().then_some(&mut lend as Given))?;
            let Backward { operator, samples, reorder, report, .. } = &backward;
            let outline =
                Outline::new(&report.output, &report.operation, None, &report.remarks, quoted(&name));
            let direct =
                Direct::new(*operator, *samples, Treatment::default(), &report.input, &report.output);
            let is_plain = gradient.unpool.is_none() && !reorder.moves_data();
            let work = match lent.unzip() {
                (Some(input), _) if is_plain && direct.reads(&input) => Work::Direct(direct.into(), input),
                (_, loan) => Work::Backward(backward.into(), loan),
            };
            Ok(Pending { outline, work })
        })
    }

    fn backward(&self, forward: &Forward, gradient: &Gradient, array: Option<Given>) -> Result<Backward> {
        let reference = open_reference(&self.spec, self.spec.target.reference())?;
        let opener = Opener::new(&self.spec, reference.as_ref());
        let input = describe(forward, &opener)?;
        let is_given = array.is_some() || gradient.grad_output.is_some();
        let mut from_file = |wanted: &Info| grad_output(gradient, wanted, &opener);
        let given: Given = if let Some(array) = array { array } else { &mut from_file };
        let mut backward = match &gradient.unpool {
            Some(unpool) => of_unpool(&input, unpool, gradient, given, &opener)?,
            None => of_resize(&input, gradient, given, &opener)?,
        };
        if !is_given {
            // Ones are held as bytes, but are reported in the gradient's type.
            backward.report.input.dtype = backward.report.output.dtype;
        }
        Ok(backward)
    }

    fn gradient_format(&self, output: &Path) -> Result<Format> {
        let format = output_format(output, &self.spec)?;
        if format.holds().for_viewing && format != Format::png() {
            refuse!(Settings: "{} cannot hold a gradient", format.name(); "write .npy, .nii or .tif, or .png for a picture of it");
        }
        Ok(format)
    }

    fn validate_gradient(&self, gradient: &Gradient) -> Result<()> {
        if self.spec.mode == Mode::Label {
            refuse!(Settings: "`mode=label` has no gradient"; "choose another mode, such as linear or nearest-exact");
        } else if self.spec.argmax {
            refuse!(Settings: "`argmax` has no gradient"; "leave it out");
        } else if self.spec.device == Device::Gpu && (gradient.check || gradient.unpool.is_some()) {
            refuse!(Settings: "`check` and `mask` run on the CPU only"; "leave out `device=gpu`");
        }
        Ok(())
    }

    fn write_gradient(&self, backward: Backward, path: &Path, format: Format) -> Result<Report> {
        let mut report = backward.report.clone();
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
        let mut pipeline = backward.pipeline(self)?;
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
    let mut info = match forward {
        Forward::File(path) => {
            return opener
                .open_path(path)
                .map(|source| Recolour::without_palette(source.info, source.data).0);
        }
        Forward::Shape(shape) => Info::tensor(DType::F32, shape),
        Forward::Image(info) => Recolour::without_palette(Info::clone(info), Data::default()).0,
    };
    opener.name_axes(&mut info, opener.spec.layout.as_ref())?;
    check_limit("input", &info, opener.spec.limit).map(|()| info)
}

fn of_resize(input: &Info, gradient: &Gradient, given: Given, opener: &Opener) -> Result<Backward> {
    let spec = opener.spec;
    let geometry = Geometry::new(spec, input, opener.reference)?;
    if geometry.oblique.is_some() {
        refuse!("{OBLIQUE}, and grad works along parallel axes only"; "use a reference whose axes are parallel to the input's, or `size`");
    }
    check_limit("forward output", &geometry.output, spec.limit)?;
    let (given, data) = given(&geometry.output)?;
    let mode = if spec.mode == Mode::Auto { Mode::Linear } else { spec.mode };
    let mut report = report_of(input, &given, Operation::Backward(mode), opener);
    let (forward, samples) = (geometry.operator(spec.mode, spec), samples_of(&given, report.output.dtype));
    check_operator(&forward, samples, spec)?;
    report.remarks.extend(device_remark(spec)?);
    report.remarks.extend(input.colour.has_alpha.then_some(Remark::StraightAlpha));
    if gradient.check {
        report.remarks.push(check_resize(&forward, &geometry)?);
    }
    Ok(Backward {
        data,
        operator: forward.transposed()?,
        samples,
        reorder: geometry.reorder.inverse(),
        report,
    })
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

fn of_unpool(
    input: &Info,
    unpool: &Unpool,
    gradient: &Gradient,
    given: Given,
    opener: &Opener,
) -> Result<Backward> {
    let tensor =
        if input.kind == Kind::Tensor { input.clone() } else { input.converted(Kind::Tensor, false)?.0 };
    let unpooling = &Unpooling::new(tensor, unpool, opener)?;
    let (given, data) = given(&unpooling.output)?;
    let mut report = report_of(&unpooling.input, &given, Operation::UnpoolBackward, opener);
    if gradient.check {
        let run = |direction: Direction| {
            move |from: &[f64], to: &mut [f64]| {
                let from = Data::in_memory(Buffer::copy_of(cast_slice(from))?);
                unpooling.apply(DType::F64, direction, from)?.fill(cast_slice_mut(to))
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
    if opener.spec.dry_run {
        unpooling.check_mask()?;
    }
    let gathered = unpooling.apply(given.dtype, Direction::Backward, data)?;
    let widening = Operator::identity(unpooling.input.lengths(), Method::Blend);
    let samples = samples_of(&given, report.output.dtype);
    Ok(Backward { data: gathered, operator: widening, samples, reorder: Reorder::default(), report })
}

/// The gradient lies on the input's grid, but has nothing that describes the input's values.
fn report_of(input: &Info, given: &Info, operation: Operation, opener: &Opener) -> Report {
    let dtype = if [input.dtype, given.dtype].contains(&DType::F64) { DType::F64 } else { DType::F32 };
    let Colour { has_alpha, bands, .. } = input.colour;
    let colour = Colour { has_alpha, bands, ..Colour::default() };
    let output =
        Info { dtype, values: Meaning::remapped(), colour, metadata: Metadata::default(), ..input.clone() };
    Report::new(given.clone(), output, operation, opener.spec.dry_run)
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
