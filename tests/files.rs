//! The library's calls on files.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use ndarray::{Array3, ArrayD, Axis, ShapeBuilder, Slice};
use upsamp::image::{Affine, Info, Kind, Role, Space};
use upsamp::job::{Canceller, Channels, ErrorKind, Job, Operation, Spec, Status, Target, Verdict};
use upsamp::{DType, Mode, Resize};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

fn scaling(factor: f64) -> Job {
    Job::new(Spec::to(Target::scale(&[factor])))
}

#[test]
fn a_report_says_what_was_done() {
    let folder = tempfile::tempdir().unwrap();
    let report =
        scaling(2.0).resize(fixture("volumes/labels.nii.gz"), folder.path().join("out.nii")).unwrap();
    assert_eq!(
        (report.status, report.input.shape(), report.output.shape()),
        (Status::Done, vec![24, 20, 18], vec![48, 40, 36])
    );
    assert_eq!(
        report.operation,
        Operation::Resize { mode: Mode::Label, antialiased: false, verdict: Some(Verdict::LabelMap) }
    );
}

#[test]
fn errors_have_a_kind_and_name_settings_and_not_flags() {
    let folder = tempfile::tempdir().unwrap();
    let (photo, output) = (fixture("photo.png"), folder.path().join("out.png"));
    let kind = |spec: Spec, input: &Path| Job::new(spec).resize(input, &output).unwrap_err().kind();
    assert_eq!(kind(Spec::default(), Path::new("nowhere.png")), ErrorKind::Io(std::io::ErrorKind::NotFound));
    assert_eq!(kind(Spec::to(Target::Size(Vec::new())), &photo), ErrorKind::Settings);
    assert_eq!(kind(Spec { limit: 100, ..Spec::default() }, &photo), ErrorKind::OverLimit);
    std::fs::write(&output, "precious").unwrap();
    let error = scaling(2.0).resize(&photo, &output).unwrap_err();
    assert_eq!((error.kind(), error.fix().unwrap().settings().last()), (ErrorKind::Exists, Some("force")));
    assert!(!error.to_string().contains("--"));
}

#[test]
fn every_kind_of_picture_loads_with_the_channels_that_are_asked_for() {
    let load = |name: &str, channels| {
        let spec =
            Spec { channels: Some(channels), canvas: Some(vec![8, 10]), ..Spec::to(Target::scale(&[0.5])) };
        Job::new(spec).load::<u8>(fixture(&format!("pictures/{name}"))).unwrap().array
    };
    for name in ["grey.jpg", "palette_4_bit.png", "cmyk.jpg", "rgb16_interlaced.png", "fax.tif"] {
        let [grey, rgb, rgba] =
            [Channels::Grey, Channels::Rgb, Channels::Rgba].map(|channels| load(name, channels));
        assert_eq!(
            [grey.shape(), rgb.shape(), rgba.shape()],
            [&[8, 10][..], &[8, 10, 3], &[8, 10, 4]],
            "{name}"
        );
        assert_eq!(rgba.slice(ndarray::s![.., .., ..3]).into_dyn(), rgb, "{name}");
        assert!(rgba.index_axis(Axis(2), 3).iter().all(|&alpha| alpha == 255), "{name}");
    }
}

#[test]
fn loading_at_a_size_is_resizing_what_was_loaded() {
    let photo = fixture("photo.png");
    let whole = Job::new(Spec::default()).load::<f32>(&photo).unwrap();
    assert_eq!((whole.array.shape(), whole.info.kind()), (&[120, 160, 3][..], Kind::Picture));
    let small = Job::new(Spec { mode: Mode::Cubic, ..Spec::to(Target::Size(vec![30, 50])) })
        .load::<f32>(&photo)
        .unwrap();
    let plan = Resize::size(&[30, 50]).mode(Mode::Cubic).channels_last(true).plan(&[120, 160]).unwrap();
    assert!((plan.forward(whole.array.view()).unwrap() - small.array).iter().all(|gap| gap.abs() < 1e-3));
}

#[test]
fn a_stack_is_loaded_in_the_order_of_its_file() {
    let stack = scaling(1.0).load::<u16>(fixture("stacks/hyperstack.tif")).unwrap();
    let roles: Vec<Role> = stack.info.axes().iter().map(|axis| axis.role()).collect();
    assert_eq!(roles, [Role::Time, Role::Space, Role::Channel, Role::Space, Role::Space]);
    // The fixture's second channel is the bright one.
    assert!(stack.array.index_axis(Axis(2), 0).iter().all(|&value| value < 1000));
    assert!(stack.array.index_axis(Axis(2), 1).iter().all(|&value| value > 20_000));
}

