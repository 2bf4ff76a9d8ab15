//! The matrix product in integers, which fits wherever that of floats does.
//!
//! Left rows of bytes are read where they lie. Rows of floats are rounded to bytes in cache, a block at a time, and
//! those of 16 bits are multiplied as two planes of bytes.

use smallvec::SmallVec;

use super::tile::{self, MAX_COLUMNS, Results, RowTerms, Tile};
use super::{ByteOutput, Integers, StepCounter, WORD};
use crate::buffer::with_scratch;
use crate::elementwise::{Runs, unary};
use crate::gemm::Product;
use crate::isa::kernel;
use crate::simd::for_vectors;
use crate::threads::{Split, pieces};
use crate::{Buffer, Epilogue, Grid, Isa, Unary};

/// The rows that pass a panel at a time: as many as fill this many words, within these limits.
const BLOCK_WORDS: usize = 4096;
const MIN_ROWS: usize = 60;
const MAX_ROWS: usize = 120;

/// Which byte of an element's steps above the lowest.
#[derive(Clone, Copy, PartialEq)]
enum Plane {
    Only,
    Low,
    High,
}

impl Plane {
    fn terms(self, isa: Isa, grid: Grid) -> RowTerms {
        let (scale, lowest) = match self {
            Plane::Only => (grid.scale, grid.steps.0),
            Plane::Low => (grid.scale, 0.0),
            Plane::High => (grid.scale * 256.0, grid.steps.0 / 256.0),
        };
        RowTerms { scale, offset: lowest + f32::from(isa.byte_shift()), total: 0.0 }
    }
}

kernel! {
    /// Writes one plane of each row, in whole words. Each of a row's runs starts a tap's offset from it and must be
    /// readable. A vector's worth of bytes after a row is overwritten.
    unsafe fn round_rows(product: &Product<'_>, rows: &[usize], run: usize, grid: Grid, plane: Plane, to: *mut u8) {
        let &Product { left, taps, .. } = product;
        let stride = WORD * product.layout.depth;
        let counter = StepCounter::<V>::new(grid);
        macro_rules! write {
            (|$steps:ident| $byte:expr) => {
                for (index, row) in rows.iter().enumerate() {
                    for (number, tap) in taps.iter().enumerate() {
                        // SAFETY: as the caller promises.
                        unsafe {
                            let from = left.add(row + tap);
                            let to = to.add(index * stride + number * run);
                            for_vectors!(run, |at, count| {
                                let $steps = counter.steps(V::load_up_to(from.add(at), count));
                                $byte.store_bytes(to.add(at));
                            })
                        }
                    }
                }
            };
        }
        let per_plane = V::splat(1.0 / 256.0);
        match plane {
            Plane::Only => write!(|steps| steps),
            Plane::Low => write!(|steps| (steps.round() * per_plane).floor().mul_add(V::splat(-256.0), steps.round())),
            Plane::High => write!(|steps| (steps.round() * per_plane).floor()),
        }
    }
}

kernel! {
    /// Writes each row as its even bytes and then its odd ones, in int16. A vector after the last row is overwritten.
    unsafe fn split_rows(rows: &Rows<'_>, to: *mut f32) {
        if const { !V::SPLITS_BYTES } {
            unreachable!("only some instruction sets split bytes");
        }
        let words = rows.taps.len() * rows.run;
        for (index, row) in rows.starts.iter().enumerate() {
            for half in 0..2 {
                for (number, tap) in rows.taps.iter().enumerate() {
                    // SAFETY: as the caller promises.
                    unsafe {
                        let from = rows.words.add(row + tap);
                        let to = to.add((2 * index + half) * words + number * rows.run);
                        for_vectors!(rows.run, |at, count| {
                            let [even, odd] = V::load_up_to(from.add(at), count).byte_pairs();
                            (if half == 0 { even } else { odd }).store(to.add(at));
                        })
                    }
                }
            }
        }
    }
}

kernel! {
    /// Sums the first `depth` bytes of each row, which must be readable, as steps.
    unsafe fn total_rows(rows: &Rows<'_>, depth: usize, terms: &mut [RowTerms]) {
        for (terms, row) in terms.iter_mut().zip(rows.starts) {
            let mut total = 0;
            for tap in rows.taps {
                // SAFETY: as the caller promises.
                let run = unsafe { std::slice::from_raw_parts(rows.words.add(row + tap).cast::<u8>(), depth / rows.taps.len()) };
                total += run.iter().map(|byte| i32::from(byte ^ V::BYTE_SHIFT)).sum::<i32>();
            }
            terms.total = total as f32 + (terms.offset - f32::from(V::BYTE_SHIFT)) * depth as f32;
        }
    }
}

