//! Properties of the public API, on seeded random shapes.

use fastrand::Rng;
use ndarray::{Array, Array2, ArrayD, ArrayViewD, ArrayViewMutD, Axis, IxDyn, Slice, array, s};
use upsamp::{Coords, Edge, Error, Mode, Resize, Sample};

const LINEAR_MODES: [Mode; 9] = [
    Mode::Auto,
    Mode::Nearest,
    Mode::NearestExact,
    Mode::Linear,
    Mode::Cubic,
    Mode::Lanczos,
    Mode::Area,
    Mode::Box,
    Mode::BSpline,
];

/// Resizes, each with the lengths to plan it for.
fn jobs(seed: u64, count: usize) -> impl Iterator<Item = (Resize, Vec<usize>)> {
    let mut random = Rng::with_seed(seed);
    (0..count).map(move |_| {
        let rank = random.usize(1..=3);
        let lengths: Vec<usize> = (0..rank).map(|_| random.usize(4..[900, 130, 30][rank - 1])).collect();
        let scales: Vec<f64> = (0..rank).map(|_| 0.25 + 2.0 * random.f64()).collect();
        let mode = LINEAR_MODES[random.usize(..LINEAR_MODES.len())];
        let edge = [Edge::Auto, Edge::Reflect][random.usize(..2)];
        let coords = [Coords::HalfPixel, Coords::AlignCorners, Coords::Asymmetric][random.usize(..3)];
        let antialias = matches!(mode, Mode::Linear | Mode::Cubic) && random.bool();
        (Resize::scale(&scales).mode(mode).coords(coords).edge(edge).antialias(antialias), lengths)
    })
}

fn noise(batch: &[usize], lengths: &[usize], seed: u64) -> ArrayD<f64> {
    let mut random = Rng::with_seed(seed);
    Array::from_shape_simple_fn([batch, lengths].concat(), || 2.0 * random.f64() - 1.0)
}

#[test]
fn backward_is_the_transpose_of_forward() {
    for (resize, lengths) in jobs(1, 200) {
        let plan = resize.plan(&lengths).unwrap();
        let (x, g) = (noise(&[2], &lengths, 1), noise(&[2], &plan.output_lengths(), 2));
        let (left, right) =
            ((plan.forward(x.view()).unwrap() * &g).sum(), (plan.backward(g.view()).unwrap() * &x).sum());
        assert!(
            (left - right).abs() < 1e-9,
            "<Ax, g> = {left}, <x, A'g> = {right} for {resize:?} on {lengths:?}"
        );
    }
}

#[test]
fn a_constant_integer_image_stays_that_constant() {
    fn check<T: Sample>(resize: &Resize, lengths: &[usize], value: T) {
        let result = resize.plan(lengths).unwrap().forward(ArrayD::from_elem(lengths, value).view()).unwrap();
        assert!(
            result.iter().all(|&found| found == value),
            "{value} changed under {resize:?} on {lengths:?}"
        );
    }
    let huge_shrinks =
        [Mode::Area, Mode::Auto, Mode::Lanczos].map(|mode| (Resize::size(&[3]).mode(mode), vec![1500, 1500]));
    for (resize, lengths) in jobs(2, 100).chain(huge_shrinks) {
        check(&resize, &lengths, 255u8);
        check(&resize, &lengths, 65534u16);
        check(&resize, &lengths, -32767i16);
        check(&resize, &lengths, u32::MAX - 1);
        check(&resize, &lengths, -(1i64 << 40));
    }
}

#[test]
fn layouts_agree_bit_for_bit() {
    fn check<T: Sample>(resize: &Resize, lengths: &[usize], x: ArrayD<T>) {
        let to_last = |array: ArrayD<T>| {
            array.permuted_axes([0].into_iter().chain(2..lengths.len() + 2).chain([1]).collect::<Vec<_>>())
        };
        let first = resize.plan(lengths).unwrap().forward(x.view()).unwrap();
        let last =
            resize.clone().channels_last(true).plan(lengths).unwrap().forward(to_last(x).view()).unwrap();
        assert!(to_last(first) == last, "{resize:?} on {lengths:?}");
    }
    for ((resize, lengths), channels) in jobs(3, 100).zip([1, 2, 3, 4, 5, 16, 21].into_iter().cycle()) {
        let x = noise(&[2, channels], &lengths, 3);
        check(&resize, &lengths, x.mapv(|value| value as f32));
        check(&resize, &lengths, x.mapv(|value| (value.abs() * 255.0) as u8));
    }
}

