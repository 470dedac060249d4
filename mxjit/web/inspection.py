"""The compiler's stages and the tiers' times, as the page shows them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from importlib import resources

import numpy as np

from mxjit import stages
from mxjit.backends.choice import BACKENDS
from mxjit.fitting.losses import with_threshold
from mxjit.fitting.options import FitOptions
from mxjit.ir import ops
from mxjit.ir.errors import Error
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.ir.text import numbered
from mxjit.model.initial import initial_values
from mxjit.model.program import Program
from mxjit.passes.objective import with_step_loss
from mxjit.stages import Line, Stage
from mxjit.timing import STEP_TITLES, time_tiers
from mxjit.web.dry_runs import dry_run
from mxjit.web.jobs import Channel
from mxjit.web.orders import Order
from mxjit.web.replies import Json, described, place

DIFF_CONTEXT = 20
MOST_LINES = 5000
MOST_DRAWN = 400


def stages_of(order: Order, shown: Sequence[object], *, training: bool, stabilize: bool) -> Json:
    """Every stage's name and rules, and in full those that are `shown`. Code is generated only if it is shown."""
    found = _compiled(order, training, stabilize)
    return {
        "stages": [
            _outline(stage, before) | (_contents(found, stage) if stage.name in shown else {})
            for before, stage in zip([None, *found], found, strict=False)
        ]
    }


def time_in_worker(channel: Channel, program: Program, options: FitOptions, training: bool, stabilize: bool) -> None:
    """Send the table of `mxjit bench` each time that it grows."""
    device = "cpu" if options.device in (None, "auto") else str(options.device)
    (_time_steps if training else _time_calls)(channel, program, options, device, stabilize)


def _time_steps(channel: Channel, program: Program, options: FitOptions, device: str, stabilize: bool) -> None:
    timings = []
    for timing in time_tiers(program, BACKENDS, options.batch_size, device, options.precision, stabilize):
        timings.append(timing)
        cells = [STEP_TITLES, *(each.cells(timings[0]) for each in timings if not each.failure)]
        notes = [f"{each.backend}: {each.failure}" for each in timings if each.failure]
        channel.send("timing", asdict(timing))
        channel.send("table", {"cells": cells, "notes": notes})


def _time_calls(channel: Channel, program: Program, options: FitOptions, device: str, stabilize: bool) -> None:
    from mxjit.module import benchmark, from_program

    constants = {name: np.ones(shape) for name, shape in program.shapes("constant").items()}
    params = initial_values(program, seed=0)
    model = from_program(program, params, constants=constants, dtype=options.dtype, device=device, stabilize=stabilize)
    inputs = benchmark.made_up(model, [*program.shapes("data").values()], options.batch_size)
    for table in benchmark.benchmarks(model, inputs, None):
        channel.send("table", {"cells": table.cells, "notes": table.notes})


@lru_cache(maxsize=2)
def _compiled(order: Order, training: bool, stabilize: bool) -> list[Stage]:
    """Kept, since each click on a stage asks again."""
    dry = dry_run(order)
    if dry.reading is None or dry.program is None:
        raise dry.error or Error("there is no formula")
    task = dry.task
    dtype = (task.options if task else FitOptions()).precision
    loss, program = with_threshold(task.loss, task.observed.target, task.samples.rows) if task else None, dry.program
    if task and loss and task.samples.request.stepwise and program.objective is None:
        program = replace(program, objective=with_step_loss(program.graph, loss))
    later = stages.program_stages(program, training=training, loss=loss, dtype=dtype, stabilize=stabilize)
    return [*stages.reading_stages(dry.reading, dry.program), *later]


def _outline(stage: Stage, before: Stage | None) -> Json:
    idle = stage.graph is not None and before is not None and before.text == stage.text
    return {"name": stage.name, "language": stage.language, "fired": Counter(stage.fired), "idle": idle}


def _contents(found: Sequence[Stage], stage: Stage) -> Json:
    try:
        changes = stages.changes(found, stage, DIFF_CONTEXT)
        return {
            "lines": _lines(_without_runtime(stage.text) if stage.language == "c" else stage.lines),
            "changes": None if changes is None else _lines(changes),
            "graphs": stage.graph and list(_drawings(stage.graph, "")),
        }
    except Error as error:
        return {"error": described(error)}


def _without_runtime(source: str) -> list[Line]:
    """The headers that every kernel begins with are most of its text, and say nothing about the formula."""
    for header in resources.files("mxjit.backends.native").joinpath("c").iterdir():
        text = header.read_text(encoding="utf-8").strip()
        source = source.replace(
            text, f"/* {header.name}: {len(text.splitlines())} lines, the same for every formula */"
        )
    return [Line(line) for line in source.split("\n")]


def _lines(lines: Sequence[Line]) -> list[Json]:
    rest = [Line(f"and {left:,} more lines, which mxjit ir prints")] if (left := len(lines[MOST_LINES:])) else []
    return [
        {"text": each.text, "span": place(each.span), "change": each.change} for each in (*lines[:MOST_LINES], *rest)
    ]


def _drawings(graph: Graph, title: str) -> Iterator[Json]:
    """The graph and then each loop's body. Constants are written into their users, and unused inputs left out."""
    graph = numbered(graph)
    results = set(graph.outputs.values())
    nodes = [node for node in graph.nodes if node in results or (graph.users[node] and node.op is not ops.const)]
    numbers = {node: number for number, node in enumerate(nodes)}
    drawn = [_box(node, graph, numbers, node in results) for node in nodes] if len(nodes) <= MOST_DRAWN else None
    yield {"title": title, "size": len(nodes), "nodes": drawn}
    for node in nodes:
        if "body" in node.attrs:
            yield from _drawings(node.attrs["body"], f"the body of {node.op.name} %{graph.names[node]}")


def _box(node: Node, graph: Graph, numbers: dict[Node, int], is_result: bool) -> Json:
    constants = [f"{arg.attrs['value']:.6g}" for arg in node.args if arg not in numbers]
    is_input = node.op is ops.input_
    return {
        "label": node.attrs["name"] if is_input else " ".join([node.op.name.removeprefix("notation."), *constants]),
        "name": node.attrs["name"] if is_input else graph.names.get(node, ""),
        "role": node.attrs["role"] if is_input else "result" if is_result else "op",
        "type": str(node.type),
        "span": place(node.span),
        "operands": [numbers[arg] for arg in dict.fromkeys(node.args) if arg in numbers],
    }
