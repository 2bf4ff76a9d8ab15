//! The matrix product that dense layers and convolutions share.
//!
//! The right operand is packed. The left one is read where it lies: a row starts anywhere, and is made of equal runs
//! at fixed offsets from there. So a convolution's rows are its windows, and it needs no copy of them.

use std::cell::Cell;
use std::ops::Range;

use crate::elementwise::{Runs, unary};
use crate::isa::{cache_floats, kernel};
use crate::pack::Panels;
use crate::simd::{for_sums, prefetch, unrolled};
use crate::threads::Split;
use crate::{Buffer, Epilogue, Integers, Isa};

/// The most rows of a panel that are used at a time.
const DEPTH_BLOCK: usize = 384;
/// The most rows of the left operand that pass a panel at a time.
const ROW_BLOCK: usize = 256;
/// How many do if the whole right operand stays in cache, so that the rows may stay in the first level.
const SMALL_ROW_BLOCK: usize = 48;
const MAX_TILE_ROWS: usize = 8;
/// How many floats ahead a panel that passes only once is fetched.
const STREAM_AHEAD: usize = 1024;

thread_local! {
    /// A recurrent cell multiplies by one matrix again and again. Going through its panels forwards and backwards in turn
    /// starts with those that are still in the nearest cache.
    static TURNS_BACK: Cell<bool> = const { Cell::new(false) };
}

/// The rows in a tile whose sums, with one row of the panel and one left element, fill the registers.
const fn tile_rows(registers: usize, vectors: usize) -> usize {
    let rows = (registers - 1 - vectors) / vectors;
    if rows > MAX_TILE_ROWS { MAX_TILE_ROWS } else { rows }
}

/// A multiply-add waits for the last one on its sum, so a tile with few sums spreads its steps over more sets of them.
const fn spare_sets(sums: usize) -> usize {
    match sums {
        ..=2 => 3,
        3..=4 => 1,
        _ => 0,
    }
}

/// Some rows of the result, as wide as a panel, summed over part of the depth.
struct Tile<'a> {
    left: *const f32,
    /// Where each row starts, and where each of a row's runs starts from there.
    rows: &'a [usize],
    taps: &'a [usize],
    run: usize,
    right: *const f32,
    /// Each step prefetches here, and moves on by `ahead_step` bytes.
    ahead: *const f32,
    ahead_step: usize,
    columns: usize,
    out: *mut f32,
    out_stride: usize,
    bias: Option<*const f32>,
    /// Laid out as `out`.
    addend: Option<*const f32>,
    bounds: Option<(f32, f32)>,
}

