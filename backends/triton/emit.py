"""The kernel's source: load a model, step through its batches, and store it. It holds none of the user's text."""

from __future__ import annotations

import re

from mxjit.backends.triton import tiles
from mxjit.backends.triton.body import write_graph
from mxjit.backends.triton.frame import FIRST_ADDRESS, ORDER_LENGTH, ORDER_START
from mxjit.backends.triton.plan import KernelPlan
from mxjit.backends.triton.tiles import TRITON_DTYPES, Code
from mxjit.ir import ops, reserved
from mxjit.ir.node import Node

KERNEL = "train"

_IMPORTS = "import triton\nimport triton.language as tl\nfrom triton.language.extra import libdevice"
_SHIFTED = f"(word ^ (word >> {ops.HASH_SHIFT}))"
_HELPERS = {
    "larger": ("a, b", "return tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)"),
    "smaller": ("a, b", "return tl.minimum(a, b, propagate_nan=tl.PropagateNan.ALL)"),
    "times": ("a, b", "return a * b"),
    "mix": ("word", *(f"word = {_SHIFTED} * {factor:#x}" for factor in ops.HASH_MULTIPLIERS), f"return {_SHIFTED}"),
    "batch_rows": (
        "order, start, length, lanes",
        "# Past the end of the order, the batch's first row stands in.",
        "return tl.load(order + tl.where(start + lanes < length, start + lanes, tl.minimum(start, length - 1)))",
    ),
}


def emit(plan: KernelPlan) -> str:
    code = Code(plan.batch_size)
    names = {node: f"{node.attrs['role']}{index}" for index, node in enumerate(plan.step.inputs)}
    _find_job(code, plan)
    _load_model(code, plan, names)
    _train(code, plan, names)
    code.write()
    for name, node in plan.frame.updated.items():
        address, mask = _place(code, plan, name)
        code.write(f"tl.store({address}, {names[node]}{mask})")
    body = "\n".join(code.lines)
    helpers = [
        f"@triton.jit\ndef {name}({arguments}):\n    " + "\n    ".join(lines)
        for name, (arguments, *lines) in _HELPERS.items()
        if re.search(rf"\b{name}\b", body)
    ]
    heading = f"# One model in each program. Warps: {plan.warps}. Rows in a batch: {plan.batch_size}.\n{_IMPORTS}"
    return "\n\n\n".join([heading, *helpers, f"@triton.jit\ndef {KERNEL}(models, jobs, orders):\n{body}\n"])


def _find_job(code: Code, plan: KernelPlan) -> None:
    frame = plan.frame
    code.write(f"model = models + tl.program_id(0).to(tl.int64) * {frame.model_width}")
    code.write(f"job = jobs + tl.program_id(0) * {frame.job_width}")
    code.write(f"order = orders + tl.load(job + {ORDER_START})")
    code.write(f"length = tl.load(job + {ORDER_LENGTH}).to(tl.int32)")
    code.write("if length == 0:")
    code.write("    return")
    for index, node in enumerate(frame.data.values()):
        column, element = FIRST_ADDRESS + 2 * index, "tl.int64" if node.dtype == "i64" else TRITON_DTYPES[node.dtype]
        code.write(f"array{index} = tl.load(job + {column}).to(tl.pointer_type({element}))")
        code.write(f"stride{index} = tl.load(job + {column + 1})")


def _load_model(code: Code, plan: KernelPlan, names: dict[Node, str]) -> None:
    code.write()
    for name, node in plan.frame.reals.items():
        address, mask = _place(code, plan, name)
        code.write(f"{names[node]} = tl.load({address}{mask}{', other=0.0' if mask else ''})  # {node.type}")
    for column, node in enumerate(plan.frame.integers.values(), plan.frame.first_integer):
        code.write(f"{names[node]} = tl.load(job + {column}).to({TRITON_DTYPES[node.dtype]})")


def _place(code: Code, plan: KernelPlan, name: str) -> tuple[str, str]:
    """The addresses of an input in the model's row, and the argument that masks them if they need one."""
    sizes = code.sizes(plan.frame.reals[name])
    within = f" + {tiles.offset(sizes)}" if tiles.extents(sizes) else ""
    address = f"model + {plan.frame.places[name].start}{within}"
    return address, _mask_argument(tiles.inside(sizes, range(len(sizes))))


def _mask_argument(mask: str) -> str:
    return f", mask={mask}" if mask else ""


def _train(code: Code, plan: KernelPlan, names: dict[Node, str]) -> None:
    size, data = plan.batch_size, plan.frame.data
    code.write()
    code.write("# Data is loaded one step ahead and row numbers two, so that a step need not wait for memory.")
    code.write(f"lanes = {tiles.offset((size,))}")
    code.write("rows = batch_rows(order, 0, length, lanes)")
    _load_ahead(code, plan, str(size))
    code.write(f"for start in range(0, length, {size}):")
    code.depth += 1
    for index, (name, node) in enumerate(data.items()):
        ahead = f"ahead{index}.to(tl.uint32)" if node.dtype == "i64" else f"ahead{index}"
        value = f"tl.where(start + lanes < length, {ahead}, 0.0)" if name == reserved.WEIGHT else ahead
        code.write(f"{names[node]} = {value}  # {node.type}")
    _load_ahead(code, plan, f"start + {2 * size}")
    code.write()
    following = write_graph(code, plan.step, list(names.values()))
    code.write()
    code.advance(dict(zip(map(names.__getitem__, plan.frame.updated.values()), following, strict=True)))
    code.depth -= 1


def _load_ahead(code: Code, plan: KernelPlan, next_start: str) -> None:
    for index, node in enumerate(plan.frame.data.values()):
        sizes = code.sizes(node)
        rows = tiles.aligned("rows", sizes[:1] + (1,) * (node.rank - 1), sizes)
        within = f" + {tiles.offset(sizes, 1)}" if tiles.extents(sizes[1:]) else ""
        mask = _mask_argument(tiles.inside(sizes, range(1, node.rank)))
        code.write(
            f"ahead{index} = tl.load(array{index} + {rows} * stride{index}{within}{mask}{', other=0' if mask else ''})"
        )
    code.write(f"rows = batch_rows(order, {next_start}, length, lanes)")
