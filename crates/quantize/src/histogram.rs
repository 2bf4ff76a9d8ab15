//! The values that a tensor has taken, in fixed memory.

/// The least and the greatest of some values.
pub type Range = [f32; 2];

const BINS: usize = 2048;
/// Of a larger tensor, one value in `STRIDE` is counted. That is a prime, so that all channels have their turn.
const MAX_COUNTED: usize = 1 << 13;
const STRIDE: usize = 13;

/// They include zero. `None` if a value is NaN or as good as infinite.
fn extremes(values: &[f32]) -> Option<Range> {
    const LANES: usize = 16;
    let [mut lows, mut highs] = [[0f32; LANES]; 2];
    let mut are_finite = [true; LANES];
    let (whole, rest) = values.as_chunks::<LANES>();
    let last = std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(0.0));
    for chunk in whole.iter().chain([&last]) {
        for (lane, &value) in chunk.iter().enumerate() {
            lows[lane] = if value < lows[lane] { value } else { lows[lane] };
            highs[lane] = if value > highs[lane] { value } else { highs[lane] };
            are_finite[lane] &= value.abs() < 1e30;
        }
    }
    (are_finite == [true; LANES]).then(|| [lows.into_iter().fold(0.0, f32::min), highs.into_iter().fold(0.0, f32::max)])
}

/// Counts over `-limit..limit`, where the limit doubles as needed. Zeros are left out, because every grid has them.
#[derive(Clone)]
pub struct Histogram {
    counts: Vec<u64>,
    limit: f32,
    extremes: Range,
    /// For each end of the range.
    pub peaks: [Peaks; 2],
    /// In all tensors together.
    pub elements: usize,
    is_finite: bool,
    /// 1 if every value was above zero, and -1 if every value was below.
    pub sign: Option<f32>,
    /// The greatest magnitude, even of values that were not counted as they are.
    pub reach: f32,
}

/// Each sample's own extreme at one end of the range, as sums over their logarithms. Deep in a network gains multiply,
/// so the extremes are taken to be log-normal.
#[derive(Clone, Copy, Default)]
pub struct Peaks {
    count: f64,
    sum: f64,
    squares: f64,
}

impl Peaks {
    fn add(&mut self, extreme: f32) {
        if extreme != 0.0 {
            let logarithm = f64::from(extreme.abs()).ln();
            self.count += 1.0;
            self.sum += logarithm;
            self.squares += logarithm * logarithm;
        }
    }

    /// Their geometric mean.
    fn typical(self) -> f32 {
        (self.sum / self.count.max(1.0)).exp() as f32
    }

    /// The factor of one standard deviation.
    pub fn spread(self) -> f32 {
        let deviations = (self.squares - self.sum * self.sum / self.count.max(1.0)).max(0.0);
        (deviations / (self.count - 1.0).max(1.0)).sqrt().exp() as f32
    }
}

/// What a tensor's values looked like in calibration.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Distribution {
    /// The least and the greatest value, or zero if that lies beyond.
    pub seen: [f32; 2],
    /// How many values other than zero fell in each of equal parts of `seen`.
    pub counts: Vec<u64>,
    /// The range that the integers cover.
    pub chosen: [f32; 2],
}

impl Default for Histogram {
    fn default() -> Histogram {
        Histogram {
            counts: vec![0; BINS],
            limit: 2f32.powi(-70),
            extremes: [0.0; 2],
            peaks: Default::default(),
            elements: 0,
            is_finite: true,
            sign: None,
            reach: 0.0,
        }
    }
}

impl Histogram {
    pub fn add(&mut self, values: &[f32]) {
        let sign = if self.elements == 0 { values.first().map(|first| first.signum()) } else { self.sign };
        self.sign = sign.filter(|sign| values.iter().all(|value| value * sign > 0.0));
        self.elements += values.len();
        let Some(own) = extremes(values).filter(|_| self.is_finite) else {
            self.is_finite = false;
            return;
        };
        self.extremes = [self.extremes[0].min(own[0]), self.extremes[1].max(own[1])];
        self.reach = self.reach.max(-own[0]).max(own[1]);
        self.peaks.iter_mut().zip(own).for_each(|(peaks, extreme)| peaks.add(extreme));
        while self.limit <= self.extremes[1].max(-self.extremes[0]) {
            let halved: Vec<u64> = self.counts.chunks(2).map(|pair| pair[0] + pair[1]).collect();
            self.counts = [vec![0; BINS / 4], halved, vec![0; BINS / 4]].concat();
            self.limit *= 2.0;
        }
        let per_unit = (BINS / 2) as f32 / self.limit;
        let stride = if values.len() > MAX_COUNTED { STRIDE } else { 1 };
        for &value in values.iter().step_by(stride) {
            self.counts[((value * per_unit + (BINS / 2) as f32) as usize).min(BINS - 1)] +=
                stride as u64 * u64::from(value != 0.0);
        }
    }