/// Left rows of bytes. Each is made of equal runs of words, at fixed offsets from its start.
#[derive(Clone, Copy)]
struct Rows<'a> {
    words: *const f32,
    starts: &'a [usize],
    taps: &'a [usize],
    run: usize,
}

/// Rows that pass each panel together.
struct Block<'a> {
    first_row: usize,
    rows: Rows<'a>,
    terms: &'a [RowTerms],
    /// Whether the first row's scale and offset hold for all, and no totals are needed.
    is_uniform: bool,
    epilogue: Epilogue<'a>,
    residual: Option<*const f32>,
}

impl Product<'_> {
    /// The contract is that of [`Product::run`].
    pub(crate) unsafe fn run_integers(
        &self,
        isa: Isa,
        integers: Integers<'_>,
        count: usize,
        mut rows: impl Iterator<Item = usize>,
    ) {
        let words = self.layout.depth;
        let height = (BLOCK_WORDS / words).clamp(MIN_ROWS, MAX_ROWS);
        let copies = usize::from(!integers.sides.takes_bytes) + 2 * usize::from(isa.splits_bytes());
        let planes: &[Plane] = if integers.grids[0].is_wide() { &[Plane::Low, Plane::High] } else { &[Plane::Only] };
        let mut starts = [0; MAX_ROWS];
        with_scratch(copies * height.min(count) * words + 2 * Buffer::ALIGNMENT, |scratch| {
            for block in pieces(0..count, height) {
                let starts = &mut starts[..block.len()];
                starts.fill_with(|| rows.next().expect("each row has a start"));
                for &plane in planes {
                    // SAFETY: as the caller promises.
                    unsafe { self.multiply_block(isa, integers, block.start, starts, plane, scratch) };
                }
            }
        });
    }

    /// `scratch` must hold each form that the rows are copied to, and a vector after each.
    unsafe fn multiply_block(
        &self,
        isa: Isa,
        integers: Integers<'_>,
        first_row: usize,
        starts: &[usize],
        plane: Plane,
        mut scratch: &mut [f32],
    ) {
        let (count, words, weights) = (starts.len(), self.layout.depth, integers.weights);
        let is_one_grid = integers.grid(first_row) == integers.grid(first_row + count - 1);
        let is_uniform = is_one_grid && !weights.has_offsets;
        let grid = |row: usize| integers.grids[integers.grid(first_row + row)];
        let mut terms = SmallVec::<[RowTerms; MAX_ROWS]>::new();
        terms.extend((0..if is_uniform { 1 } else { count }).map(|row| plane.terms(isa, grid(row))));
        let mut copied_starts = SmallVec::<[usize; MAX_ROWS]>::new();
        let mut split_starts = SmallVec::<[usize; MAX_ROWS]>::new();
        let mut rows = Rows { words: self.left, starts, taps: self.taps, run: self.run_length() };
        // SAFETY: the caller vouches for the rows and for the scratch space.
        unsafe {
            if !integers.sides.takes_bytes {
                let rounded;
                (rounded, scratch) = scratch.split_at_mut(count * words + Buffer::ALIGNMENT);
                let run = weights.depth / self.taps.len();
                for part in pieces(0..count, if is_one_grid { count } else { 1 }) {
                    let to = rounded[part.start * words..].as_mut_ptr().cast();
                    round_rows(isa, self, &starts[part.clone()], run, grid(part.start), plane, to);
                }
                copied_starts.extend((0..count).map(|row| row * words));
                rows = Rows { words: rounded.as_ptr(), starts: &copied_starts, taps: &[0], run: words };
            }
            if weights.has_offsets {
                total_rows(isa, &rows, weights.depth, &mut terms);
            }
            if isa.splits_bytes() {
                split_rows(isa, &rows, scratch.as_mut_ptr());
                split_starts.extend((0..count).map(|row| 2 * row * words));
                rows = Rows { words: scratch.as_ptr(), starts: &split_starts, taps: &[0], run: words };
            }
            let (epilogue, residual) = match plane {
                Plane::Only => (self.epilogue, self.residual),
                Plane::Low => (Epilogue { bias: self.epilogue.bias, ..Epilogue::NONE }, self.residual),
                Plane::High => (Epilogue { bias: None, ..self.epilogue }, Some(self.out.cast_const())),
            };
            let block = Block { first_row, rows, terms: &terms, is_uniform, epilogue, residual };
            self.panels.clone().for_each(|panel| self.multiply_panel(isa, integers, &block, panel));
        }
    }

    unsafe fn multiply_panel(&self, isa: Isa, integers: Integers<'_>, block: &Block<'_>, panel: usize) {
        let weights = integers.weights;
        let columns = self.layout.columns_of(panel..panel + 1);
        let vectors = self.layout.vectors(panel);
        let kernels = tile::kernels(isa, vectors);
        let parts = Split::at_most(block.rows.starts.len(), kernels.len());
        let bias = block.epilogue.bias.map_or(&[][..], |bias| &bias[columns.clone()]);
        let finish = Finish::of(block, bias, integers.sides.output);
        let next_panel = if panel + 1 == self.panels.end { self.panels.start } else { panel + 1 };
        let mut tile = Tile {
            left: block.rows.words,
            rows: &[],
            taps: block.rows.taps,
            run: block.rows.run,
            right: self.right[self.layout.place(panel)].as_ptr(),
            // The tiles share the task of fetching the next panel, so that its wait is spread over this one's work.
            ahead: self.right[self.layout.place(next_panel)].as_ptr(),
            ahead_step: (vectors * isa.lanes()).div_ceil(parts.parts).min(Buffer::ALIGNMENT) * WORD,
            row_terms: None,
            totals: &weights.totals[columns.clone()],
            offsets: &weights.offsets[columns.clone()],
            factors: [0.0; MAX_COLUMNS],
            addends: [0.0; MAX_COLUMNS],
            out: self.out,
            out_stride: self.out_stride,
            residual: None,
            bounds: finish.bounds,
            results: finish.results,
        };
        tile.addends[..bias.len()].copy_from_slice(bias);
        let RowTerms { scale, offset, .. } =
            if block.is_uniform { block.terms[0] } else { RowTerms { scale: 1.0, ..RowTerms::default() } };
        let by_column =
            tile.factors.iter_mut().zip(&mut tile.addends).zip(&weights.scales[columns.clone()]).zip(tile.totals);
        for (((factor, addend), own_scale), total) in by_column {
            *factor = own_scale * scale * finish.per_step;
            *addend = *addend * finish.per_step + offset * total * *factor + finish.zero;
        }
        let first_column = if integers.sides.output.is_some() { columns.start / WORD } else { columns.start };
        for part in parts.iter() {
            let corner = (block.first_row + part.start) * self.out_stride + first_column;
            tile.out = self.out.wrapping_add(corner);
            tile.residual = block.residual.map(|start| start.wrapping_add(corner));
            tile.rows = &block.rows.starts[part.clone()];
            tile.row_terms = (!block.is_uniform).then(|| &block.terms[part.clone()]);
            // SAFETY: the tile lies within what the caller vouches for, and `isa` has the kernel's instructions.
            unsafe {
                kernels[part.len() - 1](isa, &tile);
                if let Some(function) = finish.activation {
                    let runs = Runs { count: part.len(), length: columns.len(), stride: self.out_stride };
                    unary(isa, function, tile.out, tile.out, runs);
                }
            }
            tile.ahead = tile.ahead.wrapping_byte_add(tile.ahead_step * self.layout.depth);
        }
    }
}

