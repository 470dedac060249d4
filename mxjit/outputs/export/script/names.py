"""A user's text enters a script only as a literal, or as an identifier from `Names` that is none of these."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from itertools import accumulate, pairwise

import numpy as np

WIDTH = 120

# What the code of a model refers to, and what an nn.Module has already.
GLOBALS = frozenset(
    """self torch nn F math len range reversed float ValueError
    gamma inverse look_up add_up unfold fold among_top rotated solve_ode find_root Accuracy""".split()  # noqa: SIM905
)
MODULE_ATTRIBUTES = frozenset(
    """T_destination add_module apply bfloat16 buffers call_super_init children compile cpu cuda double dump_patches
    eval extra_repr float forward get_buffer get_extra_state get_parameter get_submodule half ipu load_state_dict
    modules mtia named_buffers named_children named_modules named_parameters parameters register_backward_hook
    register_buffer register_forward_hook register_forward_pre_hook register_full_backward_hook
    register_full_backward_pre_hook register_load_state_dict_post_hook register_load_state_dict_pre_hook
    register_module register_parameter register_state_dict_post_hook register_state_dict_pre_hook requires_grad_
    set_extra_state set_submodule share_memory state_dict to to_empty train training type xpu zero_grad
    logits loss place scaling""".split()  # noqa: SIM905
)


def literal(value: object) -> str:
    """Python for plain data, on one line."""
    if isinstance(value, np.ndarray | np.generic):
        return literal(value.tolist())
    if isinstance(value, Mapping | list | tuple):
        opening, items, closing = _parts(value)
        comma = "," * (isinstance(value, tuple) and len(value) == 1)
        return opening + ", ".join(key + literal(item) for key, item in items) + comma + closing
    if isinstance(value, float) and not math.isfinite(value):
        return "math.nan" if math.isnan(value) else "-" * (value < 0) + "math.inf"
    if isinstance(value, str):
        text = repr(str(value))
        return text if '"' in value else f'"{text[1:-1]}"'
    if value is None or isinstance(value, int | float):
        return repr(value)
    raise TypeError(f"no literal for {type(value).__name__}")


def laid_out(opening: str, value: object, closing: str = "", indent: str = "") -> list[str]:
    """The lines of `opening`, a literal and `closing`, broken where the literal is too long."""
    value = value.tolist() if isinstance(value, np.ndarray) else value
    line = indent + opening + literal(value) + closing
    if len(line) <= WIDTH or not isinstance(value, Mapping | list | tuple):
        return [line]
    start, items, end = _parts(value)
    if any(key or isinstance(item, Mapping | list | tuple) for key, item in items):
        inner = [line for key, item in items for line in laid_out(key, item, ",", indent + "    ")]
    else:
        inner = filled([literal(item) for _, item in items], indent + "    ")
    return [indent + opening + start, *inner, indent + end + closing]


def filled(items: Iterable[str], indent: str) -> list[str]:
    """As many items to a line as fit, each with its comma."""
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + len(item) + 2 <= WIDTH:
            lines[-1] += f" {item},"
        else:
            lines.append(f"{indent}{item},")
    return lines


def wrapped(line: str, indent: str) -> list[str]:
    """A statement that will stand at this indentation. One that is too long is broken inside its widest brackets."""
    if len(indent + line) <= WIDTH:
        return [line]
    depths = list(accumulate((char in "([") - (char in ")]") for char in line))
    closings = [at for at, char in enumerate(line) if char in ")]" and not depths[at]]
    openings = [at + 1 for at, char in enumerate(line) if char in "([" and depths[at] == 1]
    start, end = max(zip(openings, closings, strict=True), key=lambda pair: pair[1] - pair[0], default=(0, 0))
    own = line[: len(line) - len(line.lstrip())]
    if end - start < len(line) // 2:
        head, sign, value = line.partition(" = " if " = " in line else "return ")
        return [f"{head}{sign}(", f"{own}    {value}", f"{own})"] if value else [line]
    inner = [f"{own}    {line[start:end]}"]
    commas = [at for at in range(start, end) if line.startswith(", ", at) and depths[at] == 1]
    if len(indent + inner[0]) > WIDTH and commas:
        inner = [f"{own}    {line[left + 2 : right]}," for left, right in pairwise([start - 2, *commas, end])]
    return [line[:start], *inner, own + line[end:]]


def _parts(
    value: Mapping[object, object] | list[object] | tuple[object, ...],
) -> tuple[str, list[tuple[str, object]], str]:
    if isinstance(value, Mapping):
        return "{", [(f"{literal(key)}: ", item) for key, item in value.items()], "}"
    opening, closing = "[]" if isinstance(value, list) else "()"  # type: ignore[misc, unused-ignore]
    return opening, [("", item) for item in value], closing
