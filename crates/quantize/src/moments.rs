//! The means and covariances of what a layer's weights multiply, and what they say about rounding those weights.

use tfmill_ir::ops::{Core, Window};
use tfmill_ir::{Function, OpId, Result};
use tfmill_tensor::Tensor;

use crate::layer::Layer;
use crate::steps::Steps;

/// Covariance is kept within blocks of this many inputs, so that time and memory grow only linearly with a layer's.
const BLOCK: usize = 128;
/// The positions taken from each tensor: the most from the first, and fewer as they add up to `MAX_ROWS`.
const ROWS_PER_TENSOR: usize = 256;
const MIN_ROWS_PER_TENSOR: usize = 32;
const MAX_ROWS: usize = 16_384;
const LANES: usize = 8;

/// A layer's input as rows, each with all that one position of the output is computed from, group after group.
pub struct Moments {
    /// For a convolution, with the height and width of its filter.
    window: Option<(Window, [usize; 2])>,
    groups: usize,
    /// The inputs of one group.
    depth: usize,
    tensors: usize,
    rows: usize,
    /// Taken off each row, so that the sums below do not cancel.
    origin: Vec<f32>,
    sums: Vec<f32>,
    /// For each input, its products with those of its block, up to itself.
    products: Vec<Vec<f32>>,
}

