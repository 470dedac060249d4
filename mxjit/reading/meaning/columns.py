"""Which symbols of a formula stand for which columns of a table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace

from mxjit.ir.errors import FormulaError, Span, nearest
from mxjit.language import tree
from mxjit.reading.meaning.evidence import COEFFICIENTS, FEATURES, is_word
from mxjit.reading.meaning.references import Definition, stem
from mxjit.reading.options import Options
from mxjit.reading.rules import Guess

_ROW_LETTERS = frozenset("cdgijkmnprsty")


class UnknownInputError(FormulaError):
    """No symbol names a column, and any of `candidates` might be meant for one."""

    candidates: Sequence[str] = ()


def with_other_spellings(options: Options, formula: tree.Formula) -> Options:
    """The options, where `C_e` also finds a column Ce, and `TV` a column tv."""
    if not options.headers:
        return options
    names = {name for node in tree.walk(formula) if (name := tree.name_of(node)) and name[1:]}
    unread = {name: header for name, header in options.headers.items() if name not in names}
    folded = {name.casefold(): header for name, header in unread.items()}
    found = {
        name: header
        for name in sorted(names - options.known)
        if (
            header := unread.get(name.replace("_", ""))
            or (name.isupper() and name.isalpha() and folded.get(name.casefold()))
        )
    }
    return replace(options, headers={**options.headers, **found})


def target_of(result: Definition, options: Options) -> str | None:
    names = [result.name, *result.aliases]
    names += [name.replace("_hat", "", 1) for name in names]
    names += [name.rpartition("_")[0] for name in names if _has_row_label(name)]
    known = {**options.headers, **options.columns}
    folded = {name.casefold(): header for name, header in known.items()}
    exact = next((known[name] for name in names if name in known), None)
    return exact or next(
        (folded[name.casefold()] for name in names if name.casefold() in folded and (len(name) > 1 or name in "yY")),
        None,
    )


def further_columns(
    free: Set[str], result: Definition, options: Options, target: str | None, guesses: list[Guess]
) -> dict[str, str]:
    """The columns of symbols that are not called after them."""
    return _of_rows(free, result, options, target, guesses) or _by_position(free, result, options, target, guesses)


def _of_rows(
    free: Set[str], result: Definition, options: Options, target: str | None, guesses: list[Guess]
) -> dict[str, str]:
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
            guesses.append(Guess(f"{name} is the column {header}", "rename it to learn it", result.span, warn=alone))
    return columns


def _has_row_label(name: str) -> bool:
    """Whether the name ends in a few small letters that may only say which row it is in, as `Revenue_ct` does."""
    label = name.rpartition("_")[2]
    return label != name and len(label) < 5 and set(label) <= _ROW_LETTERS


def _by_position(
    free: Set[str], result: Definition, options: Options, target: str | None, guesses: list[Guess]
) -> dict[str, str]:
    """`x_1, x_2, x_3` are the features in their order, if there are just three and nothing else reads any."""
    features = [header for name, header in options.headers.items() if name == header != target]
    if not features[1:] or target is None or not free.isdisjoint([*options.known, *FEATURES]):
        return {}
    for letter in FEATURES:
        names = [f"{letter}_{number}" for number in range(1, len(features) + 1)]
        if {name for name in free if stem(name) == letter} == set(names):
            chosen = f"{', '.join(names)} are the columns {', '.join(features)}"
            guesses.append(Guess(chosen, "map them with columns=… for another order", result.span, warn=True))
            return dict(zip(names, features, strict=True))
    return {}


def readers(
    free: Mapping[str, Span], result: Definition, options: Options, target: str | None, guesses: list[Guess]
) -> list[str]:
    """The symbols that read a column. One that is called like a coefficient is never taken or left unnoticed."""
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
                guesses.append(
                    Guess(
                        f"{name} is a parameter, though the target has that name", "rename one of them", span, warn=True
                    )
                )
        elif stem(name) in COEFFICIENTS and vector:
            guesses.append(
                Guess(
                    f"{name} is a parameter, not the column {header}",
                    f"pass columns={{'{name}': …}} to read the column",
                    span,
                    warn=True,
                )
            )
        else:
            chosen.append(name)
            if stem(name) in COEFFICIENTS and (features or ("t" in free and "t" in options.headers)):
                guesses.append(
                    Guess(
                        f"{name} is the column {header}, not a parameter",
                        "rename it, or pass inputs=[…], to learn it",
                        span,
                        warn=True,
                    )
                )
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