/// What a tile does with real sums: it clamps `sum * per_step + zero`, and stores it. The activation comes afterwards.
struct Finish {
    per_step: f32,
    zero: f32,
    bounds: (f32, f32),
    results: Results,
    activation: Option<Unary>,
}

impl Finish {
    fn of(block: &Block<'_>, bias: &[f32], output: Option<ByteOutput>) -> Finish {
        let Epilogue { bounds, activation, .. } = block.epilogue;
        let in_steps = |grid: Grid, results| Finish {
            per_step: grid.scale.recip(),
            zero: 0.0,
            bounds: grid.bounds_in_steps(bounds),
            results,
            activation: None,
        };
        // Requantising is done in registers where no NaN can come to it.
        let is_finite = || block.residual.is_none() && bias.iter().fold(true, |all, each| all & each.is_finite());
        match (output, activation) {
            (Some(ByteOutput { grid, sum: None }), _) => {
                Finish { zero: grid.zero(), bounds: grid.bounds_in_bytes(bounds), ..in_steps(grid, Results::Bytes) }
            }
            (Some(ByteOutput { grid, sum: Some(sum) }), _) => in_steps(grid, Results::SummedBytes(sum.terms(grid))),
            (None, Some(Unary::Snap(grid))) if is_finite() => in_steps(grid, Results::OnGrid(grid.scale)),
            (None, _) => Finish { per_step: 1.0, zero: 0.0, bounds, results: Results::Floats, activation },
        }
    }
}
