//! The matrix product for a result of so few columns that they would leave most lanes idle. Here the lanes go along the
//! depth instead, and each sum has a vector of its own.

use crate::buffer::with_scratch;
use crate::elementwise::{Runs, unary};
use crate::gemm::Product;
use crate::isa::kernel;
use crate::pack::copy_matrix;
use crate::simd::{MAX_LANES, Simd, for_vectors, unrolled};
use crate::{Isa, Matrix};

/// With fewer rows, transposing the right operand would not pay.
const MIN_ROWS: usize = 32;
/// The vector operations that it takes to add up and store a tile's sums.
const FINISHING_COST: usize = 120;

kernel! {
    /// The sums of `LANES / COLUMNS` rows, one row after another. `right` is `COLUMNS` columns, one after another, and
    /// the product's left operand must hold the rows.
    unsafe fn dot_tile<const COLUMNS: usize>(product: &Product<'_>, rows: &[usize; MAX_LANES], right: &[f32]) -> [f32; MAX_LANES] {
        let mut sums = [V::zero(); MAX_LANES];
        let depth = right.len() / COLUMNS;
        let run = depth / product.taps.len();
        for (number, tap) in product.taps.iter().enumerate() {
            for_vectors!(run, |at, count| {
                unrolled!(sum in V::LANES, of 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 => {
                    // SAFETY: as the caller promises.
                    unsafe {
                        let weights = V::load_up_to(right.as_ptr().add(sum % COLUMNS * depth + number * run + at), count);
                        let factors = V::load_up_to(product.left.add(rows[sum / COLUMNS] + tap + at), count);
                        sums[sum] = factors.mul_add(weights, sums[sum]);
                    }
                });
            })
        }
        lane_sums(sums).lanes()
    }
}

/// The sum of the lanes of each of the first `LANES` vectors.
#[inline(always)]
pub(crate) fn lane_sums<V: Simd>(mut sums: [V; MAX_LANES]) -> V {
    // Each round of a transposition puts the lanes of one sum side by side in two vectors, which are added.
    unrolled!(round in V::LANES.ilog2() as usize, of 0 1 2 3 => {
        let half = V::LANES >> (round + 1);
        for at in 0..half {
            let (first, second) = sums[at].interleave(sums[at + half]);
            sums[at] = first + second;
        }
    });
    sums[0]
}

impl Product<'_> {
    pub(crate) fn is_narrow(&self, isa: Isa, count: usize) -> bool {
        let depth = self.layout.depth;
        let columns = self.layout.columns.next_power_of_two();
        let lanes = isa.lanes();
        let cost = || self.run_length().next_multiple_of(lanes) * self.taps.len() * 5 / 4 + FINISHING_COST;
        columns < lanes && count >= MIN_ROWS && cost() < depth * lanes / columns
    }

    /// The contract is that of [`Product::run`].
    pub(crate) unsafe fn run_narrow(&self, isa: Isa, count: usize, mut rows: impl Iterator<Item = usize>) {
        let depth = self.layout.depth;
        let columns = self.layout.columns;
        let width = self.layout.columns.next_power_of_two();
        let height = isa.lanes() / width;
        let (low, high) = self.epilogue.bounds;
        let kernel = [dot_tile::<1>, dot_tile::<2>, dot_tile::<4>, dot_tile::<8>][width.ilog2() as usize];
        with_scratch(width * depth, |right| {
            let panel = Matrix { rows: depth, columns: width, row_stride: isa.lanes(), column_stride: 1 };
            copy_matrix(isa, panel.transposed(), self.right, right, depth);
            for first in (0..count).step_by(height) {
                let height = height.min(count - first);
                let mut starts = [rows.next().expect("each row has a start"); MAX_LANES];
                starts[1..height].iter_mut().zip(&mut rows).for_each(|(start, row)| *start = row);
                // SAFETY: as the caller promises. A tile that is short of rows repeats its first.
                unsafe {
                    for (row, sums) in kernel(isa, self, &starts, right).chunks(width).take(height).enumerate() {
                        for (column, sum) in sums[..columns].iter().enumerate() {
                            let at = (first + row) * self.out_stride + column;
                            let bias = self.epilogue.bias.map_or(0.0, |bias| bias[column]);
                            *self.out.add(at) =
                                (sum + bias + self.residual.map_or(0.0, |residual| *residual.add(at))).clamp(low, high);
                        }
                    }
                }
            }
        });
        if let Some(function) = self.epilogue.activation {
            // SAFETY: as above.
            unsafe {
                unary(isa, function, self.out, self.out, Runs { count, length: columns, stride: self.out_stride })
            };
        }
    }
}