kernel! {
    /// The tile's pointers must hold what it describes, and `VECTORS` must be the least that covers its columns.
    unsafe fn multiply_tile<const ROWS: usize, const VECTORS: usize>(tile: &Tile<'_>) {
        if const { VECTORS > V::REGISTERS / 8 || ROWS > tile_rows(V::REGISTERS, VECTORS) } {
            unreachable!("the tile does not fit in the registers");
        }
        let mut sums = [[V::zero(); VECTORS]; ROWS];
        let columns = tile.columns;
        // SAFETY: as the caller promises.
        unsafe {
            if let Some(bias) = tile.bias {
                for_sums!(sums, columns, |sum, row, at, count| *sum = V::load_up_to(bias.add(at), count));
            }
            let mut right = tile.right;
            let mut ahead = tile.ahead;
            let mut rows = [tile.left; ROWS];
            for (row, &start) in rows.iter_mut().zip(&tile.rows[..ROWS]) {
                *row = row.add(start);
            }
            macro_rules! add_step {
                ($sums:expr, $at:expr) => {{
                    let mut weights = [V::zero(); VECTORS];
                    for (vector, weight) in weights.iter_mut().enumerate() {
                        *weight = V::load(right.add(vector * V::LANES));
                    }
                    right = right.add(VECTORS * V::LANES);
                    if VECTORS > 1 {
                        prefetch(ahead);
                        ahead = ahead.wrapping_byte_add(tile.ahead_step);
                    }
                    for row in 0..ROWS {
                        let factor = V::splat(*rows[row].add($at));
                        for vector in 0..VECTORS {
                            $sums[row][vector] = factor.mul_add(weights[vector], $sums[row][vector]);
                        }
                    }
                }};
            }
            let mut spare = [[[V::zero(); VECTORS]; ROWS]; 3];
            for &tap in tile.taps {
                let sets = const { spare_sets(ROWS * VECTORS) };
                let mut first = tap;
                while sets > 0 && first + sets < tap + tile.run {
                    add_step!(sums, first);
                    unrolled!(set in spare_sets(ROWS * VECTORS), of 0 1 2 => { add_step!(spare[set], first + 1 + set) });
                    first += 1 + sets;
                }
                for at in first..tap + tile.run {
                    add_step!(sums, at);
                }
            }
            unrolled!(set in spare_sets(ROWS * VECTORS), of 0 1 2 => {
                for_sums!(sums, columns, |sum, row, at, _count| *sum = *sum + spare[set][row][at / V::LANES]);
            });
            let Tile { out, out_stride, .. } = *tile;
            if let Some(addend) = tile.addend {
                for_sums!(sums, columns, |sum, row, at, count| *sum = *sum + V::load_up_to(addend.add(row * out_stride + at), count));
            }
            if let Some(bounds) = tile.bounds {
                for_sums!(sums, columns, |sum, row, at, _count| *sum = sum.clamp(bounds));
            }
            for_sums!(sums, columns, |sum, row, at, count| sum.store_up_to(out.add(row * out_stride + at), count));
        }
    }
}

type TileKernel = unsafe fn(Isa, &Tile<'_>);

const fn tile_kernels<const VECTORS: usize>() -> [TileKernel; MAX_TILE_ROWS] {
    macro_rules! by_rows {
        ($($rows:literal)*) => { [$(multiply_tile::<$rows, VECTORS>),*] };
    }
    by_rows!(1 2 3 4 5 6 7 8)
}

/// By vectors and then rows, each less one.
static TILE_KERNELS: [[TileKernel; MAX_TILE_ROWS]; 4] =
    [tile_kernels::<1>(), tile_kernels::<2>(), tile_kernels::<3>(), tile_kernels::<4>()];

/// A part of the depth: whole runs, or a piece of one.
#[derive(Clone)]
struct DepthBlock {
    taps: Range<usize>,
    within: Range<usize>,
}

/// One thread's part of a product.
pub(crate) struct Product<'a> {
    pub left: *const f32,
    /// Where each run of a row starts. Together the runs are as long as the right operand is deep.
    pub taps: &'a [usize],
    pub right: &'a [f32],
    pub layout: Panels,
    /// If the right operand holds bytes.
    pub integers: Option<Integers<'a>>,
    /// The panels to multiply by.
    pub panels: Range<usize>,
    /// A packed matrix of the same layout that is needed next, which may be this one.
    pub next: *const f32,
    /// Column 0 of the first row.
    pub out: *mut f32,
    pub out_stride: usize,
    /// Laid out as `out`. It stands for the epilogue's own.
    pub residual: Option<*const f32>,
    pub epilogue: Epilogue<'a>,
}

impl<'a> Product<'a> {
    /// A whole product with plain rows and no epilogue, for callers to amend.
    pub(crate) fn new(left: *const f32, right: &'a [f32], layout: Panels, out: *mut f32, out_stride: usize) -> Self {
        let panels = 0..layout.count();
        let next = right.as_ptr();
        let epilogue = Epilogue::NONE;
        Product {
            left,
            taps: &[0],
            right,
            layout,
            integers: None,
            panels,
            next,
            out,
            out_stride,
            residual: None,
            epilogue,
        }
    }

