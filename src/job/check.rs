//! Tests a backward pass against its forward pass, in f64 on seeded data.

use anyhow::Result;

use super::report::{Remark, check_errors};
use crate::memory;
use crate::problem::refuse;

const TOLERANCE: f64 = 1e-9;
const PROBES: usize = 4;

type Map<'a> = &'a dyn Fn(&[f64], &mut [f64]) -> Result<()>;

pub(super) fn run(inputs: usize, outputs: usize, forward: Map, backward: Map) -> Result<Remark> {
    let mut random = fastrand::Rng::with_seed(0);
    let (mut x, mut g) = (memory::zeroed::<f64>(inputs)?, memory::zeroed::<f64>(outputs)?);
    x.iter_mut().chain(&mut g).for_each(|value| *value = 2.0 * random.f64() - 1.0);
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let (mut y, mut moved, mut gradient) =
        (memory::zeroed(outputs)?, memory::zeroed(outputs)?, memory::zeroed(inputs)?);
    forward(&x, &mut y)?;
    backward(&g, &mut gradient)?;
    // Terms of random sign add up to about the root of their number.
    let transpose = (dot(&y, &g) - dot(&x, &gradient)).abs() / (inputs.max(outputs).max(1) as f64).sqrt();
    let mut difference: f64 = 0.0;
    for probe in 0..PROBES.min(inputs) {
        // The ends, where edge rules apply, and then anywhere. A linear map allows a step of 1.
        let at = [0, inputs - 1].get(probe).copied().unwrap_or_else(|| random.usize(..inputs));
        x[at] += 1.0;
        forward(&x, &mut moved)?;
        x[at] -= 1.0;
        let slope: f64 = moved.iter().zip(&y).zip(&g).map(|((moved, y), g)| (moved - y) * g).sum();
        difference = difference.max((slope - gradient[at]).abs() / gradient[at].abs().max(1.0));
    }
    if !(transpose <= TOLERANCE && difference <= TOLERANCE) {
        refuse!("the check failed: {}", check_errors(transpose, difference);
            "with `mask`, look for an index that occurs twice in a plane; otherwise report this as a fault in upsamp");
    }
    Ok(Remark::Checked { transpose, differences: difference })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backward_pass_that_is_not_the_transpose_fails() {
        let shifted = |by: usize| {
            move |from: &[f64], to: &mut [f64]| {
                to.copy_from_slice(from);
                to.rotate_left(by);
                Ok(())
            }
        };
        assert!(run(5, 5, &shifted(1), &shifted(4)).is_ok());
        assert!(run(5, 5, &shifted(1), &shifted(1)).is_err());
    }
}