impl Moments {
    pub fn new(function: &Function, op: OpId) -> Option<Moments> {
        let layer = Layer::of(function, op)?;
        let filter = function.shape(layer.weights).sizes()?;
        let channels = function.shape(layer.input).dim(-1).size()?;
        let (window, groups) = match function.core(op)? {
            Core::Conv { window, .. } => (Some((window.clone(), [filter[0], filter[1]])), channels / filter[2]),
            Core::MatMul { .. } => (None, 1),
            _ => return None,
        };
        let depth = layer.weights_per_output(function);
        let products = (0..groups * depth).map(|at| vec![0.0; at % depth % BLOCK + 1]).collect();
        Some(Moments {
            window,
            groups,
            depth,
            tensors: 0,
            rows: 0,
            origin: Vec::new(),
            sums: vec![0.0; groups * depth],
            products,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// Takes in some positions of an input, spread evenly, and other ones each time.
    pub fn add(&mut self, input: &Tensor) -> Result<()> {
        let values = input.values::<f32>()?;
        let shape = input.shape();
        let axes = match (&self.window, shape) {
            _ if self.rows >= MAX_ROWS || input.is_empty() => return Ok(()),
            (Some((window, size)), &[_, height, width, _]) => Some(window.resolve_all(&[height, width], size)?),
            (Some(_), _) => return Ok(()),
            (None, _) => None,
        };
        let count = axes.as_ref().map_or(values.len() / self.depth, |axes| shape[0] * axes[0].output * axes[1].output);
        let taken = count.min((ROWS_PER_TENSOR * 8 / (8 + self.tensors)).max(MIN_ROWS_PER_TENSOR));
        // Each input's values lie side by side.
        let length = taken.next_multiple_of(LANES);
        let mut columns = vec![0.0; self.sums.len() * length];
        for at in 0..taken {
            // The golden ratio jitters each position within its share, so that no column of an image is favoured.
            let jitter = ((self.rows + at) as f64 * 0.618_033_988_75).fract();
            let position = ((at as f64 + jitter) * count as f64 / taken as f64) as usize % count;
            match axes.as_deref() {
                Some([down, across]) => {
                    let image = position / across.output / down.output;
                    let y = position / across.output % down.output;
                    let x = position % across.output;
                    let channels = shape[3];
                    let per_group = shape[3] / self.groups;
                    for tap in 0..down.size * across.size {
                        let source = down.source(y, tap / across.size).zip(across.source(x, tap % across.size));
                        let Some((y, x)) = source else { continue };
                        let pixel = &values[((image * down.input + y) * across.input + x) * channels..][..channels];
                        for (group, own) in pixel.chunks(per_group).enumerate() {
                            let first = group * self.depth + tap * per_group;
                            own.iter().zip(first..).for_each(|(&value, input)| columns[input * length + at] = value);
                        }
                    }
                }
                _ => {
                    let row = &values[position * self.depth..][..self.depth];
                    row.iter().zip(0..).for_each(|(&value, input)| columns[input * length + at] = value);
                }
            }
        }
        if columns.iter().fold(true, |are_finite, value| are_finite & value.is_finite()) {
            self.add_columns(&mut columns, taken, length);
        }
        Ok(())
    }

    /// Each column has `rows` values, and then zeros up to `length`.
    fn add_columns(&mut self, columns: &mut [f32], rows: usize, length: usize) {
        if self.rows == 0 {
            self.origin = columns.iter().step_by(length).copied().collect();
        }
        self.tensors += 1;
        self.rows += rows;
        for ((column, origin), sum) in columns.chunks_mut(length).zip(&self.origin).zip(&mut self.sums) {
            column[..rows].iter_mut().for_each(|value| *value -= origin);
            *sum += column.iter().sum::<f32>();
        }
        let column = |at: usize| columns[at * length..][..length].as_chunks::<LANES>().0;
        for (at, products) in self.products.iter_mut().enumerate() {
            let first = at + 1 - products.len();
            for (products, other) in products.chunks_mut(4).zip((first..).step_by(4)) {
                let dots = dots(column(at), std::array::from_fn(|next| column(at.min(other + next))));
                products.iter_mut().zip(dots).for_each(|(product, dot)| *product += dot);
            }
        }
    }

    fn mean(&self, at: usize) -> f32 {
        self.origin[at] + self.sums[at] / self.rows as f32
    }

    /// Adds to each output's bias what its rounded weights lack, on the mean input.
    pub fn correct_bias(&self, weights: &[f32], steps: &Steps, levels: &[i8], bias: &mut [f32]) {
        let outputs = bias.len();
        let per_group = bias.len() / self.groups;
        for (group, input) in (0..self.groups).flat_map(|group| (0..self.depth).map(move |input| (group, input))) {
            let mean = self.mean(group * self.depth + input);
            let columns = group * per_group..(group + 1) * per_group;
            let scales = steps.of_input(input);
            for column in columns {
                let at = input * outputs + column;
                bias[column] += mean * (weights[at] - f32::from(levels[at]) * scales[column]);
            }
        }
    }

    /// Rounds so that the error of the outputs is least, rather than that of the weights, as GPTQ does.
    ///
    /// With the covariance as `L Lᵀ`, that error is `|Lᵀ e|²`. Its entry `k` has the errors `e` from `k` on, so going
    /// backwards each weight can be rounded to cancel what the later ones have added there. Unless a bias is corrected
    /// afterwards, the error on the mean input counts too.
    pub fn compensate(&self, weights: &[f32], steps: &Steps, takes_bias: bool, levels: &mut [i8]) {
        let outputs = steps.outputs;
        let per_group = outputs / self.groups;
        for (group, first) in
            (0..self.groups).flat_map(|group| (0..self.depth).step_by(BLOCK).map(move |first| (group, first)))
        {
            let size = BLOCK.min(self.depth - first);
            let Some(factor) = self.cholesky(group * self.depth + first, size, takes_bias) else { continue };
            let mut errors = vec![0.0; size * per_group];
            for input in (0..size).rev() {
                let scales = &steps.of_input(first + input)[group * per_group..][..per_group];
                let start = (first + input) * outputs + group * per_group;
                let (own, later) = errors[input * per_group..].split_at_mut(per_group);
                for (errors, row) in later.chunks(per_group).zip(&factor[input + 1..]) {
                    let share = (row[input] / factor[input][input]) as f32;
                    own.iter_mut().zip(errors).for_each(|(owed, error)| *owed += share * error);
                }
                for (column, (slot, scale)) in own.iter_mut().zip(scales).enumerate() {
                    let rounded = Steps::nearest((weights[start + column] + *slot) / scale, steps.limits);
                    (levels[start + column], *slot) = (rounded as i8, weights[start + column] - rounded * scale);
                }
            }
        }
    }

    /// The lower Cholesky factor of a block's covariance, which is trusted the less the fewer rows it has seen. It is taken
    /// about zero if it is not `centred`.
    fn cholesky(&self, first: usize, size: usize, centred: bool) -> Option<Vec<Vec<f64>>> {
        let rows = self.rows as f64;
        let covariance = |row: usize, column: usize| {
            let [ours, theirs] = [row, column].map(|at| f64::from(self.sums[first + at]) / rows);
            f64::from(self.products[first + row][column]) / rows - ours * theirs
        };
        let typical = (0..size).map(|at| covariance(at, at)).sum::<f64>() / size as f64;
        let mean = |at: usize| if centred { 0.0 } else { f64::from(self.mean(first + at)) };
        let moment = |row: usize, column: usize| covariance(row, column) + mean(row) * mean(column);
        let mut factor: Vec<Vec<f64>> = Vec::new();
        for row in 0..size {
            let mut entries: Vec<f64> = Vec::new();
            for earlier in &factor {
                let shared: f64 = entries.iter().zip(earlier).map(|(ours, theirs)| ours * theirs).sum();
                entries.push((moment(row, entries.len()) - shared) / earlier[entries.len()]);
            }
            let damped = moment(row, row) + typical * (0.01 + 0.2 * size as f64 / rows);
            let rest = damped - entries.iter().map(|entry| entry * entry).sum::<f64>();
            entries.push(Some(rest).filter(|&rest| rest > 0.0)?.sqrt());
            factor.push(entries);
        }
        Some(factor)
    }
}

/// Four dot products at once, whose sums stay in registers.
fn dots(own: &[[f32; LANES]], others: [&[[f32; LANES]]; 4]) -> [f32; 4] {
    let others = others.map(|other| &other[..own.len()]);
    let mut sums = [[0.0; LANES]; 4];
    for (at, own) in own.iter().enumerate() {
        for (sums, other) in sums.iter_mut().zip(others) {
            (0..LANES).for_each(|lane| sums[lane] += own[lane] * other[at][lane]);
        }
    }
    sums.map(|lanes| lanes.iter().sum())
}