#[test]
fn a_saved_volume_has_i_fastest_and_lies_where_its_affine_says() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.nii");
    let voxels = Array3::from_shape_fn((2, 3, 4), |(i, j, k)| (i + 2 * j + 6 * k) as u8);
    let mut info = Info::of_volume(DType::U8, voxels.shape()).unwrap();
    info.space =
        Some(Space::anatomical(Affine([[0.0, -2.0, 0.0, 9.0], [1.0, 0.0, 0.0, 8.0], [0.0, 0.0, 3.0, 7.0]])));
    scaling(1.0).save(&path, voxels.view(), Some(&info)).unwrap();
    let header = nifti::NiftiHeader::from_file(&path).unwrap();
    assert_eq!((header.srow_x, &header.pixdim[1..4]), ([0.0, -2.0, 0.0, 9.0], &[1.0, 2.0, 3.0][..]));
    assert_eq!(std::fs::read(&path).unwrap()[352..], Vec::from_iter(0..24));
    assert!(scaling(1.0).save(folder.path().join("other.nii"), voxels.t(), Some(&info)).is_err());
}

#[test]
fn an_array_of_any_strides_is_resized_as_its_file_is() {
    for name in ["pictures/rgba.png", "volumes/t1.nii.gz", "volumes/labels.nii.gz", "stacks/hyperstack.tif"] {
        let whole = Job::new(Spec::default()).load::<f32>(fixture(name)).unwrap();
        // As floats, a picture would be a measurement to `Auto`.
        let mode = if name.ends_with("png") { upsamp::Mode::Cubic } else { upsamp::Mode::Auto };
        let spec = Spec { mode, ..Spec::to(Target::scale(&[1.5])) };
        let expected = Job::new(spec.clone()).load::<f32>(fixture(name)).unwrap().array;
        let mut flipped =
            whole.array.slice_each_axis(|_| Slice::new(0, None, -1)).t().as_standard_layout().to_owned();
        flipped.slice_each_axis_inplace(|_| Slice::new(0, None, -1));
        for array in [whole.array.view(), flipped.t()] {
            let job = Job::new(spec.clone());
            assert_eq!(
                job.resize_array::<f32>(array.view(), Some(&whole.info)).unwrap().array,
                expected,
                "{name}"
            );

            let pending = job.plan_array(array, Some(&whole.info)).unwrap();
            let mut output = ArrayD::<f32>::zeros(pending.shape().f());
            job.finish(pending, output.view_mut()).unwrap();
            assert_eq!(output, expected, "{name}");
        }
    }
}

#[test]
fn three_axes_are_a_picture_where_only_one_end_is_short() {
    let doubled = |shape: [usize; 3]| {
        let resized = scaling(2.0).resize_array::<f32>(Array3::from_elem(shape, 0.5f32).view(), None);
        resized.map(|image| image.info.labelled_shape()).map_err(|error| error.kind())
    };
    assert_eq!(doubled([5, 6, 4]).unwrap(), "10x12x4 (HxWxC)");
    assert_eq!(doubled([4, 6, 5]).unwrap(), "4x12x10 (CxHxW)");
    assert_eq!([[5, 6, 5], [4, 6, 4]].map(doubled), [const { Err(ErrorKind::Unsupported) }; 2]);
}

#[test]
fn progress_reaches_the_end_and_a_cancelled_job_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (photo, furthest) = (fixture("photo.png"), Arc::new(Mutex::new((0, 0))));
    let seen = furthest.clone();
    let job = scaling(10.0).on_progress(move |progress| {
        let mut seen = seen.lock().unwrap();
        *seen = (progress.done, progress.total).max(*seen);
    });
    job.resize(&photo, folder.path().join("whole.png")).unwrap();
    assert_eq!(*furthest.lock().unwrap(), (1200 * 1600 * 3, 1200 * 1600 * 3));

    let canceller = Arc::new(OnceLock::<Canceller>::new());
    let stop = canceller.clone();
    let job = scaling(10.0).on_progress(move |_| stop.wait().cancel());
    canceller.get_or_init(|| job.canceller());
    assert_eq!(
        job.resize(&photo, folder.path().join("stopped.png")).unwrap_err().kind(),
        ErrorKind::Cancelled
    );
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}
