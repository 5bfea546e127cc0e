//! Many files in one run.

mod listing;
mod mixed;
mod partners;
mod run;
mod series;
mod settings;
mod walk;

pub use listing::Listing;
pub use run::Outcome;
pub use settings::Batch;
