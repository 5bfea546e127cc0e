//! Whole jobs: inspect a file, or resize a file or an array into a file or an array.
//!
//! A [`Job`] holds plain settings, a [`Spec`], and gives what the command gives. It returns a typed
//! [`Report`] or [`Error`], can report its progress, and can be cancelled. It runs on the current
//! rayon pool, and touches no state of the process.
//!
//! ```
//! use upsamp::job::{Job, Spec, Target};
//!
//! # let folder = tempfile::tempdir()?;
//! # let output = folder.path().join("t1_1mm.nii.gz");
//! let job = Job::new(Spec::to(Target::spacing(&[1.0])));
//! let report = job.resize("fixtures/volumes/t1.nii.gz", &output)?;
//! assert_eq!(report.output.shape(), [18, 20, 27]);
//!
//! let scan = job.load::<f32>("fixtures/volumes/t1.nii.gz")?;
//! assert_eq!(scan.array.shape(), [18, 20, 27]);
//! assert_eq!(scan.info.space.unwrap().voxel_size(), [Some(1.0); 3]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod argmax;
mod array;
mod batch;
mod budget;
mod channels;
mod check;
mod chunks;
mod classes;
mod conversion;
mod describe;
mod direct;
mod error;
mod fill;
mod geometry;
mod grad;
mod guard;
mod hints;
mod inspect;
mod like;
mod linear;
mod loan;
mod magick;
mod modes;
mod naming;
mod neighbours;
mod opening;
mod orient;
pub mod parse;
mod pending;
mod pool;
mod prepare;
mod preview;
mod recent;
mod recolour;
mod report;
mod resize;
mod resume;
mod route;
mod runner;
mod sidecars;
mod spacing;
mod spec;
mod steps;
mod stored;
mod target;
mod unpool;
mod untyped;
mod view;
mod warp;
pub(crate) mod words;
mod writing;

pub use array::Image;
pub use batch::{Batch, Listing, Outcome};
pub use chunks::Chunks;
pub use error::Error;
pub use fill::Fill;
pub use grad::{Forward, Gradient};
pub use inspect::Inspection;
pub use pending::Pending;
pub use report::{Label, Operation, Placement, Remark, Report, Status};
pub use runner::{Job, Progress};
pub use spec::{Alpha, Channels, Range, Spec, Subsampling};
pub use target::{Reference, Target, Targets};
pub use unpool::Unpool;
pub use view::{View, ViewMut};
pub use words::ModeName;

pub use crate::cancel::Canceller;
pub use crate::format::{Format, StatedAffine};
pub use crate::problem::ErrorKind;
pub use crate::survey::Verdict;
pub use crate::text::Message;
