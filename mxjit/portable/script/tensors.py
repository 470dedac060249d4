"""What torch lacks."""

import base64
import math

import numpy as np
import torch
from torch import nn

from mxjit.portable.script.declared import Array


def kaiming(shape: tuple[int, ...], fan_in: int) -> nn.Parameter:
    """A parameter that starts as those of nn.Linear do."""
    bound = 1 / math.sqrt(fan_in)
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


def xavier(shape: tuple[int, ...], fan_in: int, fan_out: int) -> nn.Parameter:
    bound = math.sqrt(6 / (fan_in + fan_out))
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


def gamma(x: torch.Tensor) -> torch.Tensor:
    sign = torch.where(x == x.floor(), math.nan, torch.sign(torch.sin(math.pi * x)))
    return torch.exp(torch.lgamma(x)) * torch.where(x < 0, sign, 1.0)


def inverse(matrices: torch.Tensor) -> torch.Tensor:
    """NaN for a singular matrix, where torch.linalg.inv would fail the whole batch."""
    result, singular = torch.linalg.inv_ex(matrices)
    return torch.where((singular != 0)[..., None, None], math.nan, result)


def unpack(shape: tuple[int, ...], dtype: str, text: str) -> Array:
    return np.frombuffer(base64.b64decode(text), dtype).reshape(shape)
