//! Tensors that are large enough to be pooled in parts. golden.rs checks small ones against PyTorch.

use std::ops::Range;

use ndarray::{Array4, ArrayView3, s};

use crate::harness::Folder;

/// The maxima of one plane with their indices, by the definition.
fn pooled(plane: ArrayView3<f32>, kernel: [usize; 3], stride: [usize; 3]) -> Vec<(f32, usize)> {
    let windows = |axis: usize| -> Vec<Range<usize>> {
        let len = plane.shape()[axis];
        let starts = (0..len).step_by(stride[axis]).take((len - kernel[axis]).div_ceil(stride[axis]) + 1);
        starts.map(|start| start..len.min(start + kernel[axis])).collect()
    };
    let ([depths, heights, widths], (_, height, width)) = ([0, 1, 2].map(windows), plane.dim());
    let maximum = |(z, y, x): (usize, usize, usize)| {
        let [z, y, x] = [&depths[z], &heights[y], &widths[x]];
        let window = plane.slice(s![z.clone(), y.clone(), x.clone()]);
        let indexed = window.indexed_iter().map(|((dz, dy, dx), &value)| {
            (value, ((z.start + dz) * height + y.start + dy) * width + x.start + dx)
        });
        indexed.reduce(|best, next| if next.0 > best.0 { next } else { best }).unwrap()
    };
    ndarray::indices((depths.len(), heights.len(), widths.len())).into_iter().map(maximum).collect()
}

#[test]
fn parts_join_into_the_whole_tensors_maxima_and_back() {
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(1));
    let text = |numbers: [usize; 3]| numbers.map(|number| number.to_string()).join("x");
    for (planes, lengths, kernel, stride) in [
        (3, [1, 401, 303], [1, 2, 2], [1, 2, 2]),
        (2, [23, 70, 91], [3, 2, 3], [2, 3, 1]),
        (2, [23, 70, 91], [1, 3, 2], [2, 2, 5]),
        (7001, [1, 7, 7], [1, 3, 7], [1, 2, 7]),
    ] {
        let [depth, height, width] = lengths;
        let x = Array4::from_shape_simple_fn((planes, depth, height, width), || f32::from(random.u8(1..9)));
        folder.write_f32("x.npy", &[1, planes, depth, height, width], x.as_slice().unwrap());
        let expected: Vec<_> = x.outer_iter().map(|plane| pooled(plane, kernel, stride)).collect();
        let mut restored = vec![0.0; x.len()];
        for (plane, maxima) in restored.chunks_mut(x.len() / planes).zip(&expected) {
            maxima.iter().for_each(|&(value, index)| plane[index] = f64::from(value));
        }

        let (window, common) =
            (format!("--kernel {} --stride {}", text(kernel), text(stride)), "--mask m.npy --force");
        folder.ok(&format!("pool x.npy y.npy {window} {common} --threads 3"));
        let found = folder.tensor("y.npy").values.into_iter().zip(folder.tensor("m.npy").values);
        assert!(found.map(|(value, index)| (value as f32, index as usize)).eq(expected.concat()), "{window}");
        folder.ok(&format!("unpool y.npy z.npy --size {} {common} --threads 3", text(lengths)));
        assert!(folder.tensor("z.npy").values == restored, "{window}");
    }
}

#[test]
fn any_layout_is_pooled_as_channels_first_are() {
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(2));
    let x = Array4::from_shape_simple_fn((2, 3, 151, 200), || f32::from(random.u8(..9)));
    let window = "--kernel 3 --stride 2 --force";
    folder.write_f32("first.npy", x.shape(), x.as_slice().unwrap());
    folder.ok(&format!("pool first.npy first_y.npy --mask first_m.npy {window}"));
    for (layout, order) in [("nhwc", [0, 2, 3, 1]), ("nhcw", [0, 2, 1, 3]), ("hwnc", [2, 3, 0, 1])] {
        let moved = x.view().permuted_axes(order);
        folder.write_f32("x.npy", moved.shape(), &Vec::from_iter(moved.iter().copied()));
        folder.ok(&format!("pool x.npy y.npy --mask m.npy {window} --layout {layout}"));
        for name in ["y.npy", "m.npy"] {
            let first =
                Array4::from_shape_vec((2, 3, 75, 100), folder.tensor(&format!("first_{name}")).values);
            assert!(
                first.unwrap().permuted_axes(order).iter().eq(&folder.tensor(name).values),
                "{layout} {name}"
            );
        }
    }
}

#[test]
fn a_bad_index_at_the_end_of_a_mask_leaves_no_output() {
    let (folder, shape) = (Folder::new(), [1, 40, 50, 50]);
    let mut indices = vec![0i64; shape.iter().product()];
    *indices.last_mut().unwrap() = 10_000;
    folder.write_f32("y.npy", &shape, &vec![1.0; indices.len()]);
    folder.write_npy("m.npy", "'<i8'", &shape, bytemuck::cast_slice(&indices));
    for flag in ["", "--dry-run"] {
        let line = format!("unpool y.npy x.npy --mask m.npy --scale 2 {flag}");
        folder.fails(&line, 1, &["m.npy", "number 99999 is 10000", "0 to 9999"]);
    }
}
