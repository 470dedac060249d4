"""What is timed: each formula with its sizes and its hand-written PyTorch and JAX twins."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from torch import nn

from benchmarks import jax_models, torch_models
from benchmarks.scripts import (
    line,
    linear,
    logistic,
    lstm,
    mlp_binary,
    mlp_regression,
    mlp_softmax,
    parabola,
    softmax,
    transformer,
)

FEATURES, CLASSES, STEPS = 13, 3, 24
DIGITS, FACTORS = 10, 32


@dataclass(frozen=True)
class Workload:
    name: str
    formula: str
    loss: str
    # Of one sample of x.
    shape: tuple[int, ...]
    torch_model: Callable[[], nn.Module]
    # (the torch model's state_dict, x) -> the same logits.
    jax_model: Callable
    batches: int = 256
    batch_size: int = 32
    hidden: int = 64
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    classes: int = CLASSES
    # The inputs that are looked up, each with the rows of its tables. They are the columns of x.
    levels: dict[str, int] = field(default_factory=dict)

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        """Noisy targets, so that gradients never vanish however long the timing runs."""
        rng, rows = np.random.default_rng(0), self.batches * self.batch_size
        if self.levels:
            x = rng.integers(list(self.levels.values()), size=(rows, len(self.levels)))
            return x, (x[:, 0] % 2 + rng.normal(size=rows)).astype(np.float32)
        x = rng.normal(size=(rows, *self.shape))
        signal = x.reshape(rows, -1)[:, -1] + rng.normal(size=rows)
        edges = {"bce": [0], "cross_entropy": [-0.6, 0.6]}.get(self.loss)
        return x.astype(np.float32), (np.digitize(signal, edges) if edges else signal).astype(np.float32)


def tabular(name, formula, loss, model, jax_model, **options) -> Workload:
    sizes = (FEATURES, CLASSES) if loss == "cross_entropy" else (FEATURES,)
    return Workload(name, formula, loss, (FEATURES,), lambda: model(*sizes), jax_model, **options)


def sequential(name, formula, model, jax_model) -> Workload:
    return Workload(name, formula, "bce", (STEPS, 1), model, jax_model, batches=32)


def convolutional(name, normalises):
    norm = "BatchNorm" if normalises else ""
    formula = f"""
    h = MaxPool(ReLU({norm}(Conv(x, 16, 3, padding=1))), 2)
    g = MaxPool(ReLU({norm}(Conv(h, 32, 3, padding=1))), 2)
    y = softmax(W flatten(g) + b)
    """
    model = partial(torch_models.CNN, DIGITS, normalises)
    return Workload(name, formula, "cross_entropy", (1, 8, 8), model, jax_models.cnn, batches=64, classes=DIGITS)


def recommending(name, size):
    return Workload(
        name,
        "r = μ + a_u + b_i + q_iᵀ p_u",
        "squared",
        (),
        partial(torch_models.Recommender, size, size, FACTORS),
        jax_models.recommender,
        batches=1024,
        shapes=dict.fromkeys("pq", (size, FACTORS)),
        levels=dict.fromkeys("ui", size),
    )


DEEP = "y = W₃·ReLU(W₂·ReLU(W₁x+b₁)+b₂)+b₃"
GRU = r"""
z_t = σ(W_z x_t + U_z h_{t-1} + b_z)
r_t = σ(W_r x_t + U_r h_{t-1} + b_r)
n_t = tanh(W_n x_t + b_n + r_t ⊙ (U_n h_{t-1} + c_n))
h_t = (1 - z_t) ⊙ n_t + z_t ⊙ h_{t-1}
y = σ(V h_T + b)
"""

STANDARD = [
    Workload("1", "y = mx + b", "squared", (), line.Model, jax_models.line),
    Workload("2", "y = ax² + bx + c", "squared", (), parabola.Model, jax_models.parabola),
    tabular("3", "y = Wx + b", "squared", linear.Model, jax_models.linear),
    tabular("4", "y = σ(Wx + b)", "bce", logistic.Model, jax_models.linear),
    tabular("5", "y = softmax(Wx + b)", "cross_entropy", softmax.Model, jax_models.linear),
    tabular("6", "y = σ(W₂·ReLU(W₁x+b₁)+b₂)", "bce", mlp_binary.Model, jax_models.mlp),
    tabular("7", DEEP, "squared", mlp_regression.Model, jax_models.mlp),
    tabular("8", "y = softmax(W₂·ReLU(W₁x+b₁)+b₂)", "cross_entropy", mlp_softmax.Model, jax_models.mlp),
    sequential("9", "y = LSTM(x)", lstm.Model, jax_models.lstm),
    sequential("10", "y = Transformer(x)", lambda: transformer.Model(STEPS), jax_models.transformer),
]
OTHERS = [
    tabular("gated", "y = W₃(SiLU(W₁x+b₁) ⊙ (W₂x+b₂)) + b₃", "squared", torch_models.Gated, jax_models.gated),
    sequential("gru", GRU, torch_models.GRU, jax_models.gru),
    tabular(
        "rbf",
        r"y = \sum_k w_k \exp(-\gamma_k^2 \sum_j (x_j - C_{kj})^2) + b",
        "squared",
        torch_models.RBF,
        jax_models.rbf,
        shapes={"C": (64, FEATURES)},
    ),
    tabular(
        "7-wide",
        DEEP,
        "squared",
        lambda features: mlp_regression.Model(features, 512),
        jax_models.mlp,
        hidden=512,
        batch_size=512,
        batches=16,
    ),
]
WHOLE_MODELS = [
    convolutional("cnn", normalises=False),
    convolutional("cnn-bn", normalises=True),
    recommending("ratings-1k", 1000),
    recommending("ratings-100k", 100_000),
]
WORKLOADS = [*STANDARD, *OTHERS, *WHOLE_MODELS]
