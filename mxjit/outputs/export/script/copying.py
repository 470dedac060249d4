"""Copying from `mxjit.portable` just the code that a model needs. Only our own source passes through here as code."""

from __future__ import annotations

import ast
import re
import symtable
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib.resources import files
from typing import NamedTuple


class Source(NamedTuple):
    """The first line of a module's docstring, and its definitions and imports by the names that they bind."""

    about: str
    # Each with the comment above it.
    definitions: dict[str, str]
    # (the module, or "" for a plain import; what follows `import`). Those from mxjit are left out.
    imports: dict[str, tuple[str, str]]


@cache
def source_of(module: str) -> Source:
    """`module` is a path in the package, such as `script/training`. It is read and not imported, so needs no torch."""
    text = (
        files("mxjit.ir" if module.startswith("solving/") else "mxjit.portable")
        .joinpath(f"{module}.py")
        .read_text("utf-8")
    )
    tree, lines = ast.parse(text), text.splitlines()
    source, previous_end = Source((ast.get_docstring(tree) or "").partition("\n")[0], {}, {}), 0
    for node in tree.body:
        match node:
            case ast.Import() | ast.ImportFrom() if not (origin := getattr(node, "module", "")).startswith("mxjit"):
                source.imports.update({each.asname or each.name: (origin, ast.unparse(each)) for each in node.names})
            case (
                ast.FunctionDef(name=name)
                | ast.ClassDef(name=name)
                | ast.Assign(targets=[ast.Name(id=name)])
                | ast.AnnAssign(target=ast.Name(id=name))
            ):
                source.definitions[name] = "\n".join(lines[previous_end : node.end_lineno]).strip("\n")
        previous_end = node.end_lineno or 0
    return source


def needed(definitions: Mapping[str, str], roots: Iterable[str], settings: Mapping[str, object]) -> dict[str, str]:
    """Every global that the roots come to use, with its definition under these settings, or "" if it has none here."""
    found: dict[str, str] = {}
    pending = list(roots)
    while pending:
        if (name := pending.pop()) not in found:
            text = definitions.get(name, "")
            found[name] = text if isinstance(text, Written) else _specialised(text, settings)
            pending += _globals(found[name])
    return found


class Written(str):
    """Code that the exporter wrote. It holds users' text, so it is never edited."""


def import_lines(imports: Iterable[tuple[str, str]]) -> list[str]:
    """A paragraph for the standard library, and one for the rest."""
    by_origin = defaultdict(set)
    for origin, name in imports:
        by_origin[origin].add(name)
    lines = [f"import {name}" for name in sorted(by_origin.pop("", ()))]
    lines += [f"from {origin} import {', '.join(sorted(names))}" for origin, names in sorted(by_origin.items())]
    standard = [line for line in lines if re.split("[ .]", line)[1] in sys.stdlib_module_names]
    return ["\n".join(group) for group in (standard, [line for line in lines if line not in standard]) if group]


def _globals(source: str) -> Iterator[str]:
    scopes = [symtable.symtable(source, "script", "exec")]
    for scope in scopes:
        scopes += scope.get_children()
        yield from (each.get_name() for each in scope.get_symbols() if each.is_global() and each.is_referenced())


def _specialised(source: str, settings: Mapping[str, object]) -> str:
    """Without the branches that the settings rule out. The text is edited, so that its comments stay."""
    if settings.keys().isdisjoint(re.findall("[A-Z][A-Z_0-9]+", source)):
        return source
    while (edited := next(_edits(source, settings), None)) is not None:
        source = edited
    return re.sub("\n{3,}", "\n\n", source).rstrip()


def _edits(source: str, settings: Mapping[str, object]) -> Iterator[str]:
    """The source with one choice made, for each choice that the settings decide."""
    lines = source.split("\n")
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.IfExp) and (holds := _truth(node.test, settings)) is not None:
            choice, taken = (
                ast.get_source_segment(source, each) for each in (node, node.body if holds else node.orelse)
            )
            yield source.replace(str(choice), str(taken))
        for block in (getattr(node, "body", []), getattr(node, "orelse", [])):
            for branch in block if isinstance(block, list) else ():
                if isinstance(branch, ast.If) and (holds := _truth(branch.test, settings)) is not None:
                    assert not any(
                        lines[each.lineno - 1].lstrip().startswith("elif") for each in (branch, *branch.orelse)
                    )
                    yield "\n".join(_with_branch(lines, block, branch, holds))


def _with_branch(lines: list[str], block: list[ast.stmt], branch: ast.If, holds: bool) -> list[str]:
    taken = branch.body if holds else branch.orelse
    start = branch.test.end_lineno if holds else (branch.body[-1].end_lineno or 0) + 1
    kept = [line.removeprefix("    ") for line in lines[start : taken[-1].end_lineno]] if taken else []
    last = block[-1] if taken and isinstance(taken[-1], ast.Return) else branch
    return lines[: branch.lineno - 1] + kept + lines[last.end_lineno :]


def _truth(test: ast.expr, settings: Mapping[str, object]) -> bool | None:
    """None unless the test is made of settings alone."""
    match test:
        case ast.Name(id=name) if name in settings:
            return bool(settings[name])
        case ast.Compare(ast.Name(id=name), [ast.Eq()], [ast.Constant(value)]) if name in settings:
            return settings[name] == value
        case ast.UnaryOp(ast.Not(), operand) if (holds := _truth(operand, settings)) is not None:
            return not holds
        case ast.BoolOp(op, values) if None not in (each := [_truth(value, settings) for value in values]):
            return all(each) if isinstance(op, ast.And) else any(each)
    return None
