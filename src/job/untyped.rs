//! Runs a [`Plan`] on arrays whose sample type is known only at run time.

use anyhow::Result;

use super::error::Error;
use super::view::{View, ViewMut, with_word};
use crate::array::Plan;
use crate::plan::Operator;
use crate::problem::{catching_panics, refuse};

impl Plan {
    /// As [`forward_into`](Self::forward_into), for views of any one type.
    ///
    /// # Errors
    ///
    /// If the types differ, either shape does not fit the plan, or memory runs out.
    pub fn forward_view(&self, input: View, output: ViewMut) -> Result<(), Error> {
        catching_panics(|| self.run_views(&self.operator, &input, output)).map_err(|error| Error::new(&error))
    }

    /// As [`backward_into`](Self::backward_into), for views of any one float type.
    ///
    /// # Errors
    ///
    /// As for [`forward_view`](Self::forward_view), or if the type is no float or the mode is `Label`.
    pub fn backward_view(&self, grad_output: View, grad_input: ViewMut) -> Result<(), Error> {
        let run = || {
            if !grad_output.dtype().is_float() {
                refuse!(Settings: "a gradient cannot be {}", grad_output.dtype(); "convert it to a float type");
            }
            self.run_views(&self.operator.transposed()?, &grad_output, grad_input)
        };
        catching_panics(run).map_err(|error| Error::new(&error))
    }

    fn run_views(&self, operator: &Operator, input: &View, mut output: ViewMut) -> Result<()> {
        let dtype = input.dtype();
        if dtype != output.0.dtype {
            refuse!(Settings: "the input is {dtype}, and the output {}", output.0.dtype; "give two arrays of one type");
        } else if input.bytes() > 0 && output.bytes() > 0 {
            with_word!(dtype, T => self.run_as(dtype, operator, input.typed::<T>(), output.typed::<T>()))?;
        }
        Ok(())
    }
}
