"""The stages of a compilation as data, from the syntax tree to generated code, and their text.

Only reading the lines of the `fx` stage imports torch.
"""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal

from mxjit.ir import ops
from mxjit.ir.cost import runs
from mxjit.ir.errors import BackendError, OptionError, Span, did_you_mean, pointing_into
from mxjit.ir.graph import Graph
from mxjit.ir.text import Line as PrintedLine
from mxjit.ir.text import print_lines
from mxjit.ir.types import DType, Shape, Type
from mxjit.model.family import Loss, sample_loss
from mxjit.model.program import Program
from mxjit.passes import graphs
from mxjit.passes.modes import in_mode, lengths_of, with_lengths
from mxjit.passes.pipeline import Pipeline
from mxjit.passes.step import Optimizer

if TYPE_CHECKING:
    from mxjit.reading import Input, Reading

# The batch size for which the training kernel is shown.
BATCH_SIZE = 32
DIFF_CONTEXT = 2
# The sizes of example shapes.
FEATURES, STEPS = 13, 24
TABLE_ROWS = 100


@dataclass(frozen=True)
class Line:
    text: str
    # The part of the formula that the line computes.
    span: Span | None = None
    # In a diff: added, removed, kept, or standing for a run of kept lines.
    change: Literal["+", "-", " ", "…"] = " "


@dataclass(frozen=True)
class Stage:
    """The program after one step of the compiler. Its lines are made when they are first read."""

    name: str
    language: Literal["tree", "formula", "ir", "python", "c"]
    make_lines: Callable[[], Sequence[Line]]
    # Each rule's name, once per firing.
    fired: Sequence[str] = ()
    graph: Graph | None = None

    @cached_property
    def lines(self) -> Sequence[Line]:
        return self.make_lines()

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)


def example_shapes(reading: Reading) -> dict[str, tuple[int, ...]]:
    """A plausible shape for each input whose shape is open, with the fewest axes that make sense."""
    known = reading.known_shapes()
    return {each.name: _example_shape(each) for each in reading.inputs if each.name not in known}


def example_levels(reading: Reading) -> dict[str, int]:
    """The rows of each table that nothing else sizes."""
    return {each.name: TABLE_ROWS for each in reading.inputs if each.numbers_rows}


def _example_shape(symbol: Input) -> tuple[int, ...]:
    if symbol.least_rank < 2:
        return (STEPS,) if symbol.sequence else (FEATURES,) * symbol.least_rank
    # Only time makes a matrix anything but square, since it may be inverted.
    return (STEPS if symbol.sequence else FEATURES, *(FEATURES,) * (symbol.least_rank - 1))


def reading_stages(reading: Reading, program: Program | None = None) -> list[Stage]:
    """The stages before shape inference. The explicit text has the sizes of a `program`."""
    explicit = [Stage("explicit", "formula", lambda: _plain(program.explicit_text()))] if program else []
    return [Stage("syntax", "tree", lambda: _plain(reading.tree)), *explicit, _ir_stage("lower", reading.graph)]


def shape_stages(
    reading: Reading,
    shapes: Mapping[str, Sequence[int | None]],
    hidden: int | Sequence[int] = 64,
    outputs: int | None = None,
    probe: Callable[[str, Sequence[Type]], Shape] | None = None,
) -> tuple[list[Stage], Program]:
    """The stages from the text to the typed graph of one sample, and the program that holds it."""
    pipeline = Pipeline(log=[])
    levels = example_levels(reading)
    program = reading.specialize(shapes, hidden=hidden, outputs=outputs, levels=levels, probe=probe, pipeline=pipeline)
    typed = [stage for stage in _logged(pipeline) if stage.name != "lower"] or [_ir_stage("shapes", program.graph)]
    return [*reading_stages(reading, program), *typed], program


def program_stages(
    program: Program,
    before: Sequence[Stage] = (),
    *,
    training: bool = False,
    loss: Loss | None = None,
    dtype: DType = "f32",
    stabilize: bool = True,
) -> list[Stage]:
    """`before`, then each pass and the generated code: of the forward graph, or of a whole training step."""
    pipeline = Pipeline(stabilize, log=[])
    is_foreign = any(node.op is ops.call for node, _ in runs(program.graph))
    # A kernel or a training step serves one length.
    lengths = {dim: min(STEPS, program.longest.get(dim, STEPS)) for dim in lengths_of(program.graph)}
    with pointing_into(program.formula):
        if training and is_foreign:
            raise OptionError("only torch can differentiate your own function, so there is no training step to show")
        if training:
            graph = graphs.step_graph(
                with_lengths(sample_loss(program, loss), lengths), None, Optimizer(), dtype, pipeline
            )
        else:
            sample = in_mode(program.graph, training=False) if program.graph.updates else program.graph
            graph = graphs.forward_graph(sample, dtype, pipeline)
    code = [Stage("fx", "python", partial(_fx_lines, graph, program.formula, may_be_half=not training))]
    if not is_foreign:
        sized = with_lengths(graph, lengths)
        code.append(Stage("native", "c", partial(_native_lines, sized, BATCH_SIZE if training else None)))
    if training:
        code.append(Stage("triton", "python", partial(_triton_lines, graph)))
    return _named_apart([*(before or [_ir_stage("shapes", program.graph)]), *_logged(pipeline), *code])