    /// Most products have one run, and are spared the division.
    pub(crate) fn run_length(&self) -> usize {
        if self.taps.len() == 1 { self.layout.depth } else { self.layout.depth / self.taps.len() }
    }

    /// Multiplies `count` rows, whose starts `rows` gives.
    ///
    /// The left operand must hold their runs. `out` and `residual` must hold as many rows, in which no other thread
    /// may use the columns of these panels.
    pub(crate) unsafe fn run(&self, isa: Isa, count: usize, mut rows: impl Iterator<Item = usize>) {
        if let Some(integers) = self.integers {
            // SAFETY: as the caller promises.
            return unsafe { self.run_integers(isa, integers, count, rows) };
        }
        if count <= tile_rows(isa.registers(), self.layout.vectors(0)) {
            // SAFETY: as above.
            return unsafe { self.run_one_tile(isa, count, rows) };
        }
        if self.is_narrow(isa, count) {
            // SAFETY: as above.
            return unsafe { self.run_narrow(isa, count, rows) };
        }
        let depth = self.layout.depth;
        let columns = self.layout.columns_of(self.panels.clone()).len();
        let height = if depth * columns <= cache_floats() / 8 {
            SMALL_ROW_BLOCK
        } else {
            (cache_floats() * 5 / 8 / (depth.min(columns) + depth.min(DEPTH_BLOCK))).clamp(SMALL_ROW_BLOCK, ROW_BLOCK)
        };
        let mut starts = [const { std::mem::MaybeUninit::uninit() }; ROW_BLOCK];
        let size = count.div_ceil(count.div_ceil(height).max(1)).next_multiple_of(24).clamp(1, ROW_BLOCK);
        for first in (0..count).step_by(size) {
            let starts = &mut starts[..size.min(count - first)];
            starts.iter_mut().for_each(|start| _ = start.write(rows.next().expect("each row has a start")));
            // SAFETY: the starts were just written, and the caller vouches for the rest.
            unsafe { self.run_block(isa, first, std::slice::from_raw_parts(starts.as_ptr().cast(), starts.len())) };
        }
    }

    /// With no more rows than a tile has, nothing is read twice. So there are no blocks, and each panel passes whole.
    unsafe fn run_one_tile(&self, isa: Isa, count: usize, rows: impl Iterator<Item = usize>) {
        if count == 0 {
            return;
        }
        let mut starts = [0; MAX_TILE_ROWS];
        starts[..count].iter_mut().zip(rows).for_each(|(start, row)| *start = row);
        let layout = &self.layout;
        let bounds = self.epilogue.bounds;
        let turns_back = self.right.len() <= 2 * cache_floats() && TURNS_BACK.replace(!TURNS_BACK.get());
        for step in 0..self.panels.len() {
            let panel = if turns_back { self.panels.end - 1 - step } else { self.panels.start + step };
            let vectors = layout.vectors(panel);
            let columns = layout.columns_of(panel..panel + 1);
            let right = self.right[layout.place(panel)].as_ptr();
            let tile = Tile {
                left: self.left,
                rows: &starts,
                taps: self.taps,
                run: self.run_length(),
                right,
                ahead: right.wrapping_add(STREAM_AHEAD),
                ahead_step: vectors * isa.lanes() * size_of::<f32>(),
                columns: columns.len(),
                out: self.out.wrapping_add(columns.start),
                out_stride: self.out_stride,
                bias: self.epilogue.bias.map(|bias| bias[columns.clone()].as_ptr()),
                addend: self.residual.map(|residual| residual.wrapping_add(columns.start)),
                bounds: (bounds != Epilogue::NONE.bounds).then_some(bounds),
            };
            // SAFETY: the tile lies within what the caller vouches for.
            unsafe { TILE_KERNELS[vectors - 1][count - 1](isa, &tile) };
        }
        if let Some(function) = self.epilogue.activation {
            let columns = layout.columns_of(self.panels.clone());
            let out = self.out.wrapping_add(columns.start);
            // SAFETY: as above.
            unsafe { unary(isa, function, out, out, Runs { count, length: columns.len(), stride: self.out_stride }) };
        }
    }

