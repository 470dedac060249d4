"""Formulas as modules, each with the PyTorch that a careful author would write, made from the same weights."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import nn
from torch.nn import functional as F

SMALL, LARGE, RECURRENT, LAYERS, DECODER = "Batches of 1 to 32", "Batches of 16,384", "Recurrences", "Layers", "Decoder"


@dataclass(frozen=True)
class Case:
    name: str
    group: str
    formula: str
    # Of one sample.
    shape: tuple[int, ...]
    batches: tuple[int, ...]
    # The module's parameters by name -> the hand-written module.
    by_hand: Callable[..., nn.Module]
    options: dict = field(default_factory=dict)
    # A block in the middle of a network must also pass a gradient back to its input.
    is_inner: bool = False
    # Whether the generator was tuned without looking at it.
    is_held_out: bool = False
    has_same_weights: bool = True
    # The batch's shape -> its inputs.
    inputs: Callable[..., list] = lambda *shape: [torch.randn(shape)]


class Written(nn.Module):
    """Calls `torch.nn.functional` directly, which is quicker than a module for each layer."""

    def __init__(self, *weights):
        super().__init__()
        self.weights = [nn.Parameter(each.detach().clone(memory_format=torch.contiguous_format)) for each in weights]
        for index, weight in enumerate(self.weights):
            self.register_parameter(f"weight{index}", weight)


class Binary(Written):
    def forward(self, x):
        w1, b1, w2, b2 = self.weights
        return torch.sigmoid(F.linear(F.linear(x, w1, b1).relu_(), w2, b2)).squeeze(-1)


class Deep(Written):
    def forward(self, x):
        w1, b1, w2, b2, w3, b3 = self.weights
        return F.linear(F.linear(F.linear(x, w1, b1).relu_(), w2, b2).relu_(), w3, b3).squeeze(-1)


class Classifier(Written):
    def forward(self, x):
        w1, b1, w2, b2 = self.weights
        return F.linear(F.linear(x, w1, b1).tanh_(), w2, b2).softmax(-1)


class GatedBlock(Written):
    def forward(self, x):
        gain, both, down = self.weights
        gate, value = F.linear(F.rms_norm(x, gain.shape, gain, 1e-5), both).chunk(2, -1)
        return torch.addmm(x, F.silu(gate) * value, down.T)


class Highway(Written):
    def forward(self, x):
        both, bias = self.weights
        gate, value = F.linear(x, both, bias).chunk(2, -1)
        return torch.lerp(x, F.gelu(value), gate.sigmoid())


class Peaks(Written):
    def forward(self, x):
        height, centre, width = self.weights
        # With the peaks as the first axis, vectors run along the batch.
        return height @ ((x - centre[:, None]).square() * (-0.5 / width.square())[:, None]).exp()


class Resonances(Written):
    def forward(self, x):
        height, centre, width, base = self.weights
        return height @ (1 + ((x - centre[:, None]) / width[:, None]).square()).reciprocal() + base


class GatedCell(Written):
    def forward(self, x):
        w, b, gates, candidate = self.weights
        h = x.new_zeros(len(x), len(candidate))
        for_gates, for_candidate = F.linear(x.transpose(0, 1), w, b).split([len(gates), len(candidate)], -1)
        for first, second in zip(for_gates.unbind(), for_candidate.unbind(), strict=True):
            z, r = torch.addmm(first, h, gates.T).sigmoid_().chunk(2, -1)
            h = torch.lerp(h, torch.addmm(second, r * h, candidate.T).tanh_(), z)
        return h


class LeakyCell(Written):
    def forward(self, x):
        w, b, u, rate = self.weights
        h, rate = x.new_zeros(len(x), len(u)), rate.sigmoid()
        for drive in F.linear(x.transpose(0, 1), w, b).unbind():
            h = torch.lerp(h, torch.addmm(drive, h, u.T).tanh_(), rate)
        return h


class Decay(Written):
    def forward(self, x):
        a, b = self.weights
        h = torch.zeros_like(x[:, 0])
        for drive in (b * x).unbind(1):
            h = torch.addcmul(drive, a, h)
        return h


class Forgetting(Written):
    def forward(self, x):
        w, b = self.weights
        h, states = torch.zeros_like(x[:, 0]), []
        for step, keep in zip(x.unbind(1), torch.addcmul(b, w, x).sigmoid_().unbind(1), strict=True):
            states.append(h := torch.lerp(step, h, keep))
        return torch.stack(states, 1)


class Decoder(Written):
    def forward(self, x):
        gain, qkv, out, both, down = self.weights
        q, k, v = F.linear(F.rms_norm(x, gain.shape, gain, 1e-5), qkv).unflatten(-1, (3, 8, -1)).permute(2, 0, 3, 1, 4)
        a = x + F.linear(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2), out)
        gate, value = F.linear(F.rms_norm(a, gain.shape, gain, 1e-5), both).chunk(2, -1)
        return a + F.linear(F.silu(gate) * value, down)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(13, 64, batch_first=True), nn.Linear(64, 1)

    def forward(self, x):
        return self.head(self.lstm(x)[1][0][0]).squeeze(-1)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Linear(13, 64), nn.Linear(64, 1)
        self.positions = nn.Parameter(torch.randn(24, 64) * 0.02)
        self.layer = nn.TransformerEncoderLayer(64, 4, 128, dropout=0.0, batch_first=True)

    def forward(self, x):
        return self.head(self.layer(self.embed(x) + self.positions).mean(1)).squeeze(-1)


def stacked(*weights):
    return torch.cat(weights)


BINARY = "y = σ(W₂·ReLU(W₁x+b₁)+b₂)"
CLASSIFIER = "y = softmax(W₂·tanh(W₁x+b₁)+b₂)"
GATED_CELL = """
z_t = σ(W_z x_t + U_z h_{t-1} + b_z)
r_t = σ(W_r x_t + U_r h_{t-1} + b_r)
h_t = (1 - z_t) ⊙ h_{t-1} + z_t ⊙ tanh(W_h x_t + U_h (r_t ⊙ h_{t-1}) + b_h)
y = h_T
"""
DECODER_BLOCK = """
u = RMSNorm(x)
a = x + CausalAttention(u W_Q, u W_K, u W_V, heads=8) W_O
z = RMSNorm(a)
y = a + (SiLU(z W_1) ⊙ (z W_3)) W_2
"""
DECODER_SHAPES = dict.fromkeys(["W_Q", "W_K", "W_V", "W_O"], (512, 512)) | {"W_1": (512, 1408), "W_3": (512, 1408)}


def binary(W_1, b_1, W_2, b_2):
    return Binary(W_1, b_1, W_2, b_2)


def classifier(W_1, b_1, W_2, b_2):
    return Classifier(W_1, b_1, W_2, b_2)


def decoder(W_Q, W_K, W_V, W_O, W_1, W_2, W_3, **gains):
    return Decoder(next(iter(gains.values())), stacked(W_Q.T, W_K.T, W_V.T), W_O.T, stacked(W_1.T, W_3.T), W_2.T)


CASES = [
    Case("mlp", SMALL, BINARY, (13,), (1, 32), binary),
    Case(
        "deep",
        SMALL,
        "y = W₃·ReLU(W₂·ReLU(W₁x+b₁)+b₂)+b₃",
        (13,),
        (1, 32),
        lambda W_1, b_1, W_2, b_2, W_3, b_3: Deep(W_1, b_1, W_2, b_2, W_3, b_3),
    ),
    Case(
        "gated block",
        SMALL,
        "u = RMSNorm(x); y = x + W_3 (SiLU(W_1 u) ⊙ (W_2 u))",
        (64,),
        (1, 32),
        lambda W_1, W_2, W_3, **gain: GatedBlock(*gain.values(), stacked(W_1, W_2), W_3),
        {"hidden": 128},
        is_inner=True,
    ),
    Case(
        "highway",
        SMALL,
        "g = σ(W_g x + b_g); y = g ⊙ GELU(W_h x + b_h) + (1 - g) ⊙ x",
        (50,),
        (8,),
        lambda W_g, b_g, W_h, b_h: Highway(stacked(W_g, W_h), stacked(b_g, b_h)),
        is_inner=True,
        is_held_out=True,
    ),
    Case("mlp", LARGE, BINARY, (13,), (16_384,), binary),
    Case(
        "peaks",
        LARGE,
        r"y = \sum_{k=1}^8 a_k \exp(-(x - \mu_k)^2 / (2 s_k^2))",
        (),
        (16_384,),
        lambda a, mu, s: Peaks(a, mu, s),
    ),
    Case("classifier", LARGE, CLASSIFIER, (20,), (16_384,), classifier, {"hidden": 40, "outputs": 5}, is_held_out=True),
    Case(
        "resonances",
        LARGE,
        r"y = c + \sum_{k=1}^5 a_k / (1 + ((x - m_k) / w_k)^2)",
        (),
        (16_384,),
        lambda a, m, w, c: Resonances(a, m, w, c),
        is_held_out=True,
    ),
    Case(
        "gated",
        RECURRENT,
        GATED_CELL,
        (48, 64),
        (32,),
        lambda W_z, U_z, b_z, W_r, U_r, b_r, W_h, U_h, b_h: GatedCell(
            stacked(W_z, W_r, W_h), stacked(b_z, b_r, b_h), stacked(U_z, U_r), U_h
        ),
        {"outputs": 64},
    ),
    Case("elementwise", RECURRENT, "h_t = a ⊙ h_{t-1} + b ⊙ x_t; y = h_T", (48, 64), (32,), lambda a, b: Decay(a, b)),
    Case(
        "leaky",
        RECURRENT,
        "h_t = (1 - σ(r)) ⊙ h_{t-1} + σ(r) ⊙ tanh(W x_t + U h_{t-1} + b); y = h_T",
        (48, 64),
        (32,),
        lambda W, b, U, r: LeakyCell(W, b, U, r),
        {"outputs": 64},
        is_held_out=True,
    ),
    Case(
        "forgetting",
        RECURRENT,
        "f_t = σ(w ⊙ x_t + b); h_t = f_t ⊙ h_{t-1} + (1 - f_t) ⊙ x_t; y = h",
        (48, 64),
        (32,),
        lambda w, b: Forgetting(w, b),
        is_inner=True,
        is_held_out=True,
    ),
    Case("LSTM", LAYERS, "y = LSTM(x)", (24, 13), (32,), lambda **_: Recurrent(), has_same_weights=False),
    Case("Transformer", LAYERS, "y = Transformer(x)", (24, 13), (32,), lambda **_: Encoder(), has_same_weights=False),
    Case("decoder", DECODER, DECODER_BLOCK, (256, 512), (1, 4), decoder, {"shapes": DECODER_SHAPES}, is_inner=True),
]
