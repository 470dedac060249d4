"""The types of what the exporter writes for each model."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch
from torch import nn

Array: TypeAlias = np.ndarray
Table: TypeAlias = pd.DataFrame | Mapping[str, Any]


class Model(nn.Module):
    scaling: dict[str, Any]
    # That of its group in GROUPS.
    place: int
    logits: Callable[..., torch.Tensor]
    loss: Callable[..., torch.Tensor]


_unwritten: Any = None
prepare: Callable[..., dict[str, torch.Tensor]] = _unwritten
losses: Callable[..., torch.Tensor] = _unwritten
transformed: Callable[[torch.Tensor], torch.Tensor] = _unwritten
untransformed: Callable[[torch.Tensor], torch.Tensor] = _unwritten
LEVELS: dict[str, Any] = {}
UNTRAINED: dict[str, Any] = {}
START: dict[str, Any] = {}
WEIGHTS: dict[str, Any] = {}
