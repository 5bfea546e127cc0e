//! Turns flags into the library's settings.

use std::path::Path;

use anyhow::Result;

use super::args::{Command, GradArgs, Reading, ResizeArgs, TargetArgs, Writing};
use crate::Coords;
use crate::format::output::is_standard_output;
use crate::job::{Batch, Forward, Gradient, Spec, Target, Targets, Unpool, parse};
use crate::problem::refuse;

pub(super) fn spec(command: &Command) -> Result<Spec> {
    let (spec, reading, output) = match command {
        Command::Resize(args) => {
            (of_resize(args)?, &args.reading, args.paths.get(1).filter(|_| args.out_dir.is_none()))
        }
        Command::Grad(args) => (of_target(&args.target)?, &args.reading, Some(&args.output)),
        Command::Pool(args) => (Spec::default(), &args.files.reading, Some(&args.files.output)),
        Command::Unpool(args) => {
            let scale =
                args.scale.clone().map(|factors| Target::Scale { factors: factors.0, recompute: false });
            let target = scale.or(args.size.clone().map(|size| Target::Size(size.0)));
            (Spec::to(target.unwrap_or_default()), &args.files.reading, Some(&args.files.output))
        }
        Command::Info(args) => return Ok(Spec { layout: args.layout.clone(), ..Spec::default() }),
        Command::Completions { .. } | Command::Man => return Ok(Spec::default()),
    };
    let Some(&Writing { force, format, json, dry_run, limit, .. }) = command.writing() else {
        return Ok(spec);
    };
    if json && output.is_some_and(|output| is_standard_output(output)) {
        refuse!(Settings: "`json` and the output both need standard output"; "write the output to a file");
    }
    let Reading { layout, no_auto_orient } = reading;
    Ok(Spec {
        force,
        format,
        dry_run,
        limit,
        layout: layout.clone(),
        no_auto_orient: *no_auto_orient,
        ..spec
    })
}

fn of_resize(args: &ResizeArgs) -> Result<Spec> {
    Ok(Spec {
        skip_existing: args.skip_existing,
        argmax: args.argmax,
        dtype: args.dtype,
        range: args.range,
        clamp: args.clamp,
        skip_nan: args.skip_nan,
        nodata: args.nodata,
        fill: args.fill,
        preview: args.preview.clone(),
        channels: args.channels,
        srgb: args.srgb,
        alpha: args.alpha,
        background: args.background,
        linear_light: args.linear_light,
        keep_metadata: args.keep_metadata,
        quality: args.quality,
        lossless: args.lossless,
        subsampling: args.subsampling,
        compression: args.compression,
        ..of_target(&args.target)?
    })
}

fn of_target(args: &TargetArgs) -> Result<Spec> {
    if args.align_corners && args.coords.is_some_and(|coords| coords != Coords::AlignCorners) {
        refuse!(Settings: "`align_corners` contradicts `coords`"; "give one of them");
    }
    let targets = Targets {
        scale: args.scale.clone().map(|factors| factors.0),
        recompute_scale: args.recompute_scale,
        size: args.size.clone().map(|size| size.0),
        width: args.width,
        height: args.height,
        max_width: args.max_width,
        max_height: args.max_height,
        short_side: args.short_side,
        long_side: args.long_side,
        spacing: args.spacing.clone(),
        like: args.like.clone(),
    };
    Ok(Spec {
        cover: args.cover,
        orient: args.orient,
        canvas: args.canvas.clone().map(|size| size.0),
        antialias: args.antialias,
        coords: args.coords.or(args.align_corners.then_some(Coords::AlignCorners)),
        edge: args.edge,
        device: args.device,
        ..Spec::to(targets.try_into()?).with_modes(&args.mode)
    })
}

pub(super) fn batch(args: &ResizeArgs, out_dir: &Path) -> Batch {
    Batch {
        inputs: args.paths.clone(),
        files_from: args.files_from.clone(),
        null: args.null,
        out_dir: out_dir.to_owned(),
        suffix: args.suffix.clone().unwrap_or_default(),
        shard: args.shard,
    }
}

pub(super) fn unpool(mask: &Path, pad_out: &Option<String>) -> Unpool {
    Unpool { mask: mask.to_owned(), pad_out: pad_out.clone() }
}

pub(super) fn gradient(args: &GradArgs) -> (Forward, Gradient) {
    let shape = args.input.to_str().and_then(parse::shape).filter(|_| !args.input.is_file());
    let unpool = args.mask.as_ref().map(|mask| unpool(mask, &args.pad_out));
    let gradient = Gradient { grad_output: args.grad_output.clone(), check: args.check, unpool };
    (shape.map_or_else(|| Forward::File(args.input.clone()), Forward::Shape), gradient)
}
