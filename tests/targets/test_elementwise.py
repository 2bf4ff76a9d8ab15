"""Element-wise ops, in each element type."""

import numpy as np
import pytest
from core_text import Input, N, Text, check, given, of, real, weights, whole, write
from judge import assert_same, run_in_litert, run_in_tfmill, tfmill

SIGNED = [np.int8, np.int16, np.int32, np.int64]
INTEGERS = [*SIGNED, np.uint8, np.uint16, np.uint32]
FLOATS = [np.float16, np.float32, np.float64]
TOLERANCES = {np.float16: 2e-3}
DOMAINS = {
    "sqrt rsqrt log lgamma digamma": (0.01, 40),
    "log1p": (-0.9, 9),
    "asin acos atanh tan": (-0.99, 0.99),
    "acosh": (1, 9),
}
FUNCTIONS = """abs neg sign square exp expm1 sin cos atan sinh cosh tanh asinh erf erfc floor ceil round relu relu6 elu
sigmoid softplus gelu gelu_tanh hard_swish real imag"""
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]


def each(f, names, *operands):
    return [getattr(f, name)(*operands) for name in names]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("names", "domain"), [(FUNCTIONS, (-7, 7)), *DOMAINS.items()], ids=lambda each: str(each)[:9])
def test_functions_of_floats(tmp_path, names, domain, dtype):
    x = real(N, 40, low=domain[0], high=domain[1], dtype=dtype)
    check(tmp_path, lambda f, x: each(f, names.split(), x), x, tolerance=TOLERANCES.get(dtype, 1e-5))


def test_functions_keep_their_precision_near_zero(tmp_path):
    names = ["expm1", "log1p", "erf", "sinh", "asinh", "atanh", "asin", "tan"]
    check(tmp_path, lambda f, x: [f.mul(y, 1e6) for y in each(f, names, x)], real(N, 40, low=-1e-6, high=1e-6))


def test_gamma_functions_of_negative_numbers(tmp_path):
    check(
        tmp_path,
        lambda f, x: each(f, ["lgamma", "digamma"], x),
        given([-0.3, -4.6, 0.2], [-7.5, -1.25, 0.4], np.float32),
    )


def test_values_that_are_not_finite(tmp_path):
    x = given([np.nan, np.inf, -np.inf, 0, 1], [np.inf, -np.inf, np.nan, -2, 200], np.float32)
    check(tmp_path, lambda f, x: [*each(f, ["is_nan", "is_inf", "is_finite"], x), f.floor_div(x, 0.0)], x)
    x = given([np.inf, -np.inf, 0, 1], [-200, 200, 1e30, -1e30], np.float32)
    check(tmp_path, lambda f, x: each(f, ["erf", "erfc", "softplus", "expm1", "asinh", "cosh"], x), x)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_functions_of_integers(tmp_path, dtype):
    names = ["abs", "neg", "sign", "square", "not", "relu", "relu6", "floor", "round"]
    check(tmp_path, lambda f, x: each(f, names, x), of(dtype, N, 20))


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_arithmetic(tmp_path, dtype):
    names = ["add", "sub", "mul", "max", "min", "squared_difference", "prelu", *COMPARISONS]
    check(
        tmp_path,
        lambda f, x, y: each(f, names, x, y),
        of(dtype, N, 1, 9),
        of(dtype, 4, 1),
        tolerance=TOLERANCES.get(dtype, 1e-5),
    )


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_division(tmp_path, dtype):
    signs = [1] if np.dtype(dtype).kind == "u" else [1, -1]
    divisors = [[size * sign] for size in (1, 2, 3, 7) for sign in signs]
    x = whole(N, 1, 30, low=0 if signs == [1] else -99, high=99, dtype=dtype)
    names = ["div", "floor_div", "rem", "floor_mod"]
    check(tmp_path, lambda f, x, y: each(f, names, x, y), x, given(divisors, divisors[::-1], dtype), tolerance=1e-3)


def test_division_of_large_integers_is_exact(tmp_path):
    x, y = whole(N, 1, 50, low=-(2**63) + 2**60, high=2**63, dtype=np.int64), [[1], [-3], [1000003], [2**59 + 1]]
    check(tmp_path, lambda f, x, y: each(f, ["div", "floor_div", "rem"], x, y), x, given(y, y[::-1], np.int64))


@pytest.mark.parametrize("dtype", [*SIGNED, np.float32])
def test_powers(tmp_path, dtype):
    check(
        tmp_path,
        lambda f, x, y: f.pow(x, y),
        whole(N, 9, low=-4, high=5, dtype=dtype),
        whole(9, low=0, high=14, dtype=dtype),
    )


@pytest.mark.parametrize("dtype", INTEGERS)
def test_bits(tmp_path, dtype):
    limits = np.iinfo(dtype)
    x, y = (whole(*sizes, low=limits.min, high=limits.max, dtype=dtype) for sizes in ((N, 20), (20,)))

    def body(f, x, y, distance):
        return each(f, ["and", "or", "xor"], x, y) + each(f, ["shift_left", "shift_right"], x, distance)

    check(tmp_path, body, x, y, whole(20, low=0, high=limits.bits + 9, dtype=dtype))


def test_logic_and_angles(tmp_path):
    check(
        tmp_path,
        lambda f, x, y: [f.not_(x), *each(f, ["and", "or", "xor", "equal"], x, y)],
        of(bool, N, 9),
        of(bool, 9),
    )
    check(tmp_path, lambda f, x, y: [f.atan2(x, y), f.atan2(x, x)], real(N, 9), real(9))


