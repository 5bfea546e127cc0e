//! What only one format has, carried along for a writer of that format.

use std::any::Any;
use std::sync::Arc;

use super::affine::Affine;

/// A reader's own record, such as a NIfTI header. No other code looks inside, so it cannot be kept
/// up to date. Instead it remembers how the grid has moved, and the writer catches up.
#[derive(Clone, Debug)]
pub(crate) struct Native {
    record: Arc<dyn Any + Send + Sync>,
    /// Where the present samples lie among those that the record describes.
    moved: Affine,
}

impl Native {
    pub(crate) fn new<T: Any + Send + Sync>(record: impl Into<Arc<T>>) -> Self {
        let record: Arc<T> = record.into();
        Self { record, moved: Affine::IDENTITY }
    }

    /// The record, if it is a `T`, and how the grid has moved.
    pub(crate) fn get<T: Any>(&self) -> Option<(&T, Affine)> {
        Some((self.record.downcast_ref()?, self.moved))
    }

    pub(super) fn regrid(&mut self, map: Affine) {
        self.moved = self.moved * map;
    }
}
