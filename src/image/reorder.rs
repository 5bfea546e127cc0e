//! Permutations and flips of axes. `Data::reordered` carries them out.

use super::{flipped_sides, swaps_sides};

/// Axis `n` of the result is axis `order[n]` of samples in `shape`, reversed if `n` is in `flipped`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Reorder {
    pub shape: Vec<usize>,
    pub order: Vec<usize>,
    pub flipped: Vec<usize>,
}

impl Reorder {
    pub(crate) fn permutation(shape: Vec<usize>, order: Vec<usize>) -> Self {
        Self { shape, order, flipped: Vec::new() }
    }

    /// Applies an EXIF `orientation` to samples in the `shape` of pages, rows, columns and channels.
    pub(crate) fn upright(orientation: u8, shape: [usize; 4]) -> Self {
        Self {
            shape: shape.into(),
            order: if swaps_sides(orientation) { vec![0, 2, 1, 3] } else { vec![0, 1, 2, 3] },
            flipped: (1..=2).filter(|axis| flipped_sides(orientation)[axis - 1]).collect(),
        }
    }

    pub(crate) fn inverse(&self) -> Self {
        let shape = self.order.iter().map(|&axis| self.shape[axis]).collect();
        let flipped = self.flipped.iter().map(|&place| self.order[place]).collect();
        Self { shape, order: inverse_order(&self.order), flipped }
    }

    pub(crate) fn moves_data(&self) -> bool {
        !self.flipped.is_empty() || !self.order.iter().filter(|&&axis| self.shape[axis] > 1).is_sorted()
    }

    /// Without the last axes that stay as they are, and the number of samples in one block of those.
    pub(crate) fn of_blocks(&self) -> (Self, usize) {
        let moves = |&place: &usize| self.order[place] != place || self.flipped.contains(&place);
        let rank = (0..self.order.len()).rfind(moves).map_or(0, |last| last + 1);
        let (shape, order) = (self.shape[..rank].to_vec(), self.order[..rank].to_vec());
        (Self { shape, order, flipped: self.flipped.clone() }, self.shape[rank..].iter().product())
    }

    /// For each page of `samples` in the result, the page that it comes from. None unless pages move whole.
    pub(crate) fn of_pages(&self, samples: usize) -> Option<impl Fn(usize) -> usize + use<>> {
        let (blocks, block_samples) = self.of_blocks();
        let pages = block_samples / samples;
        block_samples
            .is_multiple_of(samples)
            .then_some(move |page| blocks.source(page / pages) * pages + page % pages)
    }

    /// The flat index of the sample that comes to lie at `index`.
    fn source(&self, mut index: usize) -> usize {
        let mut source = 0;
        for (place, &axis) in self.order.iter().enumerate().rev() {
            let len = self.shape[axis];
            let along = if self.flipped.contains(&place) { len - 1 - index % len } else { index % len };
            source += along * self.shape[axis + 1..].iter().product::<usize>();
            index /= len;
        }
        source
    }
}

/// For each axis, its place in `order`.
pub(crate) fn inverse_order(order: &[usize]) -> Vec<usize> {
    let mut places = vec![0; order.len()];
    order.iter().enumerate().for_each(|(place, &axis)| places[axis] = place);
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sources_are_those_of_a_flipped_transpose_and_the_inverse_undoes_them() {
        // x.transpose(1, 0, 2)[::-1] of arange(12).reshape(2, 3, 2)
        let turn = Reorder { shape: vec![2, 3, 2], order: vec![1, 0, 2], flipped: vec![0] };
        let sources: Vec<usize> = (0..12).map(|index| turn.source(index)).collect();
        assert_eq!(sources, [4, 5, 10, 11, 2, 3, 8, 9, 0, 1, 6, 7]);
        assert!((0..12).all(|index| sources[turn.inverse().source(index)] == index));
        assert_eq!((turn.of_blocks().0.shape, turn.of_blocks().1), (vec![2, 3], 2));
    }
}