    /// The centre and the count of each bin that is not empty.
    fn filled(&self) -> impl Iterator<Item = (f32, u64)> {
        let centre = |bin: usize| ((bin as f32 + 0.5) / (BINS / 2) as f32 - 1.0) * self.limit;
        self.counts.iter().enumerate().filter(|&(_, &count)| count > 0).map(move |(bin, &count)| (centre(bin), count))
    }

    /// From the least value to the greatest, within `useful`. `None` if a value was NaN or as good as infinite.
    pub fn whole(&self, useful: Range) -> Option<Range> {
        self.is_finite.then(|| [self.extremes[0].max(useful[0]), self.extremes[1].min(useful[1])])
    }

    /// Widens a range as far as the extremes of further samples are likely to lie beyond those seen.
    pub fn with_room(&self, range: Range, useful: Range) -> Range {
        const DEVIATIONS: f32 = 2.8;
        /// Clipping a rare extreme by this factor does little harm.
        const HARMLESS: f32 = 1.3;
        /// Each doubling costs a bit of precision.
        const MAX_ROOM: f32 = 2.0;
        let [low, high] = [0, 1].map(|end| {
            let seen = self.extremes[end].abs();
            let likely = self.peaks[end].typical() * self.peaks[end].spread().powf(DEVIATIONS) / HARMLESS;
            range[end] * if likely > seen { (likely / seen).min(MAX_ROOM) } else { 1.0 }
        });
        [low.max(useful[0]), high.min(useful[1])]
    }

    /// The range for which 8 bits have the least squared error: clipping a few values makes finer steps for the rest.
    pub fn least_error(&self, useful: Range) -> Option<Range> {
        let whole = self.whole(useful)?;
        let bins: Vec<(f32, u64)> =
            self.filled().map(|(centre, count)| (centre.clamp(whole[0], whole[1]), count)).collect();
        let error = |[low, high]: Range| -> f64 {
            let rounding = (f64::from(high - low) / 255.0).powi(2) / 12.0;
            let clipping = |value: f32| f64::from(value - value.clamp(low, high)).powi(2);
            bins.iter().map(|&(value, count)| count as f64 * (rounding + clipping(value))).sum()
        };
        let mut best = whole;
        let mut least = error(whole);
        for end in [1, 0, 1] {
            for step in 1..48 {
                let mut range = best;
                range[end] = whole[end] * 0.95f32.powi(step);
                let own = error(range);
                if own < least {
                    best = range;
                    least = own;
                }
            }
        }
        Some(best)
    }

    pub fn distribution(&self, chosen: Range) -> Distribution {
        const PARTS: usize = 40;
        let [low, high] = self.extremes;
        let mut counts = vec![0; PARTS];
        for (centre, count) in self.filled() {
            counts[(((centre - low) / (high - low) * PARTS as f32) as usize).min(PARTS - 1)] += count;
        }
        Distribution { seen: self.extremes, counts, chosen }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANY: Range = [f32::NEG_INFINITY, f32::INFINITY];

    #[test]
    fn a_rare_outlier_is_clipped_and_a_common_extreme_is_not() {
        let mut histogram = Histogram::default();
        let mut rng = fastrand::Rng::with_seed(1);
        histogram.add(&Vec::from_iter((0..1_950_000).map(|_| rng.f32() * 2.0 - 1.0)));
        histogram.add(&[8.0]);
        assert_eq!(histogram.whole([-0.5, 100.0]), Some([-0.5, 8.0]));
        let [low, high] = histogram.least_error(ANY).unwrap();
        assert!(low < -0.99 && (1.0..3.0).contains(&high), "{low} {high}");
        assert_eq!(histogram.distribution(ANY).counts.iter().sum::<u64>(), 1_950_001);
    }

    #[test]
    fn room_is_left_only_at_an_end_that_varies() {
        let mut histogram = Histogram::default();
        [1.0, 2.0, 4.0].iter().for_each(|&high| histogram.add(&[-1.0, high]));
        assert_eq!(histogram.peaks.map(|end| (end.typical(), end.spread())), [(1.0, 1.0), (2.0, 2.0)]);
        assert_eq!(histogram.with_room([-1.0, 4.0], ANY), [-1.0, 8.0]);
        assert_eq!(histogram.with_room([-1.0, 4.0], [-9.0, 5.0]), [-1.0, 5.0]);
    }

    #[test]
    fn nan_gives_no_range() {
        let mut histogram = Histogram::default();
        histogram.add(&[1.0, f32::NAN]);
        assert_eq!(histogram.whole(ANY), None);
    }
}
