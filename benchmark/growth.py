"""Shows how the time and memory of a conversion grow with the number of nodes."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from measure import launch, print_header, print_row

FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'


def node(name: str, op: str, *inputs: str) -> str:
    return f'node {{ name: "{name}" op: "{op}" {" ".join(f"input: {each!r}" for each in inputs)} {FLOAT} }}'


def constant(name: str, value: float) -> str:
    tensor = f'attr {{ key: "value" value {{ tensor {{ dtype: DT_FLOAT float_val: {value} }} }} }}'
    return f'node {{ name: "{name}" op: "Const" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }} {tensor} }}'


def chain(count: int) -> Iterator[str]:
    """Each step has a constant of its own."""
    last = "x"
    for at in range(count // 3):
        yield from (
            constant(f"c{at}", at + 0.5),
            node(f"a{at}", "AddV2", last, f"c{at}"),
            node(f"s{at}", "Sin", f"a{at}"),
        )
        last = f"s{at}"
    yield node("y", "Identity", last)


def wide(count: int) -> Iterator[str]:
    """Every branch takes the input, and a tree of sums joins them."""
    ends = [f"s{at}" for at in range(count // 4)]
    for at, end in enumerate(ends):
        yield from (constant(f"c{at}", at + 0.5), node(f"m{at}", "Mul", "x", f"c{at}"), node(end, "Sin", f"m{at}"))
    for at in range(len(ends) - 1):
        ends.append(f"t{at}")
        yield node(ends[-1], "AddV2", ends[2 * at], ends[2 * at + 1])
    yield node("y", "Identity", ends[-1])


def branches(count: int) -> Iterator[str]:
    """Each step chooses between two functions of its own."""
    ports = 'input_arg { name: "a" type: DT_FLOAT } output_arg { name: "r" type: DT_FLOAT }'
    types = " ".join(f'attr {{ key: "{key}" value {{ list {{ type: DT_FLOAT }} }} }}' for key in ("Tin", "Tout"))
    yield 'node { name: "go" op: "Placeholder" attr { key: "dtype" value { type: DT_BOOL } } '
    yield 'attr { key: "shape" value { shape {} } } }'
    last = "x"
    for at in range(count // 3):
        sides = {"then_branch": "Sin", "else_branch": "Cos"}
        callees = " ".join(
            f'attr {{ key: "{key}" value {{ func {{ name: "{op}{at}" }} }} }}' for key, op in sides.items()
        )
        yield f'node {{ name: "i{at}" op: "StatelessIf" input: ["go", "{last}"] {types} {callees} }}'
        for op in sides.values():
            body = node("n", op, "a").replace("node", "node_def", 1) + ' ret { key: "r" value: "n:y:0" }'
            yield f'library {{ function {{ signature {{ name: "{op}{at}" {ports} }} {body} }} }}'
        last = f"i{at}"
    yield node("y", "Identity", last)


SHAPES: list[Callable[[int], Iterator[str]]] = [chain, wide, branches]
INPUT = """node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
    attr { key: "shape" value { shape { dim { size: -1 } dim { size: 4 } } } } }"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tfmill", type=Path, default=Path("target/release/tfmill"))
    tfmill = parser.parse_args().tfmill
    print_header("Converting, verified:", "Graph", "20,000 nodes", "200,000 nodes", "Time ratio", "Memory ratio")
    with tempfile.TemporaryDirectory() as scratch:
        model, file = Path(scratch, "model.pbtxt"), Path(scratch, "model.tflite")
        for shape in SHAPES:
            runs = []
            for count in (20_000, 200_000):
                model.write_text("\n".join([INPUT, *shape(count)]))
                runs.append(
                    min((launch(tfmill, "convert", model, "-o", file) for _ in range(3)), key=lambda run: run.seconds)
                )
            small, large = runs
            ratios = [large.seconds / small.seconds, large.peak_megabytes / small.peak_megabytes]
            cells = [f"{run.seconds:.2f} s, {run.peak_megabytes:.0f} MB" for run in runs]
            print_row(shape.__name__, *cells, *(f"{ratio:.1f}" for ratio in ratios))


if __name__ == "__main__":
    main()
