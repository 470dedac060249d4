"""What the browser asks for. Options arrive as the texts of `mxjit train`'s flags, and are read by the same code."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from mxjit.data import Table
from mxjit.fitting.options import FLAGS, Option
from mxjit.ir.errors import OptionError
from mxjit.web.limits import Limits, Refusal
from mxjit.web.uploads import Upload, Uploads

# A flag that takes only a path is not offered.
PAGE_FLAGS = {name: each for name, each in FLAGS.items() if each.kind.metavar != "FILE"}
# Runs are set side by side, so by default they all hold out the same rows.
DEFAULT_TEXTS = {"seed": "0"}


@dataclass(frozen=True)
class Order:
    formula: str
    # By option: the flag's text, once for each time that it is given.
    texts: Mapping[str, tuple[str, ...]]
    data: Upload | None = None
    test: Upload | None = None
    # Options, each with a text, that were given but do not apply.
    aside: tuple[tuple[str, str], ...] = ()

    def __hash__(self) -> int:
        return hash((self.formula, self.data))

    def options(self) -> dict[str, Any]:
        """Keywords for `fit`, but for a test file."""
        return {name: _value(PAGE_FLAGS[name], texts) for name, texts in self.texts.items()}

    def without(self, choices: Collection[tuple[str, str]]) -> Order:
        given = [(name, text) for name, texts in self.texts.items() for text in texts]
        kept = {
            name: tuple(text for text in texts if (name, text) not in choices) for name, texts in self.texts.items()
        }
        aside = (*self.aside, *(each for each in given if each in choices))
        return replace(self, texts={name: texts for name, texts in kept.items() if texts}, aside=aside)

    def table(self) -> Table:
        if self.data is None:
            raise OptionError("there is no data to fit", help="choose a file, or an example")
        return self.data.parsed(self.options().get("read")).table

    def command(self) -> str:
        """The same run, for a POSIX shell in the folder that holds the data."""
        flags = [word for name, texts in self.texts.items() for word in PAGE_FLAGS[name].arguments(texts)]
        flags += ["--test", _as_path(self.test)] if self.test else []
        arguments = [self.formula, *([_as_path(self.data)] if self.data else [])]
        words = [*flags, "--", *arguments] if self.formula.startswith("-") else [*arguments, *flags]
        return shlex.join(["mxjit", "train", *words])


def order_of(body: Mapping[str, Any], uploads: Uploads, limits: Limits) -> Order:
    formula = entry(body, "formula", str, "")
    if len(formula) > limits.formula_length:
        raise Refusal(413, f"the formula is longer than the page's limit of {limits.formula_length:,} characters")
    given = dict(_given(entry(body, "options", dict, {})))
    texts = given | {name: (text,) for name, text in DEFAULT_TEXTS.items() if name not in given}
    data, test = (uploads[key] if (key := entry(body, name, str, "")) else None for name in ("data", "test"))
    if test and "test" in texts:
        raise OptionError("test is both a share and a file", help="leave one of them out")
    return Order(formula, texts, data, test)


def entry(body: Mapping[str, Any], name: str, kind: type, default: object) -> Any:
    value = default if body.get(name) is None else body[name]
    if not isinstance(value, kind):
        raise Refusal(422, f"the request's {name} must be of type {kind.__name__}")
    return value


def _given(options: Mapping[str, object]) -> Iterator[tuple[str, tuple[str, ...]]]:
    for name, value in options.items():
        if name not in PAGE_FLAGS:
            raise OptionError(f"the page has no option called {name}", help=f"it has {', '.join(PAGE_FLAGS)}")
        # A run lists the texts of every option, and what it gives out must go back in.
        texts = value if isinstance(value, list) and (PAGE_FLAGS[name].kind.repeats or len(value) == 1) else [value]
        if not all(isinstance(text, str) for text in texts):
            raise Refusal(422, f"the option {name} must be text, as it would be after {PAGE_FLAGS[name].flags[0]}")
        if any(texts):
            yield name, tuple(str(text) for text in texts if text)


def _value(option: Option, texts: tuple[str, ...]) -> object:
    value = option.parsed(texts)
    if "FILE" in option.kind.metavar and isinstance(value, str):
        hint = "give a share such as 0.2, or upload the file"
        raise OptionError(f"on the page, {option.name} cannot name a file", help=hint)
    return value


def _as_path(upload: Upload) -> str:
    """Spelt so that it cannot be taken for a flag, a share or a home folder."""
    return upload.name if upload.name[0].isalpha() else f"./{upload.name}"
