//! AVX2 and AVX-512 vectors. Their `max` and `min` give the second operand if either is NaN.

use std::arch::x86_64::*;

use super::Simd;

const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;
const DOWN: i32 = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;

#[derive(Clone, Copy)]
pub(crate) struct Avx2(__m256);

operators!(Avx2: _mm256_add_ps, _mm256_sub_ps, _mm256_mul_ps, _mm256_div_ps);

impl Avx2 {
    intrinsics! {
        fn of_bits(bits: __m256i) -> Self = Self(_mm256_castsi256_ps(bits));
        fn bits(self) -> __m256i = _mm256_castps_si256(self.0);
        fn first_lanes(count: usize) -> __m256i =
            _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    }
}

impl Simd for Avx2 {
    const NAME: &str = "avx2";
    const LANES: usize = 8;
    const REGISTERS: usize = 16;
    const SPLITS_BYTES: bool = true;
    type Mask = __m256;

    intrinsics! {
        fn splat(value: f32) -> Self = Self(_mm256_set1_ps(value));
        #[unsafe] fn load(from: *const f32) -> Self = Self(_mm256_loadu_ps(from));
        #[unsafe] fn store(self, to: *mut f32) = _mm256_storeu_ps(to, self.0);
        #[unsafe] fn load_halves(from: *const u16) -> Self = Self(_mm256_cvtph_ps(_mm_loadu_si128(from.cast())));
        #[unsafe] fn store_halves(self, to: *mut u16) =
            _mm_storeu_si128(to.cast(), _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(self.0));
        #[unsafe] fn load_part(from: *const f32, count: usize) -> Self =
            Self(_mm256_maskload_ps(from, Self::first_lanes(count)));
        #[unsafe] fn store_part(self, to: *mut f32, count: usize) =
            _mm256_maskstore_ps(to, Self::first_lanes(count), self.0);
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self(_mm256_fmadd_ps(self.0, factor.0, addend.0));
        fn at_least(self, bound: Self) -> Self = Self(_mm256_max_ps(bound.0, self.0));
        fn at_most(self, bound: Self) -> Self = Self(_mm256_min_ps(bound.0, self.0));
        fn abs(self) -> Self = Self(_mm256_andnot_ps(_mm256_set1_ps(-0.0), self.0));
        fn sqrt(self) -> Self = Self(_mm256_sqrt_ps(self.0));
        fn round(self) -> Self = Self(_mm256_round_ps::<NEAREST>(self.0));
        fn floor(self) -> Self = Self(_mm256_round_ps::<DOWN>(self.0));
        fn scale(self, exponent: Self) -> Self = {
            let biased = _mm256_cvtps_epi32((exponent + Self::splat(127.0)).0);
            self * Self(_mm256_castsi256_ps(_mm256_slli_epi32::<23>(biased)))
        };
        fn interleave(self, other: Self) -> (Self, Self) = {
            let low = _mm256_unpacklo_ps(self.0, other.0);
            let high = _mm256_unpackhi_ps(self.0, other.0);
            (Self(_mm256_permute2f128_ps::<0x20>(low, high)), Self(_mm256_permute2f128_ps::<0x31>(low, high)))
        };
        fn shuffled(self, lanes: Self) -> Self = Self(_mm256_permutevar8x32_ps(self.0, lanes.bits()));
        fn exponent(self) -> Self = Self(_mm256_cvtepi32_ps(_mm256_srli_epi32::<23>(self.bits()))) - Self::splat(127.0);
        #[unsafe] fn store_bytes(self, to: *mut u8) = {
            let whole = _mm256_cvtps_epi32(self.0);
            let halves = _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256::<1>(whole));
            _mm_storel_epi64(to.cast(), _mm_packus_epi16(halves, halves));
        };
        fn add_dots(self, left: Self, right: Self) -> Self = {
            let [left_even, left_odd] = left.byte_pairs();
            let [right_even, right_odd] = right.signed_byte_pairs();
            self.add_pair_dots(left_even, right_even).add_pair_dots(left_odd, right_odd)
        };
        fn byte_pairs(self) -> [Self; 2] = [
            Self::of_bits(_mm256_and_si256(self.bits(), _mm256_set1_epi16(0xff))),
            Self::of_bits(_mm256_srli_epi16::<8>(self.bits())),
        ];
        fn signed_byte_pairs(self) -> [Self; 2] = [
            Self::of_bits(_mm256_srai_epi16::<8>(_mm256_slli_epi16::<8>(self.bits()))),
            Self::of_bits(_mm256_srai_epi16::<8>(self.bits())),
        ];
        fn add_pair_dots(self, left: Self, right: Self) -> Self =
            Self::of_bits(_mm256_add_epi32(self.bits(), _mm256_madd_epi16(left.bits(), right.bits())));
        fn add_nibble_dots(self, nibbles: Self, even: Self, odd: Self) -> Self = {
            let raised = _mm256_xor_si256(nibbles.bits(), _mm256_set1_epi8(0x88u8.cast_signed()));
            let low = _mm256_and_si256(raised, _mm256_set1_epi8(15));
            let high = _mm256_and_si256(_mm256_srli_epi16::<4>(raised), _mm256_set1_epi8(15));
            let pairs = _mm256_add_epi16(_mm256_maddubs_epi16(low, even.bits()), _mm256_maddubs_epi16(high, odd.bits()));
            self.add_pair_dots(Self::of_bits(pairs), Self::of_bits(_mm256_set1_epi16(1)))
        };
        fn low_bytes(self) -> Self = Self(_mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm256_castsi256_si128(self.bits()))));
        fn low_signed_bytes(self) -> Self =
            Self(_mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm256_castsi256_si128(self.bits()))));
        fn low_bfloats(self) -> Self =
            Self::of_bits(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(_mm256_castsi256_si128(self.bits()))));
        fn packed_bytes(vectors: [Self; 4]) -> Self = {
            let low = _mm256_packs_epi32(_mm256_cvtps_epi32(vectors[0].0), _mm256_cvtps_epi32(vectors[1].0));
            let high = _mm256_packs_epi32(_mm256_cvtps_epi32(vectors[2].0), _mm256_cvtps_epi32(vectors[3].0));
            Self::of_bits(_mm256_packus_epi16(low, high)).shuffled(Self::of_bits(_mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)))
        };
        fn interleaved_bytes(vectors: [Self; 4]) -> [Self; 4] = {
            let order = Self::of_bits(_mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
            let [a, b, c, d] = vectors;
            let [a, b, c, d] = [a.shuffled(order), b.shuffled(order), c.shuffled(order), d.shuffled(order)];
            let low = [_mm256_unpacklo_epi8(a.bits(), b.bits()), _mm256_unpacklo_epi8(c.bits(), d.bits())];
            let high = [_mm256_unpackhi_epi8(a.bits(), b.bits()), _mm256_unpackhi_epi8(c.bits(), d.bits())];
            [
                Self::of_bits(_mm256_unpacklo_epi16(low[0], low[1])),
                Self::of_bits(_mm256_unpackhi_epi16(low[0], low[1])),
                Self::of_bits(_mm256_unpacklo_epi16(high[0], high[1])),
                Self::of_bits(_mm256_unpackhi_epi16(high[0], high[1])),
            ]
        };
        fn looked_up(self, table: &[u8; 256]) -> Self = {
            let mut found = _mm256_setzero_si256();
            for (row, entries) in table.as_chunks::<16>().0.iter().enumerate() {
                // The top bit, for which a shuffle gives zero, is set in the bytes of all other rows.
                let within = _mm256_xor_si256(self.bits(), _mm256_set1_epi8((16 * row) as i8));
                let entries = _mm256_broadcastsi128_si256(_mm_loadu_si128(entries.as_ptr().cast()));
                let picked = _mm256_shuffle_epi8(entries, _mm256_adds_epu8(within, _mm256_set1_epi8(0x70)));
                found = _mm256_or_si256(found, picked);
            }
            Self::of_bits(found)
        };
        #[unsafe] fn add_dots_natively(self, left: Self, right: Self) -> Self =
            Self::of_bits(_mm256_dpbusd_avx_epi32(self.bits(), left.bits(), right.bits()));
        fn add_double_products(self, factor: f64, weights: Self) -> Self = Self(_mm256_castpd_ps(
            _mm256_fmadd_pd(_mm256_set1_pd(factor), _mm256_castps_pd(weights.0), _mm256_castps_pd(self.0))
        ));
        fn integers_to_floats(self) -> Self = Self(_mm256_cvtepi32_ps(self.bits()));
        fn less(self, other: Self) -> __m256 = _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, other.0);
        fn equal(self, other: Self) -> __m256 = _mm256_cmp_ps::<_CMP_EQ_OQ>(self.0, other.0);
        fn is_nan(self) -> __m256 = _mm256_cmp_ps::<_CMP_UNORD_Q>(self.0, self.0);
        fn select(mask: __m256, if_true: Self, if_false: Self) -> Self =
            Self(_mm256_blendv_ps(if_false.0, if_true.0, mask));
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Avx512(__m512);

