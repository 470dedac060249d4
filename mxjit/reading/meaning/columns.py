"""Which symbols of a formula stand for which columns of a table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace

from mxjit.ir.errors import FormulaError, Span, nearest
from mxjit.language import tree
from mxjit.reading.meaning.evidence import is_word
from mxjit.reading.meaning.references import Definition, stem
from mxjit.reading.names import COEFFICIENTS, FEATURES
from mxjit.reading.options import Options
from mxjit.reading.rules import ROLE, guess, rule

_ROW_LETTERS = frozenset("cdgijkmnprsty")


class UnknownInputError(FormulaError):
    """No symbol names a column, and any of `candidates` might be meant for one."""

    candidates: Sequence[str] = ()


@rule(ROLE, "y = a C_e", "y = a C_e", leaves="y = a Ce", headers=["Ce", "y"], then={"columns": {"C_e": "Ce"}})
def column_spelt_otherwise(options: Options, formula: tree.Formula) -> Options:
    """A symbol finds a column that lacks its underscore or, if it is all capitals, differs in case: Ce, tv."""
    if not options.headers:
        return options
    names = {name: node.span for node in tree.walk(formula) if (name := tree.name_of(node)) and name[1:]}
    unread = {name: header for name, header in options.headers.items() if name not in names}
    folded = {name.upper(): header for name, header in unread.items() if name.isalpha()}
    found = {}
    for name in sorted(names.keys() - options.known):
        if header := unread.get(name.replace("_", "")) or folded.get(name):
            guess(f"{name} is the column {header}", "rename it to learn it", names[name])
            found[name] = header
    return replace(options, headers={**options.headers, **found})


def target_of(result: Definition, options: Options) -> str | None:
    names = [result.name, *result.aliases]
    names += [name.replace("_hat", "", 1) for name in names]
    names += [name.rpartition("_")[0] for name in names if _has_row_label(name)]
    known = {**options.headers, **options.columns}
    folded = {name.casefold(): header for name, header in known.items()}
    loose = (folded.get(name.casefold()) for name in names if len(name) > 1 or name in "yY")
    return next(filter(None, (*map(known.get, names), *loose)), None)


def further_columns(free: Set[str], result: Definition, options: Options, target: str | None) -> dict[str, str]:
    """The columns of symbols that are not called after them."""
    return _column_with_row_label(free, result, options, target) or _columns_in_order(free, result, options, target)


@rule(ROLE, "y = a D_s", "y = a D_s", leaves="y = a D_0 D", headers=["D", "y"], then={"columns": {"D_s": "D"}})
def _column_with_row_label(free: Set[str], result: Definition, options: Options, target: str | None) -> dict[str, str]:
    """`D_st` reads the column D, if that is all that the formula says of D."""
    bases = {name: name.rpartition("_")[0] for name in free if _has_row_label(name) and name not in options.named}
    uses = Counter([*bases.values(), *free])
    columns = {}
    for name, base in bases.items():
        header = options.headers.get(base)
        if header not in (None, target) and uses[base] == 1 and name not in options.headers:
            columns[name] = options.headers[base]
            # A coefficient such as K_c may share its letter with a column by chance.
            alone = not _has_row_label(result.name) and not result.indices and not is_word(name)
            guess(f"{name} is the column {header}", "rename it to learn it", result.span, warn=alone)
    return columns


def _has_row_label(name: str) -> bool:
    """Whether the name ends in a few small letters that may only say which row it is in, as `Revenue_ct` does."""
    label = name.rpartition("_")[2]
    return label != name and len(label) < 5 and set(label) <= _ROW_LETTERS


@rule(
    ROLE, "y = x_1/x_2", "y = x_1/x_2", leaves="y = u/v", headers=[*"uvy"], then={"columns": {"x_1": "u", "x_2": "v"}}
)
def _columns_in_order(free: Set[str], result: Definition, options: Options, target: str | None) -> dict[str, str]:
    """`x_1, x_2, x_3` are the features in their order, if there are just three and nothing else reads any."""
    features = [header for name, header in options.headers.items() if name == header != target]
    if not features[1:] or target is None or not free.isdisjoint([*options.values, *FEATURES]):
        return {}
    for letter in FEATURES:
        names = [f"{letter}_{number}" for number in range(1, len(features) + 1)]
        if {name for name in free if stem(name) == letter} == set(names):
            chosen = f"{', '.join(names)} are the columns {', '.join(features)}"
            guess(chosen, "map them with columns=… for another order", result.span, warn=True)
            return dict(zip(names, features, strict=True))
    return {}


@rule(ROLE, "y = W x + b", "y = W x + b", leaves="y = W x + c", headers=[*"aby"], then={"inputs": ["x"]})
def coefficient_or_column(
    free: Mapping[str, Span], result: Definition, options: Options, target: str | None
) -> list[str]:
    """A letter such as b reads the column of its name, unless x stands for all the columns or it is the target."""
    features = [name for name in FEATURES if name in free]
    vector = any(name not in options.headers and name not in options.columns for name in features)
    chosen = []
    for name, span in free.items():
        header = options.headers.get(name)
        if name in options.columns or (header is not None and name in result.arguments and header != target):
            chosen.append(name)
        elif header is None or name in result.coefficients or header in options.columns.values():
            continue
        elif header == target:
            if name not in (*features, *result.arguments):
                otherwise = f"rename one of them, or write the equation as 0 = … to solve it for {name}"
                guess(f"{name} is a parameter, though the target has that name", otherwise, span, warn=True)
        elif stem(name) in COEFFICIENTS and vector:
            otherwise = f"pass columns={{'{name}': …}} to read the column"
            guess(f"{name} is a parameter, not the column {header}", otherwise, span, warn=True)
        else:
            chosen.append(name)
            if stem(name) in COEFFICIENTS and (features or ("t" in free and "t" in options.headers)):
                otherwise = "rename it, or pass inputs=[…], to learn it"
                guess(f"{name} is the column {header}, not a parameter", otherwise, span, warn=True)
    return chosen


def unknown_input(free: Sequence[str], likeliest: str, options: Options) -> UnknownInputError:
    headers = list(dict.fromkeys(reversed(list(options.headers.values()))))[::-1]
    name, header = next(((name, header) for name in free if (header := _meant(name, headers))), (likeliest, "HEADER"))
    error = UnknownInputError(
        f"none of {', '.join(free[:12])} is a column; the columns are {', '.join(headers[:12])}",
        help=f"map one, as in columns={{{name!r}: {header!r}}} (--column '{name}={header}')",
    )
    error.candidates = free[:12]
    return error


def _meant(name: str, headers: Sequence[str]) -> str | None:
    """The header that a symbol misspells, or of which it is one word."""
    by_word = (header for header in headers if len(name) > 1 and name.casefold() in header.casefold().split())
    return nearest(name, headers, 0.8) or next(by_word, None)
