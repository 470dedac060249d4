"""The finished runs of a comparison, in a JSON file from which it resumes."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mxjit.comparison.trial import Result, Run, Trial
from mxjit.data import Table
from mxjit.files import check_writable, differences, digest, write_atomically
from mxjit.ir.errors import OptionError

FORMAT = "mxjit-comparison-1"


@dataclass(frozen=True)
class Journal:
    """It belongs to a table and its folds. Formulas and settings may be added, since each run has its own key."""

    path: Path
    identity: Mapping[str, Any]

    def load(self) -> dict[Run, Result]:
        check_writable(self.path)
        if not self.path.exists():
            return {}
        content = _read(self.path)
        if changed := differences(self.identity, content["identity"]):
            raise OptionError(
                f"{self.path} is the checkpoint of another comparison, which differs in: {changed}",
                help="repeat that comparison's command, or delete the file, or name another",
            )
        return {Run(**run): Result(**result) for run, result in content["runs"]}

    def save(self, finished: Mapping[Run, object]) -> None:
        """Failures are left out, and so are tried again."""
        runs = [(asdict(run), asdict(result)) for run, result in finished.items() if isinstance(result, Result)]
        content = {"identity": self.identity, "runs": runs}
        write_atomically(self.path, json.dumps({"format": FORMAT, "sum": _checksum(content), **content}).encode())


def identity_of(trial: Trial) -> dict[str, Any]:
    """What must be equal for two runs' scores to be comparable."""
    truth = trial.judge.truth
    return {
        "seed": trial.seed,
        "the data": digest(_column_digests(truth.samples.table)),
        "the target": digest([*truth.samples.request.targets, *trial.judge.metrics], [truth.target]),
        "the rows or folds": digest([str(len(trial.folds))], (rows for fold in trial.folds for rows in fold)),
    }


def saved_seed(path: Path) -> int | None:
    return int(_read(path)["identity"]["seed"]) if path.exists() else None


def _column_digests(table: Table) -> Iterator[str]:
    for name, column in table.columns.items():
        yield digest([name], [column.cells.values])
        for _, texts in column.cells.texts.pieces() if column.cells.texts is not None else ():
            yield digest(texts)


def _checksum(content: Mapping[str, Any]) -> str:
    return digest([json.dumps([content["identity"], content["runs"]])])


def _read(path: Path) -> dict[str, Any]:
    check_writable(path)
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        if content["format"] == FORMAT and content["sum"] == _checksum(content):
            return content
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        pass
    raise OptionError(f"{path} is not a comparison's checkpoint, or is damaged", help="delete it, or name another file")
