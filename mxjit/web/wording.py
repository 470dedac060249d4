"""Advice spells an option as Python or the shell takes it. On the page it is a menu, or a field under Options."""

from __future__ import annotations

import re
from collections.abc import Collection

from mxjit.fitting.options import FLAGS

_BY_FLAG = {flag: name for name, each in FLAGS.items() for flag in each.flags}
_NAME, _FLAG = "|".join(FLAGS), "|".join(sorted(_BY_FLAG, key=len, reverse=True))
# Not a word or a number: `sequence=False` and `hidden=8` are also arguments of layers, written in the formula.
_VALUE = r"""…|N\b|\{[^{}]{0,200}\}|\[[^\[\]]{0,200}\]|'[^']{0,200}'|0(?![\w.])"""
_SPELLINGS = [
    re.compile(rf"(?P<verb>\bpass )?(?<![\w(-]){spelling}")
    for spelling in (
        rf"(?P<flag>{_FLAG}) (?P<value>\S+) \(in Python, \w+=(?:{_VALUE})\)",
        rf"(?:{_NAME})(?:=(?:{_VALUE}))? \((?P<flag>{_FLAG})(?: (?P<value>'[^']{{0,200}}'|[^()]{{0,200}}))?\)",
        rf"(?P<name>{_NAME})=(?P<value>{_VALUE})",
        rf"`(?P<name>{_NAME})`",
        rf"(?P<flag>{_FLAG})(?![\w-])(?: (?P<value>[A-Z]\S*|\w+=\S+))?",
    )
]
# What only Python can do.
_INSTEAD = {
    "load it with pandas and pass the DataFrame": "save its table as CSV",
    "pass wide data as a dict with a 2-D array": "wide data can be fitted from Python, as a 2-D array",
}


def for_page(text: str, menus: Collection[str] = ()) -> str:
    """`menus` are the symbols that have a menu of columns."""

    def control(found: re.Match[str]) -> str:
        parts = found.groupdict()
        return ("use " if found["verb"] else "") + _control(
            parts.get("name") or _BY_FLAG[found["flag"]], _as_typed(parts.get("value") or ""), menus
        )

    for spelling in _SPELLINGS:
        text = spelling.sub(control, text)
    for python, page in _INSTEAD.items():
        text = text.replace(python, page)
    return text


def _control(name: str, value: str, menus: Collection[str]) -> str:
    if name == "target":
        return "the Target menu"
    if name == "columns" and (symbol := value.partition("=")[0]) in menus:
        return f"the menu “Input {symbol}”"
    field = f"Options › {FLAGS[name].flags[0].removeprefix('--').replace('-', ' ')}"
    return f"{field} ({value})" if value.strip("…N") else field


def _as_typed(value: str) -> str:
    """`{'W': ()}` is typed `W=`, and `['a', 'b']` is `a, b`."""
    if value.startswith(("{", "[")):
        return re.sub(r"""['"()]""", "", value[1:-1].replace(": ", "=", 1))
    return value.strip("'")
