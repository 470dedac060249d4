"""The parts of a script that are the same for many models, and the choice among them.

In a template, `#? flag` or `#? not flag` at the end of a line keeps that line only then. On a line of its own,
it does so for the whole definition below. Users' text never passes through here.
"""

from __future__ import annotations

import re
import symtable
from collections.abc import Collection, Iterable, Iterator
from importlib.resources import files

_TEMPLATES = ("predicting", "training", "running")
_CONDITION = re.compile(r" *#\? (.*)")
_STANDARD_MODULES = ("argparse", "base64", "copy", "csv", "math", "re", "sys", "unicodedata", "warnings")
_IMPORTS = (
    {name: f"import {name}" for name in _STANDARD_MODULES},
    {
        "np": "import numpy as np",
        "pd": "import pandas as pd",
        "torch": "import torch",
        "F": "import torch.nn.functional as F",
        "nn": "from torch import nn",
    },
)


def definitions(flags: Collection[str]) -> dict[str, str]:
    """The templates' functions by name, as they are under these flags."""
    found = {}
    texts = (files(__package__).joinpath(f"{name}.template").read_text("utf-8") for name in _TEMPLATES)
    for block in (block for text in texts for block in text.strip().split("\n\n\n")):
        lines = block.splitlines()
        if not _CONDITION.match(lines[0]) or _holds(lines.pop(0), flags):
            kept = [_CONDITION.sub("", line) for line in lines if _holds(line, flags)]
            found[kept[0].removeprefix("def ").partition("(")[0]] = "\n".join(kept)
    return found


def _holds(line: str, flags: Collection[str]) -> bool:
    condition = _CONDITION.search(line)
    terms = condition[1].split(" and ") if condition else []
    return all((term.removeprefix("not ") in flags) != term.startswith("not ") for term in terms)


def needed(parts: dict[str, str], roots: Iterable[str]) -> tuple[dict[str, str], list[str]]:
    """The parts that the roots use, in their order, and the imports for them."""
    used: set[str] = set()
    pending = list(roots)
    while pending:
        if (name := pending.pop()) not in used:
            used.add(name)
            pending += _globals(parts.get(name, ""))
    groups = ("\n".join(line for name, line in group.items() if name in used) for group in _IMPORTS)
    return {name: text for name, text in parts.items() if name in used}, list(filter(None, groups))


def _globals(source: str) -> Iterator[str]:
    scopes = [symtable.symtable(source, "script", "exec")]
    for scope in scopes:
        scopes += scope.get_children()
        yield from (each.get_name() for each in scope.get_symbols() if each.is_global() and each.is_referenced())