    unsafe fn run_block(&self, isa: Isa, first_row: usize, rows: &[usize]) {
        let layout = &self.layout;
        let run = self.run_length();
        let taps = Split::at_most(self.taps.len(), (DEPTH_BLOCK / run).max(1));
        let within = Split::at_most(run, DEPTH_BLOCK);
        let blocks =
            taps.iter().flat_map(|taps| within.iter().map(move |within| DepthBlock { taps: taps.clone(), within }));
        let mut all = smallvec::SmallVec::<[DepthBlock; 32]>::new();
        blocks.for_each(|block| all.push(block));
        let blocks = &all[..];
        // Whichever of the left rows and the result rows are shorter stay in cache, while the others pass once.
        let by_panels = layout.depth <= 2 * layout.columns_of(self.panels.clone()).len();
        let after = |(panel, block): (usize, usize)| {
            let last_panel = panel + 1 == self.panels.end;
            let last_block = block + 1 == blocks.len();
            match () {
                _ if last_panel && last_block => None,
                _ if by_panels => Some(if last_block { (panel + 1, 0) } else { (panel, block + 1) }),
                _ => Some(if last_panel { (self.panels.start, block + 1) } else { (panel + 1, block) }),
            }
        };
        let offset = |(panel, block): (usize, usize)| {
            let depth = blocks[block].taps.start * run + blocks[block].within.start;
            layout.place(panel).start + depth * layout.vectors(panel) * isa.lanes()
        };
        let first = (self.panels.start, 0);
        for piece in std::iter::successors(Some(first), |&piece| after(piece)) {
            let (panel, block) = piece;
            let DepthBlock { taps, within } = blocks[block].clone();
            let vectors = layout.vectors(panel);
            let columns = layout.columns_of(panel..panel + 1);
            let starts = block == 0;
            let ends = block + 1 == blocks.len();
            let tiles = Split::at_most(rows.len(), tile_rows(isa.registers(), vectors));
            // The tiles share the task of fetching the next piece, so that its wait is spread over this one's work.
            let ahead_step = (vectors * isa.lanes()).div_ceil(tiles.parts).min(Buffer::ALIGNMENT);
            let bounds = self.epilogue.bounds;
            let mut tile = Tile {
                left: self.left.wrapping_add(within.start),
                rows,
                taps: &self.taps[taps.clone()],
                run: within.len(),
                right: self.right[offset(piece)..].as_ptr(),
                ahead: after(piece)
                    .map_or(self.next.wrapping_add(offset(first)), |next| self.right[offset(next)..].as_ptr()),
                ahead_step: ahead_step * size_of::<f32>(),
                columns: columns.len(),
                out: self.out,
                out_stride: self.out_stride,
                bias: self.epilogue.bias.filter(|_| starts).map(|bias| bias[columns.clone()].as_ptr()),
                addend: None,
                bounds: (ends && bounds != Epilogue::NONE.bounds).then_some(bounds),
            };
            let addend = if starts { self.residual } else { Some(self.out.cast_const()) };
            for part in tiles.iter() {
                let corner = (first_row + part.start) * self.out_stride + columns.start;
                (tile.out, tile.addend) =
                    (self.out.wrapping_add(corner), addend.map(|start| start.wrapping_add(corner)));
                tile.rows = &rows[part.clone()];
                // SAFETY: the tile lies within what the caller vouches for.
                unsafe {
                    TILE_KERNELS[vectors - 1][part.len() - 1](isa, &tile);
                    if let Some(function) = self.epilogue.activation.filter(|_| ends) {
                        let runs = Runs { count: part.len(), length: columns.len(), stride: self.out_stride };
                        unary(isa, function, tile.out, tile.out, runs);
                    }
                }
                tile.ahead = tile.ahead.wrapping_add(ahead_step * taps.len() * within.len());
            }
        }
    }
}
