"""The PyTorch that a module is timed against."""

from __future__ import annotations

import importlib.util
import itertools
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from mxjit.ir.errors import OptionError, suggestion
from mxjit.module.model import FormulaModule

_numbers = itertools.count()


def exported(model: FormulaModule) -> nn.Module:
    """The model as its exported script has it."""
    with tempfile.TemporaryDirectory(prefix="mxjit-") as folder:
        model.export(path := Path(folder) / "exported.py")
        peer: nn.Module = _imported(path).load()
    return peer.train(model.training)


def _named(place: str) -> Callable[..., Tensor]:
    """A module or function. A class is called without arguments."""
    file, _, name = place.rpartition(":")
    if not (file.endswith(".py") and name):
        raise OptionError(f"against must be like file.py:Model, not {place!r}")
    if not Path(file).is_file():
        raise OptionError(f"there is no file {file}")
    sys.path.insert(0, str(Path(file).resolve().parent))  # as when Python runs it
    with _blamed(f"{file} could not be imported"):
        callables = {key: each for key, each in vars(_imported(Path(file))).items() if callable(each)}
    if name not in callables:
        own = [key for key in callables if not key.startswith("_")]
        raise OptionError(f"{file} has no module or function called {name}", help=suggestion(name, own, "names"))
    with _blamed(f"{name}() failed", f"make the module in {file}, as in model = {name}(...), and name that"):
        found: Callable[..., Tensor] = callables[name]() if isinstance(callables[name], type) else callables[name]
    return found


def for_model(place: str, model: FormulaModule) -> Callable[..., Tensor]:
    """The peer at `file.py:Name`, with the model's weights if its own have the same names and shapes."""
    if isinstance(peer := _named(place), nn.Module):
        peer.to(*reversed(model._placement()))  # type: ignore[call-overload]
        ours, theirs = ({name: value.shape for name, value in each.state_dict().items()} for each in (model, peer))
        if ours == theirs:
            peer.load_state_dict(model.state_dict())
    return peer


def why_incomparable(model: FormulaModule, peer: Callable[..., Tensor], inputs: Sequence[Tensor]) -> str | None:
    """What would make a difference between their results meaningless. The weights may be arranged in any way."""
    with torch.enable_grad():
        with _blamed("the peer failed on these inputs"):
            given, again = peer(*inputs), peer(*inputs)
        if not all(isinstance(each, Tensor) for each in results_of(given)):
            raise OptionError(f"the peer must return a tensor or a tuple of them, not {type(given).__name__}")
        ours, theirs = results_of(model(*inputs)), results_of(given)
    if [each.squeeze().shape for each in ours] != [each.squeeze().shape for each in theirs]:
        first, second = (", ".join(str(tuple(each.shape)) for each in side) for side in (ours, theirs))
        return f"the results have the shapes {first} and {second}"
    if not all(map(_same, (*theirs, *ours), (*results_of(again), *results_of(model(*inputs))))):
        return "the results are random"
    own = [each for each in leaves_of(theirs) if not any(each is x for x in inputs)]
    weights = {*own, *(peer.parameters() if isinstance(peer, nn.Module) else ())}
    same = _same(_values([*model.parameters()]), _values([*weights]))
    return None if same else "the two do not have the same weights"


def results_of(returned: Any) -> tuple[Tensor, ...]:
    return tuple(returned) if isinstance(returned, tuple | list) and returned else (returned,)


def leaves_of(results: Sequence[Tensor]) -> list[Tensor]:
    """What a backward pass from here would reach, which serves for functions as well as modules."""
    seen, pending = {}, [result.grad_fn for result in results]
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen[node] = getattr(node, "variable", None)
            pending += [following for following, _ in node.next_functions]
    return [leaf for leaf in seen.values() if leaf is not None]


@contextmanager
def buffers_kept(peer: object) -> Iterator[None]:
    """Calls in training mode move running statistics."""
    kept = [(each, each.clone()) for each in peer.buffers()] if isinstance(peer, nn.Module) else []
    try:
        yield
    finally:
        for buffer, value in kept:
            buffer.data.copy_(value)


def _values(weights: Sequence[Tensor]) -> Tensor:
    """In order. Zeros are left out, since a bias that one side lacks may be zero on the other."""
    values = torch.cat([torch.zeros(1), *(each.detach().flatten().cpu().float() for each in weights)])
    return values[values != 0].sort().values


def _same(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and torch.allclose(first, second, rtol=1e-5, atol=1e-7, equal_nan=True)


def _imported(path: Path) -> ModuleType:
    """Under a name of its own, by which `torch.compile` finds its globals."""
    spec = importlib.util.spec_from_file_location(f"mxjit_peer_{next(_numbers)}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextmanager
def _blamed(what: str, help: str | None = None) -> Iterator[None]:
    """The user's code may raise anything."""
    try:
        yield
    except Exception as error:
        raise OptionError(f"{what}: {type(error).__name__}: {error}", help=help) from error