/// The same values, with the axes in a random order in memory, and some of them reversed or spaced out.
fn scrambled<T: Sample>(x: &ArrayD<T>, random: &mut Rng) -> ArrayD<T> {
    let mut order: Vec<usize> = (0..x.ndim()).collect();
    match random.usize(..4) {
        0 => order.reverse(),
        1 => order[1..].rotate_left(1),
        2 => random.shuffle(&mut order),
        _ => {}
    }
    let steps: Vec<isize> =
        order.iter().map(|_| [-1, 2].get(random.usize(..16)).map_or(1, |&step| step)).collect();
    let shape: Vec<usize> =
        order.iter().zip(&steps).map(|(&axis, step)| x.shape()[axis] * step.unsigned_abs()).collect();
    let mut memory = ArrayD::from_elem(shape, T::zeroed());
    memory.slice_each_axis_inplace(|axis| Slice::new(0, None, steps[axis.axis.index()]));
    let back: Vec<usize> =
        (0..x.ndim()).map(|axis| order.iter().position(|&at| at == axis).unwrap()).collect();
    let mut result = memory.permuted_axes(back);
    result.assign(x);
    result
}

#[test]
fn any_order_of_memory_gives_the_same_bits() {
    fn check<T: Sample>(
        x: &ArrayD<T>,
        random: &mut Rng,
        run: impl Fn(ArrayViewD<T>, ArrayViewMutD<T>),
        expected: ArrayD<T>,
    ) {
        let mut found = scrambled(&expected.mapv(|_| T::zeroed()), random);
        run(scrambled(x, random).view(), found.view_mut());
        assert!(found == expected, "{:?} to {:?}, strides {:?}", x.shape(), found.shape(), found.strides());
    }
    let mut random = Rng::with_seed(6);
    for ((resize, lengths), channels) in jobs(6, 150).zip([1, 1, 2, 3, 17].into_iter().cycle()) {
        let (plan, x) = (resize.plan(&lengths).unwrap(), noise(&[random.usize(1..3), channels], &lengths, 6));
        let (floats, bytes) = (x.mapv(|value| value as f32), x.mapv(|value| (value.abs() * 255.0) as u8));
        let y = plan.forward(floats.view()).unwrap();
        assert_eq!(plan.forward(scrambled(&floats, &mut random).view()).unwrap().as_slice(), y.as_slice());
        check(&y, &mut random, |y, x| plan.backward_into(y, x).unwrap(), plan.backward(y.view()).unwrap());
        check(&floats, &mut random, |x, y| plan.forward_into(x, y).unwrap(), y);
        for plan in [plan, resize.mode(Mode::Label).plan(&lengths).unwrap()] {
            let bytes = bytes.mapv(|byte| byte & 0xc0);
            check(
                &bytes,
                &mut random,
                |x, y| plan.forward_into(x, y).unwrap(),
                plan.forward(bytes.view()).unwrap(),
            );
        }
    }
}

#[test]
fn strided_labels_see_the_next_slice_where_the_depth_stays() {
    let plan = Resize::scale(&[1.0, 3.0, 3.0]).mode(Mode::Label).plan(&[3, 200, 200]).unwrap();
    let spaced = noise(&[], &[3, 200, 400], 7).mapv(|value| i32::from(value > 0.5));
    let x = spaced.slice(s![.., .., ..;2]);
    assert!(plan.forward(x) == plan.forward(x.as_standard_layout().view()));
}

#[test]
fn one_thread_equals_many_bit_for_bit() {
    let pools = [1, 5].map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    for (resize, lengths) in jobs(4, 50) {
        let (plan, x) =
            (resize.plan(&lengths).unwrap(), noise(&[23], &lengths, 4).mapv(|value| value as f32));
        let [one, many] = pools.each_ref().map(|pool| {
            let y = pool.install(|| plan.forward(x.view()).unwrap());
            (pool.install(|| plan.backward(y.view()).unwrap()), y)
        });
        assert!(one == many, "{resize:?} on {lengths:?}");
    }
}

