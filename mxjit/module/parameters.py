"""Parameters and statistics that exist before their shapes do, under any names at all."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.parameter import Parameter, UninitializedParameter, is_lazy

from mxjit.backends import torch_private
from mxjit.ir.types import Array


class LazyParameters(torch.nn.Module):
    """Each parameter is registered at once and filled in place, so an optimiser made before then still sees it.

    A statistic is a buffer, which is None until then.
    """

    def __init__(
        self, names: Sequence[str], statistics: Sequence[str], dtype: torch.dtype, device: torch.device | None
    ) -> None:
        super().__init__()
        self._names = (*names, *statistics)
        self._buffers.update(dict.fromkeys(statistics))
        # Holds the dtype and device while no parameter can: a lazy one forgets them when pickled.
        self._like = torch.empty(0, dtype=dtype, device=device)
        self._is_placed = device is not None or not self._like.is_cpu
        for name in names:
            # `register_parameter` would refuse a symbol called `type`, `training` or `loss`.
            self._parameters[name] = UninitializedParameter(dtype=dtype, device=device)  # type: ignore[assignment,call-arg]

    def __setattr__(self, name: str, value: Any) -> None:
        is_symbol = name in vars(self).get("_parameters", ())
        if is_symbol and isinstance(value, Parameter):
            self._parameters[name] = value
        elif name == "training":
            vars(self)[name] = value
        else:
            super().__setattr__(name, value)

    def get_parameter(self, target: str) -> Parameter:
        found = self._parameters.get(target)
        return super().get_parameter(target) if found is None else found

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad  # a lazy parameter refuses the method
        return self

    def _values(self) -> list[Tensor]:
        """In the order of the names. Pruning and parametrisations replace a parameter with an attribute."""
        held: Mapping[str, Any] = self._parameters | self._buffers if self._buffers else self._parameters
        return [held[name] if name in held else getattr(self, name) for name in self._names]

    def _placement(self) -> tuple[torch.dtype, torch.device]:
        like = next((value for value in self._values() if not is_blank(value)), self._like)
        return like.dtype, like.device

    def _follow(self, device: torch.device) -> None:
        """Join a call's inputs on their device, if no device was chosen and no value is held."""
        if not self._is_placed and all(map(is_blank, self._values())):
            self._like = torch.empty(0, dtype=self._like.dtype, device=device)

    def _materialize(self, values: Mapping[str, Array | Tensor]) -> None:
        """Give these values to the parameters and statistics that have none."""
        dtype, device = self._placement()
        with torch.inference_mode(False), torch.no_grad():
            for name, held in (self._parameters | self._buffers).items():
                if not (is_blank(held) and name in values):
                    continue
                value = values[name]
                tensor = value if isinstance(value, Tensor) else torch.tensor(value.copy(), device="cpu")
                if not isinstance(held, UninitializedParameter):
                    self._buffers[name] = tensor.to(device, dtype, copy=True)
                elif _can_become(held, self._like):
                    held.materialize(tensor.shape, device, dtype)
                    held.copy_(tensor)
                else:
                    self._parameters[name] = Parameter(tensor.to(device, dtype, copy=True), held.requires_grad)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        before, self._like = self._like, fn(self._like)
        self._is_placed |= self._like.device != before.device
        # A lazy parameter refuses some conversions, and in others torch would put an ordinary, empty one in its stead.
        aside = {name: each for name, each in self._parameters.items() if each is not None and is_lazy(each)}
        for parameter in aside.values():
            if parameter is not None and _can_become(parameter, self._like):
                parameter.data = self._like.clone()
        self._parameters.update(dict.fromkeys(aside))
        try:
            super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        finally:
            self._parameters.update(aside)
        return self

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        # `torch.load` would refuse a file that holds a lazy parameter.
        for name, value in (self._parameters | self._buffers).items():
            if value is not None and not is_lazy(value) and name not in self._non_persistent_buffers_set:
                destination[prefix + name] = value if keep_vars else value.detach()

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, metadata: Any, strict: bool, missing_keys: list[str], *rest: Any
    ) -> None:
        saved = {name: state_dict.get(prefix + name) for name in self._names}
        tensors = {name: value for name, value in saved.items() if isinstance(value, Tensor)}
        was_blank = all(map(is_blank, self._values()))
        if was_blank and self._like.dtype == torch.float32 and any(t.dtype == torch.float64 for t in tensors.values()):
            self.double()  # rather than round what was saved
        self._materialize(tensors)
        absent: list[str] = []
        super()._load_from_state_dict(state_dict, prefix, metadata, strict, absent, *rest)
        if tensors or not was_blank:  # else one module without values was saved, and is loaded into another
            missing_keys += [*absent, *(prefix + name for name, value in self._buffers.items() if value is None)]


def is_blank(value: Tensor | None) -> bool:
    return value is None or is_lazy(value)


def _can_become(parameter: Tensor, like: Tensor) -> bool:
    """Whether a parameter can move in place: between the CPU and CUDA it can, but not to or from `meta`."""
    return torch_private.can_swap_storage(parameter.data, like)
