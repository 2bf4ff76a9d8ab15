"""The cases of `cliffs.py`: each `core` op alone, in several element types, axes and layouts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

Shape = Sequence[int]

FLOATS = ["f32", "f16", "bf16", "f64"]
INTEGERS = ["i32", "i64", "ui8"]
REALS = FLOATS + INTEGERS
# One type for each size of element.
WIDTHS = ["ui8", "f16", "f32", "i64", "complex<f64>"]

MATRIX = (512, 1024)
IMAGE = (1, 96, 96, 64)
PHOTO = (1, 480, 360, 3)
SCORES = (1, 160, 160, 21)

# The ops that have no case, and why.
UNTIMED = {
    "has no elements to go through": "constant shape assert ensure_shape stop_gradient custom_gradient",
    "gives a view of its operand": "reshape expand_dims squeeze",
    "runs other ops": "yield call if case while",
    "hands on a variable's value without copying it": "variable local_variable read assign is_set",
    "looks up hashes, which neither peak bounds": "table table_find table_insert table_remove table_size table_export",
    "shares a list's items, or becomes a gather or a scatter in a loop": (
        "list_new list_from_tensor list_stack list_concat list_get list_set list_resize list_length"
    ),
}


@dataclass(frozen=True)
class Input:
    """An argument with random elements: floats in (0, 1), and integers in `range(low, high)`."""

    dtype: str
    shape: Shape
    low: int = 1
    high: int = 100
    is_sorted: bool = False


@dataclass(frozen=True)
class Constant:
    dtype: str
    shape: Shape
    value: object


@dataclass(frozen=True)
class Case:
    op: str
    label: str
    operands: Sequence[Input | Constant]
    attributes: str = ""
    results: int = 1
    multiply_adds: int = 0
    # Whether it reads no more of its first operand than it writes.
    is_selective: bool = False

    @property
    def dtype(self) -> str:
        return self.operands[0].dtype

    @property
    def name(self) -> str:
        return f"{self.op} {self.dtype} {self.label}".strip()


def integer(value: int) -> Constant:
    return Constant("i32", (), value)


def integers(*values: int) -> Constant:
    return Constant("i32", (len(values),), list(values))


def pairs(*values: tuple[int, int]) -> Constant:
    return Constant("i32", (len(values), 2), [list(pair) for pair in values])


def indices(shape: Shape, size: int) -> Input:
    return Input("i32", shape, 0, size)


def weights(dtype: str, *shape: int) -> Constant:
    return Constant(dtype, shape, 0.03125)


def spelt(shape: Shape) -> str:
    return "x".join(map(str, shape))


def window(rank: int, stride: int = 1, dilation: int = 1) -> str:
    return f'window = {{padding = "same", strides = {[stride] * rank}, dilations = {[dilation] * rank}}}'


def elementwise() -> Iterator[Case]:
    functions = (
        "sqrt rsqrt exp expm1 log log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc lgamma "
        "digamma floor ceil round is_nan is_inf is_finite elu sigmoid softplus gelu gelu_tanh hard_swish"
    )
    unary = {
        functions: FLOATS,
        "abs neg sign square relu relu6": [*FLOATS, "i32", "i64"],
        "not": ["i1", *INTEGERS],
        "abs real imag": ["complex<f32>"],
    }
    binary = {
        "add sub mul div floor_div rem floor_mod pow max min squared_difference": REALS,
        "equal not_equal less less_equal greater greater_equal": REALS,
        "atan2 prelu": FLOATS,
        "and or xor": ["i1", *INTEGERS],
        "shift_left shift_right": INTEGERS,
        "complex": ["f32", "f64"],
        "add mul": ["complex<f32>"],
    }
    for count, table in enumerate([unary, binary], start=1):
        for ops, dtypes in table.items():
            yield from (Case(op, "", [Input(dtype, MATRIX)] * count) for op in ops.split() for dtype in dtypes)
    broadcasts = [(MATRIX, ()), (MATRIX, (1024,)), (MATRIX, (512, 1)), ((512, 1), (1024,)), (PHOTO, (3,))]
    for dtype in REALS:
        for left, right in broadcasts:
            yield Case("mul", f"{spelt(left)} by {spelt(right) or 1}", [Input(dtype, left), Input(dtype, right)])
        yield Case("select", f"between {dtype}", [Input("i1", MATRIX), Input(dtype, MATRIX), Input(dtype, MATRIX)])
    for other in ["i1", *REALS[1:]]:
        yield Case("cast", "to f32", [Input(other, MATRIX)], "to = f32")
        yield Case("cast", f"to {other}", [Input("f32", MATRIX)], f"to = {other}")


def quantization() -> Iterator[Case]:
    grid = "quantization = !quant.uniform<i8:f32, 0.01>"
    floats = Input("f32", MATRIX)
    yield Case("quantize", "", [floats], grid)
    yield Case("dequantize", "", [Input("i8", MATRIX)], grid)
    yield Case("dequantize_blocks", "", [Input("ui8", MATRIX)], f"scales = dense<0.5> : tensor<{MATRIX[0]}x64xf16>")
    bounds = [Constant("f32", (), bound) for bound in (-1.0, 1.0)]
    yield Case("fake_quant", "", [floats, *bounds], "bits = 8")
    yield Case("dynamic_quant", "", [floats], "axis = 1")


def copies(dtype: str) -> Iterator[Case]:
    matrix, image, photo = (Input(dtype, shape) for shape in (MATRIX, IMAGE, PHOTO))
    for x in (image, photo):
        shape = spelt(x.shape)
        for order in [(0, 3, 1, 2), (0, 2, 1, 3)]:
            yield Case("transpose", f"{shape} by {order}", [x, integers(*order)])
        for axis in (1, 3):
            along = f"{shape} on axis {axis}"
            yield Case("reverse", along, [x, integers(axis)])
            yield Case("concat", along, [x, x, integer(axis)])
            yield Case("tile", along, [x, integers(*(2 if at == axis else 1 for at in range(4)))])
        for mode in ("constant", "reflect"):
            yield Case("pad", f"{shape} {mode}", [x, pairs((0, 0), (2, 2), (2, 2), (0, 0))], f'mode = "{mode}"')
        yield Case("space_to_depth", shape, [x], "block = 2")
        yield Case("space_to_batch", shape, [x, integers(2, 2), pairs((1, 1), (1, 1))])
        yield Case("patches", shape, [x], f"size = [3, 3], {window(2, stride=2)}")
        bounds = [integers(0, 0, 0), integers(*x.shape[:3]), integers(1, 2, 2)]
        yield Case("strided_slice", f"{shape}, every other pixel", [x, *bounds], is_selective=True)
    yield Case("transpose", spelt(MATRIX), [matrix, integers(1, 0)])
    yield Case("transpose", "channels to last", [Input(dtype, (3, 480, 360)), integers(1, 2, 0)])
    yield Case("depth_to_space", "", [image], "block = 2")
    yield Case("batch_to_space", "", [Input(dtype, (4, 48, 48, 64)), integers(2, 2), pairs((1, 1), (1, 1))])
    yield Case("broadcast_to", "a row", [Input(dtype, (1024,)), integers(*MATRIX)])
    yield Case("broadcast_to", "a column", [Input(dtype, (512, 1)), integers(*MATRIX)])
    yield Case("stack", "on the last axis", [matrix, matrix], "axis = -1")
    yield Case("unstack", "the last axis", [photo], "axis = -1, count = 3", results=3)
    yield Case("split", "the last axis", [image, integer(3)], "count = 2", results=2)
    yield Case("slice", "", [matrix, integers(8, 8), integers(500, 500)], is_selective=True)
    yield Case("update_slice", "", [matrix, Input(dtype, (256, 256)), indices((2,), 200)])
    sequences = [Input(dtype, (32, 128, 128)), indices((32,), 128)]
    yield Case("reverse_sequence", "", sequences, "sequence_axis = 1, batch_axis = 0")


def indexing() -> Iterator[Case]:
    count = math.prod(MATRIX)
    for dtype in WIDTHS:
        table, matrix = Input(dtype, (8192, 64)), Input(dtype, MATRIX)
        gathers = {
            "rows": (table, indices((8192,), 8192), 0, 0),
            "elements": (Input(dtype, (4096,)), indices((count,), 4096), 0, 0),
            "columns": (matrix, indices((512,), 1024), 1, 0),
            "within each row": (matrix, indices((512, 256), 1024), 1, 1),
        }
        for label, (x, picks, axis, batch_dims) in gathers.items():
            yield Case("gather", label, [x, picks, integer(axis)], f"batch_dims = {batch_dims}", is_selective=True)
        yield Case("gather_nd", "elements", [matrix, indices((count // 4, 2), 512)], is_selective=True)
        for axis in (-1, 0):
            values = [Input(dtype, ()), Input(dtype, ())]
            operands: list[Input | Constant] = [indices((25_000,), 21), integer(21), *values]
            yield Case("one_hot", f"to {dtype} on axis {axis}", operands, f"axis = {axis}")
    for dtype in REALS:
        for label, row in [("rows", (64,)), ("elements", ())]:
            updates = Input(dtype, (count // math.prod(row), *row))
            for combine in ("replace", "add", "max"):
                operands = [Input(dtype, (1000, *row)), indices((updates.shape[0], 1), 1000), updates]
                yield Case("scatter_nd", f"{combine} {label}", operands, f'combine = "{combine}"')
                if combine != "replace":
                    operands = [updates, indices(updates.shape[:1], 1000), integer(1000)]
                    yield Case("segment", f"{combine} {label}", operands, f'combine = "{combine}"')
    for dtype, number in [("i32", int), ("f32", float)]:
        yield Case("range", "", [Constant(dtype, (), number(bound)) for bound in (0, count, 1)])
        yield Case("non_zero", "", [Input(dtype, MATRIX, 0, 2)])
    yield Case("unique", "", [indices((count,), 10_000)], "index_dtype = i32", results=2)
    yield Case("bitcast", "to i32", [Input("ui8", (count, 4))], "to = i32")


def along_axes(dtype: str) -> Iterator[Case]:
    for shape, axis in [(MATRIX, 1), (MATRIX, 0), (SCORES, 3), (PHOTO, 3), (PHOTO, 2)]:
        operands: list[Input | Constant] = [Input(dtype, shape), integer(axis)]
        along = f"{spelt(shape)} on axis {axis}"
        for kind in ("sum", "max"):
            yield Case("reduce", f"{kind} {along}", operands, f'kind = "{kind}"')
        yield Case("arg_max", along, operands, "dtype = i32")
        yield Case("scan", along, operands, 'combine = "add"')
    for shape, axes in [(IMAGE, (1, 2)), ((4, 1024, 32, 4), (1, 3)), (MATRIX, (0, 1))]:
        yield Case("reduce", f"mean {spelt(shape)} on {axes}", [Input(dtype, shape), integers(*axes)], 'kind = "mean"')
    for shape, k in [(MATRIX, 5), ((1, 500_000), 100), ((50_000, 8), 2), ((64, 1024), 1024)]:
        yield Case("top_k", f"{k} of {spelt(shape)}", [Input(dtype, shape), integer(k)], results=2)
    yield Case("search_sorted", "", [Input(dtype, (256,), is_sorted=True), Input(dtype, (256, 256))])
    if dtype in FLOATS:
        for shape in (MATRIX, SCORES):
            yield Case("softmax", spelt(shape), [Input(dtype, shape)])
            yield Case("softmax", f"log {spelt(shape)}", [Input(dtype, shape)], "log = true")
            yield Case("l2_normalize", spelt(shape), [Input(dtype, shape)])


def convolution(label: str, x: Input, taps: int, per_group: int, outputs: int, stride: int, dilation: int) -> Case:
    batch, *spatial, _ = x.shape
    kernel = weights(x.dtype, *[taps] * len(spatial), per_group, outputs)
    pixels = batch * math.prod(math.ceil(size / stride) for size in spatial)
    attributes = window(len(spatial), stride, dilation)
    return Case("conv", label, [x, kernel], attributes, multiply_adds=pixels * math.prod(kernel.shape))


def products(dtype: str) -> Iterator[Case]:
    for rows, depth, columns in [(256, 512, 512), (1, 2048, 2048), (4, 2048, 2048), (8192, 16, 16)]:
        operands: list[Input | Constant] = [Input(dtype, (rows, depth)), weights(dtype, depth, columns)]
        yield Case("matmul", spelt((rows, depth, columns)), operands, multiply_adds=rows * depth * columns)
    heads = [Input(dtype, (12, 128, 128))] * 2
    for flag in ("transpose_a", "transpose_b"):
        yield Case("matmul", f"batched, {flag}", heads, f"{flag} = true", multiply_adds=12 * 128**3)
    tokens = [Input(dtype, (128, 12, 64))] * 2
    yield Case("einsum", "", tokens, 'equation = "qhd,khd->hqk"', multiply_adds=12 * 128 * 128 * 64)

    for queries, keys in [(128, 128), (512, 512), (1, 1024)] if dtype in ("f32", "f16") else []:
        operands = [Input(dtype, (12, length, 64)) for length in (queries, keys, keys)]
        work = 12 * queries * keys * 128
        yield Case("attention", spelt((12, queries, keys, 64)), operands, "scale = 0.125 : f32", multiply_adds=work)

    image = Input(dtype, (1, 48, 48, 64))
    yield convolution("1-D", Input(dtype, (1, 4096, 64)), 3, 64, 64, stride=1, dilation=1)
    yield convolution("1-D dilated", Input(dtype, (1, 4096, 64)), 3, 64, 64, stride=1, dilation=16)
    yield convolution("1x1", image, 1, 64, 128, stride=1, dilation=1)
    yield convolution("3x3", image, 3, 64, 64, stride=1, dilation=1)
    yield convolution("3x3 dilated", image, 3, 64, 64, stride=1, dilation=4)
    yield convolution("3x3 of a photo", Input(dtype, PHOTO), 3, 3, 32, stride=2, dilation=1)
    yield convolution("grouped", image, 3, 8, 64, stride=1, dilation=1)
    yield convolution("depthwise", Input(dtype, IMAGE), 3, 1, 64, stride=1, dilation=1)
    yield convolution("3-D", Input(dtype, (1, 8, 24, 24, 32)), 3, 32, 32, stride=1, dilation=1)
    for spatial in [(2048,), (48, 48), (8, 16, 16)]:
        rank = len(spatial)
        kernel = weights(dtype, *[3] * rank, 32, 64)
        operands = [Input(dtype, (1, *spatial, 64)), kernel, integers(1, *(2 * size for size in spatial), 32)]
        work = math.prod(spatial) * math.prod(kernel.shape)
        yield Case("conv_transpose", f"{rank}-D", operands, window(rank, stride=2), multiply_adds=work)
    for shape in [(1, 8192, 64), IMAGE, (1, 16, 32, 32, 32)]:
        rank = len(shape) - 2
        for kind in ("max", "average"):
            attributes = f'kind = "{kind}", size = {[3] * rank}, {window(rank, stride=2)}'
            yield Case("pool", f"{kind} {rank}-D", [Input(dtype, shape)], attributes)


def signals() -> Iterator[Case]:
    for method, dtypes in [("bilinear", ["f32", "f16"]), ("nearest", ["f32", "ui8"])]:
        attributes = f'method = "{method}"'
        for dtype in dtypes:
            for shape, size in [(PHOTO, 224), (PHOTO, 640), (IMAGE, 192), ((1, 256, 256, 1), 640)]:
                yield Case(
                    "resize",
                    f"{method} {spelt(shape)} to {size}",
                    [Input(dtype, shape), integers(size, size)],
                    attributes,
                )
        crops: list[Input | Constant] = [
            Input("f32", IMAGE),
            Input("f32", (64, 4)),
            indices((64,), 1),
            integers(14, 14),
        ]
        yield Case("crop_and_resize", method, crops, f"{attributes}, extrapolation = 0.0", is_selective=True)
    limits = [integer(100), *(Constant("f32", (), threshold) for threshold in (0.5, 0.1, 0.0))]
    yield Case("non_max_suppression", "", [Input("f32", (10_000, 4)), Input("f32", (10_000,)), *limits], results=2)
    for rank in (1, 2):
        lengths = integers(*[512] * rank)
        transforms: dict[str, list[Input | Constant]] = {
            "forward": [Input("complex<f32>", (512, 512))],
            "real_forward": [Input("f32", (512, 512)), lengths],
            "real_inverse": [Input("complex<f32>", (512, 257)), lengths],
        }
        for kind, operands in transforms.items():
            yield Case("fft", f"{kind} {rank}-D", operands, f'kind = "{kind}", rank = {rank}')


def all_cases() -> list[Case]:
    groups = [elementwise(), quantization(), indexing(), signals()]
    groups += [*map(copies, WIDTHS), *map(along_axes, REALS), *map(products, FLOATS)]
    return [case for group in groups for case in group]
