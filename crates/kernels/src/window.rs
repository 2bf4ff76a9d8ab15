//! The geometry that convolutions and pools share.

use std::ops::Range;

/// A window along one axis. No size is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub input: usize,
    pub output: usize,
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    /// The padding in front of the input. There is as much behind it as the outputs need.
    pub before: usize,
}

impl Axis {
    /// The axis that an image of fewer axes lacks.
    pub const UNIT: Axis = Axis { input: 1, output: 1, size: 1, stride: 1, dilation: 1, before: 0 };

    /// The positions, padding included, that so many adjacent windows cover.
    pub fn reach(&self, outputs: usize) -> usize {
        (outputs - 1) * self.stride + (self.size - 1) * self.dilation + 1
    }

    pub fn is_padded(&self) -> bool {
        self.before > 0 || self.reach(self.output) > self.input
    }

    /// The input position under a tap of the window at an output position, or `None` in the padding.
    #[inline]
    pub(crate) fn source(&self, output: usize, tap: usize) -> Option<usize> {
        (output * self.stride + tap * self.dilation).checked_sub(self.before).filter(|&at| at < self.input)
    }

    /// The input positions from the first to the last that the windows of some outputs cover.
    pub(crate) fn sources(&self, outputs: Range<usize>) -> Range<usize> {
        let start = outputs.start * self.stride;
        let unpadded = |at: usize| at.saturating_sub(self.before).min(self.input);
        unpadded(start)..unpadded(start + self.reach(outputs.len()))
    }
}

/// A window over a batch of channels-last images. A line is one row of an image's pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub batch: usize,
    pub height: Axis,
    pub width: Axis,
    /// Of the input.
    pub channels: usize,
}

impl Geometry {
    pub fn taps(&self) -> usize {
        self.height.size * self.width.size
    }

    /// Whether each output pixel is made from the input pixel in the same place.
    pub fn is_pointwise(&self) -> bool {
        [self.height, self.width].iter().all(|axis| axis.size == 1 && axis.stride == 1 && !axis.is_padded())
    }

    pub fn output_pixels(&self) -> usize {
        self.batch * self.height.output * self.width.output
    }

    /// The floats in an input line.
    pub(crate) fn line(&self) -> usize {
        self.width.input * self.channels
    }

    pub(crate) fn image<'a>(&self, input: &'a [f32], index: usize) -> &'a [f32] {
        let length = self.height.input * self.line();
        &input[index * length..][..length]
    }

    pub(crate) fn check(&self, input: &[f32], output: &[f32], output_channels: usize) {
        let count = |sizes: [usize; 3]| sizes.into_iter().fold(self.batch, usize::strict_mul);
        assert_eq!(input.len(), count([self.height.input, self.width.input, self.channels]));
        assert_eq!(output.len(), count([self.height.output, self.width.output, output_channels]));
    }
}
