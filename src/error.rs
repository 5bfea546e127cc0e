//! The library's error type.

/// Why a plan could not be made or run.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A plan resizes one, two or three axes.
    #[error("a plan resizes 1 to 3 axes, not {0}")]
    AxisCount(usize),
    /// The target has neither one number nor one for each axis.
    #[error("the target has {numbers} numbers for {axes} axes")]
    TargetCount {
        /// How many numbers the target has.
        numbers: usize,
        /// How many axes are resized.
        axes: usize,
    },
    /// A scale is zero, negative or not finite.
    #[error("a scale must be a positive number, not {0}")]
    InvalidScale(f64),
    /// An input or output axis would have no samples.
    #[error("an axis of length {input} cannot be resized to length {output}")]
    EmptyAxis {
        /// The input length.
        input: usize,
        /// The output length.
        output: usize,
    },
    /// An axis is longer than 2³¹ − 1 samples.
    #[error("an axis of {0} samples is longer than the limit of 2147483647")]
    AxisTooLong(usize),
    /// Two settings contradict each other.
    #[error("{0}")]
    Conflict(&'static str),
    /// The backward pass of [`Mode::Label`](crate::Mode::Label) was asked for.
    #[error("label mode has no gradient")]
    NoGradient,
    /// An array has too few axes for the plan.
    #[error("the array has {found} axes, but the plan needs at least {needed}")]
    Rank {
        /// The fewest axes that the plan accepts.
        needed: usize,
        /// The array's number of axes.
        found: usize,
    },
    /// An array's shape does not fit the plan.
    #[error("the array has shape {found:?}, but the plan needs {expected:?}")]
    Shape {
        /// The shape that would fit.
        expected: Vec<usize>,
        /// The array's shape.
        found: Vec<usize>,
    },
    /// An allocation of this many bytes failed.
    #[error("there is not enough memory for {0} more bytes")]
    OutOfMemory(usize),
    /// The GPU was asked for in a build without the feature `gpu`.
    #[error("this build of upsamp has no GPU support")]
    BuiltWithoutGpu,
    /// Neither CUDA nor wgpu found a device.
    #[error("no GPU was found")]
    NoGpu,
    /// The GPU was asked for something that only the CPU does.
    #[error("the GPU does not do {0}")]
    NotOnGpu(&'static str),
    /// An array, or the part of one that a single output row needs, is larger than a GPU buffer.
    #[error("this needs a GPU buffer of {bytes} bytes, and the largest has {most}")]
    TooLargeForGpu {
        /// The size that is needed.
        bytes: usize,
        /// The size of the device's largest buffer.
        most: usize,
    },
    /// The GPU or its driver reported this.
    #[error("the GPU failed: {0}")]
    Gpu(String),
}

pub(crate) type Result<T> = std::result::Result<T, Error>;
