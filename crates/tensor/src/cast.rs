//! Conversions between element types, as TensorFlow's `Cast` makes them.

use std::borrow::Cow;

use half::{bf16, f16};
use num_complex::{Complex, Complex64};

use crate::{DType, Element, Tensor, TensorError, try_with_capacity};

/// Evaluates `$plain` with `$T` as the Rust type of `$dtype`, or `$string` for strings.
macro_rules! for_plain_type {
    ($dtype:expr, $T:ident => $plain:expr, $string:expr) => {
        $crate::cast::for_plain_type!(@arms $dtype, $T, $plain, $string;
            Bool bool, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F16 half::f16,
            BF16 half::bf16, F32 f32, F64 f64, C64 num_complex::Complex32, C128 num_complex::Complex64)
    };
    (@arms $dtype:expr, $T:ident, $plain:expr, $string:expr; $($name:ident $rust:ty),*) => {
        match $dtype {
            $(DType::$name => { type $T = $rust; $plain })*
            DType::String => $string,
        }
    };
}
pub(crate) use for_plain_type;

/// Any element, without loss.
#[derive(Clone, Copy)]
enum Wide {
    Signed(i64),
    Unsigned(u64),
    Real(f64),
    Complex(Complex64),
}

trait Convert: Element + Copy {
    fn widen(self) -> Wide;
    fn narrow(wide: Wide) -> Self;
}

macro_rules! convert_primitives {
    ($($rust:ty: $variant:ident, |$real:ident| $from_real:expr;)*) => {$(
        impl Convert for $rust {
            fn widen(self) -> Wide {
                Wide::$variant(self.into())
            }

            fn narrow(wide: Wide) -> Self {
                match wide {
                    Wide::Signed(value) => value as Self,
                    Wide::Unsigned(value) => value as Self,
                    Wide::Real($real) | Wide::Complex(Complex { re: $real, .. }) => $from_real as Self,
                }
            }
        }
    )*};
}

// Floats saturate, as in LiteRT, XLA and TensorFlow's vectorised loops. Only uint32 wraps, as it does in TensorFlow.
convert_primitives! {
    i8: Signed, |real| real;
    i16: Signed, |real| real;
    i32: Signed, |real| real;
    i64: Signed, |real| real;
    u8: Unsigned, |real| real;
    u16: Unsigned, |real| real;
    u32: Unsigned, |real| real as i64;
    u64: Unsigned, |real| real;
    f32: Real, |real| real;
    f64: Real, |real| real;
}

macro_rules! convert_derived {
    ($($half:ty, $part:ty;)*) => {$(
        impl Convert for $half {
            fn widen(self) -> Wide {
                Wide::Real(self.to_f64())
            }

            fn narrow(wide: Wide) -> Self {
                Self::from_f32(f32::narrow(wide))
            }
        }

        impl Convert for Complex<$part> {
            fn widen(self) -> Wide {
                Wide::Complex(Complex::new(self.re.into(), self.im.into()))
            }

            fn narrow(wide: Wide) -> Self {
                let imaginary = if let Wide::Complex(value) = wide { value.im as $part } else { 0.0 };
                Complex::new(<$part>::narrow(wide), imaginary)
            }
        }
    )*};
}

convert_derived! {
    f16, f32;
    bf16, f64;
}

impl Convert for bool {
    fn widen(self) -> Wide {
        Wide::Unsigned(self.into())
    }

    fn narrow(wide: Wide) -> Self {
        f64::narrow(wide) != 0.0
    }
}

fn converted<From: Convert, To: Convert>(tensor: &Tensor) -> Result<Tensor, TensorError> {
    let mut values = try_with_capacity(tensor.len())?;
    values.extend(tensor.values::<From>()?.iter().map(|value| To::narrow(value.widen())));
    Tensor::new(tensor.shape(), values)
}

impl Tensor {
    /// Converts the elements: floats truncate and saturate, integers wrap, and complex numbers keep their real part.
    pub fn cast(&self, to: DType) -> Result<Tensor, TensorError> {
        if self.dtype == to {
            return Ok(self.clone());
        }
        let refusal = || Err(TensorError::Invalid(format!("cannot cast {} to {to}", self.dtype)));
        for_plain_type!(self.dtype, From => for_plain_type!(to, To => converted::<From, To>(self), refusal()), refusal())
    }

    /// The elements cast to `T`, borrowed where they already are of that type.
    pub fn cast_values<T: Element>(&self) -> Result<Cow<'_, [T]>, TensorError> {
        if self.dtype == T::DTYPE {
            return self.values().map(Cow::Borrowed);
        }
        Ok(self.cast(T::DTYPE)?.values()?.to_vec().into())
    }

    /// The elements of an integer tensor.
    pub fn integers(&self) -> Result<Vec<i64>, TensorError> {
        match self.dtype {
            DType::I32 => Ok(self.values::<i32>()?.iter().map(|&value| value.into()).collect()),
            dtype if dtype.is_integer() => self.cast_values().map(Cow::into_owned),
            dtype => Err(TensorError::Invalid(format!("expected integers, found {dtype}"))),
        }
    }

    /// The value that all elements share, if they are real or bool and there is at least one.
    pub fn splat(&self) -> Option<f64> {
        let size = self.dtype.size().filter(|_| !self.dtype.is_complex())?;
        let bytes = self.bytes()?;
        if self.is_empty() || bytes[size..] != bytes[..bytes.len() - size] {
            return None;
        }
        Tensor::from_bytes(self.dtype, &[], bytes.slice(..size)).ok()?.cast(DType::F64).ok()?.item().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_truncate_and_integers_wrap() {
        assert_eq!(Tensor::vector([-2.7f32, 2.7]).cast(DType::I32).unwrap(), Tensor::vector([-2, 2]));
        assert_eq!(Tensor::vector([-3.7f32, 300.5]).cast(DType::U8).unwrap(), Tensor::vector([0u8, 255]));
        assert_eq!(Tensor::vector([300, -129]).cast(DType::I8).unwrap(), Tensor::vector([44i8, 127]));
        assert_eq!(Tensor::vector([-0.0f32, 0.25]).cast(DType::Bool).unwrap(), Tensor::vector([false, true]));
    }

    #[test]
    fn a_splat_has_one_value() {
        assert_eq!(Tensor::vector([1.5f32; 3]).splat(), Some(1.5));
        assert_eq!(Tensor::vector([1.5f32, 1.5, 2.0]).splat(), None);
    }
}