def find(stages: Sequence[Stage], name: str) -> Stage:
    by_name = {stage.name: stage for stage in stages}
    if name not in by_name:
        hint = f"{did_you_mean(name, by_name) or ''} the stages are {', '.join(by_name)}".lstrip()
        raise OptionError(f"there is no stage called {name!r}", help=hint)
    return by_name[name]


def chosen(stages: Sequence[Stage], names: Sequence[str], *, with_fx: bool = False) -> Sequence[Stage]:
    """The named stages, or `all`. Unasked, the kernels are left out: they would be nine lines in ten."""
    if not names:
        code = ("native", "triton") if with_fx else ("fx", "native", "triton")
        return [stage for stage in stages if stage.name not in code]
    return stages if "all" in names else [find(stages, name) for name in names]


def changes(stages: Sequence[Stage], stage: Stage, context: int = DIFF_CONTEXT) -> list[Line] | None:
    """What the stage did to the IR before it: nothing, if the list is empty. None if there is no such IR."""
    position = stages.index(stage)
    if position == 0 or (stages[position - 1].language, stage.language) != ("ir", "ir"):
        return None
    old, new = stages[position - 1].lines, stage.lines
    matcher = difflib.SequenceMatcher(None, [line.text for line in old], [line.text for line in new])
    lines: list[Line] = []
    for group in matcher.get_grouped_opcodes(context):
        lines += [Line("", change="…")] if lines else []
        for kind, old_start, old_stop, new_start, new_stop in group:
            if kind != "equal":
                lines += [replace(line, change="-") for line in old[old_start:old_stop]]
            lines += [replace(line, change=" " if kind == "equal" else "+") for line in new[new_start:new_stop]]
    return lines


def render(stages: Sequence[Stage], shown: Sequence[Stage], *, diff: bool = False) -> str:
    """Some of the stages, each under a heading. Among several, one that changed nothing is only named."""
    return "\n\n".join("\n".join(_section(stages, stage, diff, len(shown) > 1)) for stage in shown)


def _section(stages: Sequence[Stage], stage: Stage, diff: bool, among_others: bool) -> Iterator[str]:
    fired = ", ".join(f"{name} ×{count}" if count > 1 else name for name, count in Counter(stage.fired).items())
    position = stages.index(stage)
    unchanged = stage.language == "ir" and position > 0 and stages[position - 1].text == stage.text
    remark = "#" if stage.language == "formula" else ";"  # so that the output compiles as it stands
    yield f"{remark} {stage.name}" + (f": {fired}" if fired else ": no change" if unchanged else "")
    if unchanged and (diff or among_others):
        return
    changed = changes(stages, stage) if diff else None
    yield stage.text if changed is None else "\n".join(line.change + line.text for line in changed)


def _logged(pipeline: Pipeline) -> list[Stage]:
    return [_ir_stage(entry.name, entry.graph, entry.fired) for entry in pipeline.log or ()]


def _ir_stage(name: str, graph: Graph, fired: Sequence[str] = ()) -> Stage:
    return Stage(name, "ir", lambda: _with_spans(print_lines(graph)), fired, graph)


def _with_spans(lines: Sequence[PrintedLine]) -> list[Line]:
    return [Line(line.text, line.node.span if line.node else None) for line in lines]


def _named_apart(stages: Sequence[Stage]) -> list[Stage]:
    """A pass that runs again is called `name-2`."""
    runs: Counter[str] = Counter()
    renamed = []
    for stage in stages:
        runs[stage.name] += 1
        renamed.append(stage if runs[stage.name] == 1 else replace(stage, name=f"{stage.name}-{runs[stage.name]}"))
    return renamed


def _plain(text: str) -> list[Line]:
    return [Line(line) for line in text.rstrip().split("\n")]


def _fx_lines(graph: Graph, formula: str, *, may_be_half: bool) -> list[Line]:
    from mxjit.backends.fx import emit
    from mxjit.backends.fx.listing import listing
    from mxjit.reading.step_names import with_names_in_loops

    return _with_spans(listing(emit(with_names_in_loops(graph, formula), may_be_half=may_be_half)))


def _native_lines(graph: Graph, batch_size: int | None) -> list[Line]:
    from mxjit.backends import native

    return _plain(native.source(graph, batch_size))


def _triton_lines(step: Graph) -> list[Line]:
    from mxjit.backends import triton

    try:
        return _plain(triton.source(step, BATCH_SIZE))
    except BackendError as error:
        return [Line(f"# No kernel: {error.message}. On CUDA, torch.compile takes this step.")]
