"""Every formula of the tests with how it is read: its roles, parameters, starts, warnings and one computed value.

`python -m tests.reading.corpus` lists the readings that differ from corpus.jsonl. `--accept` rewrites them, which is
right only for a reading that was wrong or a warning that was needless.
"""

import json
import sys
import zlib
from pathlib import Path

import numpy as np

import mxjit
from mxjit.ir import reserved
from mxjit.ir.errors import collecting_doubts
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import concrete
from mxjit.reading import read

FILE = Path(__file__).with_suffix(".jsonl")


def cases():
    return [json.loads(line) for line in FILE.read_text("utf-8").split("\n") if line]


def specialized(case, **changed):
    """The reading, the program and the warnings of a case, with some of its options changed."""
    with collecting_doubts() as doubts:
        reading = read(case["formula"], **case["options"] | changed)
        return reading, reading.specialize(case["data"], **case["task"]), doubts


def value_of(program, constants=(), seeds=None):
    """The result on values that depend only on each symbol's name, or on its name in `seeds`."""
    values = {}
    for name, node in program.graph.named_inputs().items():
        rng = np.random.default_rng(zlib.crc32((seeds or {}).get(name, name).encode()))
        shape = concrete(node.shape)
        scale = shape[-1] if len(shape) > 1 and node.attrs["role"] == "param" else 1
        values[name] = rng.uniform(0.2, 0.9, shape) / scale if node.dtype == "f64" else np.int64(1)
    with np.errstate(all="ignore"):
        return evaluate(program.graph, values | dict(constants))[reserved.RESULT]


def describe(case):
    try:
        return summary(*specialized(case))
    except mxjit.Error as error:
        return {"refused": error.message}


def summary(reading, program, doubts):
    value = np.nan_to_num(value_of(program, reading.constants).ravel(), nan=-7, posinf=9, neginf=-9)
    starts = repr([(each.kind, each.fan_in, each.fan_out, each.value) for each in program.inits.values()])
    return {
        "inputs": [[each.name, each.column, each.all_features, each.sequence] for each in reading.inputs],
        "parameters": [[name, *shape] for name, shape in program.shapes("param").items()],
        "starts": zlib.crc32(starts.encode()),
        "result": [reading.result, *program.result_shape],
        "value": float(value @ np.cos(np.arange(value.size))),
        "warnings": sorted({text.partition("; ")[0] for text in doubts}),
    }


def differences(old, new):
    def same(key):
        if key == "value" and key in old and key in new:
            return np.isclose(old[key], new[key], rtol=1e-7, atol=1e-9)
        return old.get(key) == new.get(key)

    keys = ["refused"] if ("refused" in old) != ("refused" in new) else {**old, **new}
    return {key: (old.get(key), new.get(key)) for key in keys if not same(key)}


def write(found):
    FILE.write_text("".join(json.dumps(case, ensure_ascii=False) + "\n" for case in found), "utf-8")


if __name__ == "__main__":
    found = cases()
    for case in found:
        if changes := differences(case.get("reading", {}), reading := describe(case)):
            print(case["formula"], case["options"], case["data"], *changes.items(), sep="\n    ")
            case["reading"] = reading
    if "--accept" in sys.argv:
        write(found)