operators!(Avx512: _mm512_add_ps, _mm512_sub_ps, _mm512_mul_ps, _mm512_div_ps);

impl Avx512 {
    intrinsics! {
        fn across_quarters() -> __m512i = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
        fn of_bits(bits: __m512i) -> Self = Self(_mm512_castsi512_ps(bits));
        fn bits(self) -> __m512i = _mm512_castps_si512(self.0);
    }
}

impl Simd for Avx512 {
    const NAME: &str = "avx512";
    const LANES: usize = 16;
    const REGISTERS: usize = 32;
    const SPLITS_BYTES: bool = true;
    type Mask = __mmask16;

    intrinsics! {
        fn splat(value: f32) -> Self = Self(_mm512_set1_ps(value));
        #[unsafe] fn load(from: *const f32) -> Self = Self(_mm512_loadu_ps(from));
        #[unsafe] fn store(self, to: *mut f32) = _mm512_storeu_ps(to, self.0);
        #[unsafe] fn load_halves(from: *const u16) -> Self = Self(_mm512_cvtph_ps(_mm256_loadu_si256(from.cast())));
        #[unsafe] fn store_halves(self, to: *mut u16) =
            _mm256_storeu_si256(to.cast(), _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(self.0));
        #[unsafe] fn load_part(from: *const f32, count: usize) -> Self =
            Self(_mm512_maskz_loadu_ps(((1u32 << count) - 1) as u16, from));
        #[unsafe] fn store_part(self, to: *mut f32, count: usize) =
            _mm512_mask_storeu_ps(to, ((1u32 << count) - 1) as u16, self.0);
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self(_mm512_fmadd_ps(self.0, factor.0, addend.0));
        fn at_least(self, bound: Self) -> Self = Self(_mm512_max_ps(bound.0, self.0));
        fn at_most(self, bound: Self) -> Self = Self(_mm512_min_ps(bound.0, self.0));
        fn abs(self) -> Self = Self(_mm512_abs_ps(self.0));
        fn sqrt(self) -> Self = Self(_mm512_sqrt_ps(self.0));
        fn round(self) -> Self = Self(_mm512_roundscale_ps::<NEAREST>(self.0));
        fn floor(self) -> Self = Self(_mm512_roundscale_ps::<DOWN>(self.0));
        fn scale(self, exponent: Self) -> Self = Self(_mm512_scalef_ps(self.0, exponent.0));
        fn scale_widely(self, exponent: Self) -> Self = self.scale(exponent);
        fn fraction(self) -> Self = Self(_mm512_reduce_ps::<DOWN>(self.0));
        fn interleave(self, other: Self) -> (Self, Self) = {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            (Self(_mm512_permutex2var_ps(self.0, low, other.0)), Self(_mm512_permutex2var_ps(self.0, high, other.0)))
        };
        fn shuffled(self, lanes: Self) -> Self = Self(_mm512_permutexvar_ps(lanes.bits(), self.0));
        fn exponent(self) -> Self = Self(_mm512_getexp_ps(self.0));
        #[unsafe] fn store_bytes(self, to: *mut u8) =
            _mm_storeu_si128(to.cast(), _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(self.0)));
        fn add_dots(self, left: Self, right: Self) -> Self = {
            let [left_even, left_odd] = left.byte_pairs();
            let [right_even, right_odd] = right.signed_byte_pairs();
            self.add_pair_dots(left_even, right_even).add_pair_dots(left_odd, right_odd)
        };
        fn byte_pairs(self) -> [Self; 2] = [
            Self::of_bits(_mm512_and_si512(self.bits(), _mm512_set1_epi16(0xff))),
            Self::of_bits(_mm512_srli_epi16::<8>(self.bits())),
        ];
        fn signed_byte_pairs(self) -> [Self; 2] = [
            Self::of_bits(_mm512_srai_epi16::<8>(_mm512_slli_epi16::<8>(self.bits()))),
            Self::of_bits(_mm512_srai_epi16::<8>(self.bits())),
        ];
        fn add_pair_dots(self, left: Self, right: Self) -> Self =
            Self::of_bits(_mm512_add_epi32(self.bits(), _mm512_madd_epi16(left.bits(), right.bits())));
        fn add_nibble_dots(self, nibbles: Self, even: Self, odd: Self) -> Self = {
            let raised = _mm512_xor_si512(nibbles.bits(), _mm512_set1_epi8(0x88u8.cast_signed()));
            let low = _mm512_and_si512(raised, _mm512_set1_epi8(15));
            let high = _mm512_and_si512(_mm512_srli_epi16::<4>(raised), _mm512_set1_epi8(15));
            let pairs = _mm512_add_epi16(_mm512_maddubs_epi16(low, even.bits()), _mm512_maddubs_epi16(high, odd.bits()));
            self.add_pair_dots(Self::of_bits(pairs), Self::of_bits(_mm512_set1_epi16(1)))
        };
        fn low_bytes(self) -> Self = Self(_mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm512_castsi512_si128(self.bits()))));
        fn low_signed_bytes(self) -> Self =
            Self(_mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm512_castsi512_si128(self.bits()))));
        fn low_bfloats(self) -> Self =
            Self::of_bits(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(_mm512_castsi512_si256(self.bits()))));
        fn packed_bytes(vectors: [Self; 4]) -> Self = {
            let low = _mm512_packs_epi32(_mm512_cvtps_epi32(vectors[0].0), _mm512_cvtps_epi32(vectors[1].0));
            let high = _mm512_packs_epi32(_mm512_cvtps_epi32(vectors[2].0), _mm512_cvtps_epi32(vectors[3].0));
            Self::of_bits(_mm512_packus_epi16(low, high)).shuffled(Self::of_bits(Self::across_quarters()))
        };
        fn interleaved_bytes(vectors: [Self; 4]) -> [Self; 4] = {
            let order = Self::of_bits(Self::across_quarters());
            let [a, b, c, d] = vectors;
            let [a, b, c, d] = [a.shuffled(order), b.shuffled(order), c.shuffled(order), d.shuffled(order)];
            let low = [_mm512_unpacklo_epi8(a.bits(), b.bits()), _mm512_unpacklo_epi8(c.bits(), d.bits())];
            let high = [_mm512_unpackhi_epi8(a.bits(), b.bits()), _mm512_unpackhi_epi8(c.bits(), d.bits())];
            [
                Self::of_bits(_mm512_unpacklo_epi16(low[0], low[1])),
                Self::of_bits(_mm512_unpackhi_epi16(low[0], low[1])),
                Self::of_bits(_mm512_unpacklo_epi16(high[0], high[1])),
                Self::of_bits(_mm512_unpackhi_epi16(high[0], high[1])),
            ]
        };
        fn looked_up(self, table: &[u8; 256]) -> Self = {
            // Permuting bytes needs VBMI. So each byte finds a pair of entries, of which its lowest bit picks one.
            let quarter = |at: usize| _mm512_loadu_si512(table[64 * at..].as_ptr().cast());
            let has_bit = |bit: u32| _mm512_test_epi16_mask(self.bits(), _mm512_set1_epi16(1 << bit));
            let pairs = |indices: __m512i, is_upper: __mmask32| _mm512_mask_blend_epi16(
                is_upper,
                _mm512_permutex2var_epi16(quarter(0), indices, quarter(1)),
                _mm512_permutex2var_epi16(quarter(2), indices, quarter(3)),
            );
            let even = pairs(_mm512_srli_epi16::<1>(self.bits()), has_bit(7));
            let odd = pairs(_mm512_srli_epi16::<9>(self.bits()), has_bit(15));
            let even = _mm512_mask_srli_epi16::<8>(even, has_bit(0), even);
            let odd = _mm512_mask_slli_epi16::<8>(odd, !has_bit(8), odd);
            Self::of_bits(_mm512_mask_blend_epi8(0xaaaa_aaaa_aaaa_aaaa, even, odd))
        };
        #[unsafe] fn add_dots_natively(self, left: Self, right: Self) -> Self =
            Self(_mm512_castsi512_ps(_mm512_dpbusd_epi32(self.bits(), left.bits(), right.bits())));
        fn add_double_products(self, factor: f64, weights: Self) -> Self = Self(_mm512_castpd_ps(
            _mm512_fmadd_pd(_mm512_set1_pd(factor), _mm512_castps_pd(weights.0), _mm512_castps_pd(self.0))
        ));
        fn integers_to_floats(self) -> Self = Self(_mm512_cvtepi32_ps(self.bits()));
        fn less(self, other: Self) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, other.0);
        fn equal(self, other: Self) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(self.0, other.0);
        fn is_nan(self) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(self.0, self.0);
        fn select(mask: __mmask16, if_true: Self, if_false: Self) -> Self =
            Self(_mm512_mask_blend_ps(mask, if_false.0, if_true.0));
    }
}