@pytest.mark.beyond_stablehlo("works on strings")
def test_strings_compare(tmp_path):
    check(tmp_path, lambda f, x: [f.equal(x, "3"), f.not_equal(x, "")], whole(N, 4, low=0, high=5, dtype="S"))


@pytest.mark.parametrize("source", [bool, *INTEGERS, np.uint64, *FLOATS, np.complex64])
def test_casts(tmp_path, source):
    targets = [bool, *INTEGERS, np.uint64, *FLOATS, np.complex64]
    check(tmp_path, lambda f, x: [f.cast(x, to=to) for to in targets], whole(N, 9, low=0, high=100, dtype=source))


def test_floats_saturate_in_narrow_integers(tmp_path):
    x = np.float32([-70000, -3.7, 300.5, 70000])
    narrow = [np.uint8, np.int8, np.uint16, np.int16]
    source = write(tmp_path, lambda f, x: [f.cast(x, to=to) for to in narrow], [Input([x, x])])
    expected = [[np.clip(x, np.iinfo(to).min, np.iinfo(to).max).astype(to) for to in narrow]]
    tfmill("convert", source, "-o", tmp_path / "model.tflite")
    assert_same(run_in_tfmill(source, [[x]]), expected)
    assert_same(run_in_litert(tmp_path / "model.tflite", [[x]]), expected)


def test_bitcasts(tmp_path):
    check(tmp_path, lambda f, x: [f.bitcast(x, to=to) for to in (np.uint32, np.uint8, np.int64)], whole(N, 2))


def test_complex_arithmetic(tmp_path):
    def body(f, x, y):
        functions = each(f, ["abs", "real", "imag", "neg", "square", "sign", "exp", "log", "sqrt"], x)
        others = [f.complex(f.real(x), f.imag(y)), f.reduce(x, [0], kind="sum"), f.matmul(x, x, transpose_b=True)]
        return functions + each(f, ["add", "sub", "mul", "div", "equal"], x, y) + others

    check(tmp_path, body, of(np.complex64, N, 5), of(np.complex64, 5))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, np.float32, np.float64, np.complex64])
def test_select(tmp_path, dtype):
    check(tmp_path, lambda f, *operands: f.select(*operands), of(bool, N, 1, 6), of(dtype, 4, 1), of(dtype))


@pytest.mark.parametrize(
    "sizes", [[(N, 2, 3, 1, 4), (2, 1, 5, 1)], [(2, 1, 2, 1, 2, 1, N), (1, 2, 1, 2, 1, 2, 1)], [(2,) * 9, (2,)]]
)
def test_broadcasting_beyond_a_kernels_rank(tmp_path, sizes):
    def body(f, x, y):
        return [f.add(x, y), f.max(x, y), f.squared_difference(x, y), f.select(f.less(x, y), x, y)]

    check(tmp_path, body, *(real(*each) for each in sizes))


def test_unknown_rank(tmp_path):
    check(tmp_path, lambda f, x: [f.tanh(f.add(x, 1.0)), x], Input([weights(2, 3), weights(4)], is_ranked=False))


def test_activations_are_one_operator(tmp_path):
    def body(f, x):
        clamps = [f.min(f.max(x, low), 1.0) for low in (-1.0, 0.0)]
        return [f.relu6(f.add(x, x)), f.prelu(x, 0.2), f.prelu(x, weights(4)), f.l2_normalize(x), *clamps]

    found = check(tmp_path, body, real(N, 4))
    assert sorted(found) == ["ADD", "L2_NORMALIZATION", "LEAKY_RELU", "PRELU", "RELU_0_TO_1", "RELU_N1_TO_1"]


@pytest.mark.parametrize("narrow", [False, True])
def test_fake_quantisation(tmp_path, narrow):
    def body(f, x, high):
        bounds = [(-1.1, 2.0), (-1.1, high), (np.float32([-1, -2, 0]), np.float32([1, 0.5, 3]))]
        return [f.fake_quant(x, *pair, bits=6, narrow_range=narrow) for pair in bounds]

    check(tmp_path, body, real(N, 3), given(2.0, 1.3, np.float32))


@pytest.mark.parametrize(
    "storage",
    [
        "i8:f32, 0.05:3",
        "u8:f32, 0.02:130",
        "i16:f32, 0.001",
        "i8<-7:7>:f32, 0.3",
        "i32:f32, 0.01",
        "i8:f32:1, {0.1, 0.2, 0.05}",
    ],
)
def test_quantising(tmp_path, storage):
    def body(f, x):
        stored = f.quantize(x, quantization=Text(f"!quant.uniform<{storage}>"))
        return [stored, f.dequantize(stored, quantization=Text(f"!quant.uniform<{storage}>"))]

    check(tmp_path, body, real(N, 3))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_division_at_the_limits_of_a_type(tmp_path, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = given([low, high, low, 5, -5], [low + 1, high, -7, low, 6], dtype)
    y = given([3, -10, -7, low, low], [2, 2, -2, high, -3], dtype)
    check(tmp_path, lambda f, x, y: each(f, ["rem", "floor_div", "div"], x, y), x, y)


def test_a_cast_to_half_precision_rounds_before_a_step(tmp_path):
    def body(f, x):
        half = f.cast(x, to=np.float16)
        return [f.equal(half, np.float16(0.1)), f.cast(f.floor(half), to=np.float32)]

    check(tmp_path, body, given([0.1, 2.9999], [0.2, -1.0001], np.float32))


def test_quantising_rounds_only_from_the_middle(tmp_path):
    grid = Text("!quant.uniform<i32:f32, 1.0>")
    x = given([0.49999997, 8388609, 2.5], [-0.49999997, 0.5, -2.5], np.float32)
    check(tmp_path, lambda f, x: f.quantize(x, quantization=grid), x)