#[test]
fn rounding_has_no_bias() {
    let x = noise(&[], &[400, 400], 5).mapv(|value| (value.abs() * 255.0) as u8);
    for scale in [2.0, 0.5, 1.37] {
        let plan = Resize::scale(&[scale]).plan(&[400, 400]).unwrap();
        let gaps =
            plan.forward(x.view()).unwrap().mapv(f64::from) - plan.forward(x.mapv(f64::from).view()).unwrap();
        assert!(gaps.mean().unwrap().abs() < 0.005, "x{scale}: the mean error is {:?}", gaps.mean());
    }
}

#[test]
fn nearest_and_label_copy_64_bit_values_exactly() {
    for mode in [Mode::Nearest, Mode::Label] {
        let plan = Resize::scale(&[2.0]).mode(mode).plan(&[2]).unwrap();
        assert_eq!(
            plan.forward(array![u64::MAX - 1, 3].view()).unwrap(),
            array![u64::MAX - 1, u64::MAX - 1, 3, 3]
        );
    }
}

#[test]
fn strided_views_are_read_and_written_in_place() {
    let plan = Resize::scale(&[1.0, 2.0]).mode(Mode::Nearest).plan(&[2, 1]).unwrap();
    let mut output = Array2::zeros((2, 4));
    plan.forward_into(array![[1, 2], [3, 4]].slice(s![..;-1, 1..]), output.slice_mut(s![.., ..;2])).unwrap();
    assert_eq!(output, array![[4, 0, 4, 0], [2, 0, 2, 0]]);
}

#[test]
fn an_empty_batch_gives_an_empty_batch() {
    let plan = Resize::scale(&[2.0]).plan(&[3, 4]).unwrap();
    assert_eq!(
        plan.forward(ArrayD::<f32>::zeros(IxDyn(&[0, 2, 3, 4])).view()).unwrap().shape(),
        [0, 2, 6, 8]
    );
}

#[test]
fn mistakes_are_typed_errors() {
    let error = |resize: Resize, lengths: &[usize]| resize.plan(lengths).unwrap_err();
    assert_eq!(error(Resize::scale(&[2.0]), &[]), Error::AxisCount(0));
    assert_eq!(error(Resize::size(&[1, 2]), &[3, 4, 5]), Error::TargetCount { numbers: 2, axes: 3 });
    assert_eq!(error(Resize::scale(&[-1.0]), &[3]), Error::InvalidScale(-1.0));
    assert_eq!(error(Resize::scale(&[0.1]), &[3]), Error::EmptyAxis { input: 3, output: 0 });
    assert_eq!(error(Resize::cover(&[0]), &[3]), Error::EmptyAxis { input: 3, output: 0 });
    assert_eq!(error(Resize::scale(&[1e300]), &[3]), Error::AxisTooLong(usize::MAX));
    assert!(matches!(
        error(Resize::size(&[2]).mode(Mode::Nearest).antialias(true), &[3]),
        Error::Conflict(_)
    ));

    let (plan, x) =
        (Resize::size(&[5]).mode(Mode::Label).plan(&[2, 3]).unwrap(), Array2::<f32>::zeros((3, 3)));
    assert_eq!(plan.forward(x.view()), Err(Error::Shape { expected: vec![2, 3], found: vec![3, 3] }));
    assert_eq!(plan.forward(x.row(0)), Err(Error::Rank { needed: 2, found: 1 }));
    assert_eq!(plan.backward(x.view()), Err(Error::NoGradient));
    let enormous = Resize::size(&[1 << 30]).plan(&[3, 3]).unwrap();
    assert!(matches!(enormous.forward(x.view()), Err(Error::OutOfMemory(_))));
}

#[test]
#[ignore = "needs 4.4 GB of memory"]
fn an_output_of_more_than_2_to_the_32_samples_is_right_at_its_far_end() {
    let x = Array2::from_shape_fn((2200, 2200), |(y, x)| (y * 7 + x * 13) as u8);
    for mode in [Mode::Linear, Mode::Nearest] {
        let resize = Resize::scale(&[30.0]).mode(mode);
        let y = resize.plan(&[2200, 2200]).unwrap().forward(x.view()).unwrap();
        assert!(y.len() > 1 << 32);
        let corner =
            resize.plan(&[4, 4]).unwrap().forward(x.slice(s![-4.., -4..]).mapv(f64::from).view()).unwrap();
        let gaps = y.slice(s![-90.., -90..]).mapv(f64::from)
            - corner.slice_axis(Axis(0), (30..).into()).slice_axis(Axis(1), (30..).into());
        assert!(gaps.iter().all(|gap| gap.abs() < 0.52), "{mode:?}");
    }
}
