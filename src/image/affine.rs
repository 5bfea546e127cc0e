//! Affine maps of three dimensions.

use std::array::from_fn;
use std::ops::Mul;

/// The top three rows of a 4×4 affine matrix.
///
/// It maps the indices (i, j, k) of a volume, or (W, H, D) of a picture, to a position. So its
/// columns are one step along each of those axes, and then the position of the first sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Affine(pub [[f64; 4]; 3]);

impl Affine {
    /// Leaves every position where it is.
    pub const IDENTITY: Self = Self([[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]]);

    /// Index `n` runs along coordinate `order[n]`, from `offsets[n]` in steps of `steps[n]`.
    pub(crate) fn along(order: [usize; 3], steps: [f64; 3], offsets: [f64; 3]) -> Self {
        let mut rows = [[0.0; 4]; 3];
        for (n, row) in order.into_iter().enumerate() {
            (rows[row][n], rows[row][3]) = (steps[n], offsets[n]);
        }
        Self(rows)
    }

    pub(crate) fn diagonal(steps: [f64; 3], offsets: [f64; 3]) -> Self {
        Self::along([0, 1, 2], steps, offsets)
    }

    pub(crate) fn column(&self, n: usize) -> [f64; 3] {
        self.0.map(|row| row[n])
    }

    /// The length of one step of index `n`.
    pub(crate) fn step(&self, n: usize) -> f64 {
        self.column(n).iter().map(|part| part * part).sum::<f64>().sqrt()
    }

    /// The coordinate along which index `n` mostly runs.
    pub(crate) fn main_direction(&self, n: usize) -> usize {
        (0..3).max_by(|&a, &b| self.0[a][n].abs().total_cmp(&self.0[b][n].abs())).unwrap_or(n)
    }

    /// The same positions, in a unit that is `factor` times smaller.
    pub(crate) fn scaled(&self, factor: f64) -> Self {
        Self(self.0.map(|row| row.map(|number| number * factor)))
    }

    /// Whether it has no shear, beyond the rounding of a scanner's six decimals.
    pub(crate) fn has_right_angles(&self) -> bool {
        let dot = |a: usize, b: usize| self.0.iter().map(|row| row[a] * row[b]).sum::<f64>();
        [(0, 1), (1, 2), (0, 2)]
            .into_iter()
            .all(|(a, b)| dot(a, b).abs() < 1e-4 * self.step(a) * self.step(b))
    }

    pub(crate) fn determinant(&self) -> f64 {
        let m = &self.0;
        let minor = |a: usize, b: usize| m[1][a] * m[2][b] - m[1][b] * m[2][a];
        m[0][0] * minor(1, 2) + m[0][1] * minor(2, 0) + m[0][2] * minor(0, 1)
    }

    /// `self`⁻¹ · `other`, by Cramer's rule: where the other's samples lie among ours.
    pub(crate) fn solve(&self, other: &Self) -> Option<Self> {
        let entry = |axis: usize, column: usize| {
            let mut replaced = *self;
            for (row, theirs) in replaced.0.iter_mut().zip(other.0) {
                row[axis] = theirs[column] - if column == 3 { row[3] } else { 0.0 };
            }
            replaced.determinant() / self.determinant()
        };
        let rows: [[f64; 4]; 3] = from_fn(|axis| from_fn(|column| entry(axis, column)));
        rows.as_flattened().iter().all(|number| number.is_finite()).then_some(Self(rows))
    }
}

impl Mul for Affine {
    type Output = Self;

    /// The map that applies `first`, and then `self`.
    fn mul(self, first: Self) -> Self {
        let entry = |row: [f64; 4], column: usize| {
            let turned: f64 = row.iter().zip(first.column(column)).map(|(a, b)| a * b).sum();
            if column == 3 { turned + row[3] } else { turned }
        };
        Self(self.0.map(|row| from_fn(|column| entry(row, column))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn solving_undoes_a_product() {
        let oblique = Affine([[1.0, 2.0, 0.0, 5.0], [0.0, 1.0, 4.0, -3.0], [2.0, 0.0, 1.0, 8.0]]);
        let turn = Affine::along([2, 0, 1], [0.5, -1.0, 2.0], [1.0, 7.0, -0.25]);
        assert_eq!(turn.0, [[0.0, -1.0, 0.0, 7.0], [0.0, 0.0, 2.0, -0.25], [0.5, 0.0, 0.0, 1.0]]);
        assert_eq!(oblique.solve(&(oblique * turn)), Some(turn));
        assert_eq!(Affine::diagonal([1.0, 0.0, 1.0], [0.0; 3]).solve(&turn), None);
    }
}
