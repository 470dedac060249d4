"""The whole models of examples/, each with the PyTorch that a careful author would write, on the same weights."""

from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F

from benchmarks.module_cases import Case, Written

GPT2, WHOLE = "GPT-2", "Whole models"
EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
VOCABULARY, USERS, ITEMS = 50_257, 6_040, 3_706


def attended(q, k, v, width):
    heads = (each.unflatten(-1, (-1, width)).transpose(1, 2) for each in (q, k, v))
    mixed = F.scaled_dot_product_attention(*heads, is_causal=True, enable_gqa=q.shape != k.shape)
    return mixed.transpose(1, 2).flatten(2)


def in_layers(kind, *stacks):
    """Each layer has parameters of its own."""
    return nn.ModuleList(kind(*weights) for weights in zip(*stacks, strict=True))


class Gpt2Block(Written):
    """Its matrices are (inputs, outputs), as in the formula and the published weights."""

    def forward(self, h):
        gain_1, shift_1, qkv, b_qkv, out, b_out, gain_2, shift_2, up, b_up, down, b_down = self.weights
        q, k, v = F.linear(F.layer_norm(h, gain_1.shape, gain_1, shift_1), qkv.T, b_qkv).chunk(3, -1)
        h = h + F.linear(attended(q, k, v, 64), out.T, b_out)
        inner = F.linear(F.layer_norm(h, gain_2.shape, gain_2, shift_2), up.T, b_up)
        return h + F.linear(F.gelu(inner, approximate="tanh"), down.T, b_down)


class Gpt2(Written):
    def __init__(self, E, P, W_qkv, b_qkv, W_o, b_o, W_up, b_up, W_down, b_down, **norms):
        first, second, last = ([norms[f"layernorm_{at}_{part}"] for part in ("gamma", "beta")] for at in "12f")
        super().__init__(E, P, *last)
        self.blocks = in_layers(Gpt2Block, *first, W_qkv, b_qkv, W_o, b_o, *second, W_up, b_up, W_down, b_down)

    def forward(self, x):
        tokens, positions, gain, shift = self.weights
        h = F.embedding(x, tokens) + positions[: x.shape[1]]
        for block in self.blocks:
            h = block(h)
        return F.linear(F.layer_norm(h, gain.shape, gain, shift), tokens)


class Llama(Written):
    def __init__(self, W_q, W_k, W_v, W_o, W_gate, W_up, W_down, **gains):
        super().__init__(*gains.values(), *(each.T for each in (W_q, W_k, W_v, W_o, W_gate, W_up, W_down)))
        angles = torch.arange(1024.0)[:, None, None] * 10_000 ** (-torch.arange(32) / 32)
        self.register_buffer("turns", torch.polar(torch.ones_like(angles), angles))

    def rotated(self, x):
        pairs = torch.view_as_complex(x.unflatten(-1, (-1, 32, 2)))
        return torch.view_as_real(pairs * self.turns[: x.shape[1]]).flatten(2)

    def forward(self, x):
        gain_1, gain_2, q, k, v, out, gate, up, down = self.weights
        u = F.rms_norm(x, gain_1.shape, gain_1, 1e-5)
        a = x + F.linear(attended(self.rotated(F.linear(u, q)), self.rotated(F.linear(u, k)), F.linear(u, v), 64), out)
        z = F.rms_norm(a, gain_2.shape, gain_2, 1e-5)
        return a + F.linear(F.silu(F.linear(z, gate)) * F.linear(z, up), down)


class Normalised(Written):
    def __init__(self, kernel, *_):
        super().__init__(kernel)
        self.norm = nn.BatchNorm2d(len(kernel))

    def forward(self, x):
        return self.norm(F.conv2d(x, *self.weights, padding=1))


class ResNet(Written):
    def __init__(self, conv_1_W, conv_2_W, conv_3_W, linear_1_W, linear_1_b, **_):
        super().__init__(linear_1_W, linear_1_b)
        self.stem, self.inner, self.outer = (
            Normalised(conv_1_W),
            *(in_layers(Normalised, W) for W in (conv_3_W, conv_2_W)),
        )

    def forward(self, x):
        h = F.max_pool2d(self.stem(x).relu_(), 2)
        for inner, outer in zip(self.inner, self.outer, strict=True):
            h = (h + outer(inner(h).relu_())).relu_()
        return F.linear(h.mean((2, 3)), *self.weights).softmax(-1)


class Expert(Written):
    def forward(self, x):
        w1, b1, w2, b2 = self.weights
        return F.linear(F.linear(x, w1, b1).relu_(), w2, b2)


class Mixture(Written):
    """Each expert sees only the rows that chose it."""

    def __init__(self, W_g, W_noise, **experts):
        super().__init__(W_g, W_noise)
        self.experts = in_layers(Expert, *experts.values())

    def forward(self, x):
        scores, noise = (x @ each for each in self.weights)
        best, chosen = (scores + torch.randn_like(noise) * F.softplus(noise) if self.training else scores).topk(2)
        shares, y = best.softmax(-1), torch.zeros_like(x)
        for number, expert in enumerate(self.experts):
            rows, places = (chosen == number).nonzero(as_tuple=True)
            y = y.index_add(0, rows, expert(x[rows]) * shares[rows, places, None])
        return y


class SelectiveScan(Written):
    def forward(self, x):
        w_step, b_step, w_b, w_c, a, d = self.weights
        step = F.softplus(F.linear(x, w_step, b_step))
        decays, drives = (step[..., None] * -a.exp()).exp(), (step * x)[..., None] * F.linear(x, w_b)[:, :, None]
        h, states = torch.zeros_like(decays[:, 0]), []
        for decay, drive in zip(decays.unbind(1), drives.unbind(1), strict=True):
            states.append(h := torch.addcmul(drive, decay, h))
        return (torch.stack(states, 1) @ F.linear(x, w_c)[..., None]).squeeze(-1) + d * x


class Vae(Written):
    def forward(self, x):
        w1, b1, w_mean, b_mean, w_spread, b_spread, w2, b2, w3, b3 = self.weights
        h = F.linear(x, w1, b1).tanh_()
        mean, log_variance = F.linear(h, w_mean, b_mean), F.linear(h, w_spread, b_spread)
        z = mean + torch.randn_like(mean) * (0.5 * log_variance).exp() if self.training else mean
        logits = F.linear(F.linear(z, w2, b2).tanh_(), w3, b3)
        surprise = F.binary_cross_entropy_with_logits(logits, x, reduction="none").sum(-1)
        return logits.sigmoid(), 0.5 * (1 + log_variance - mean.square() - log_variance.exp()).sum(-1) - surprise


class Recommender(Written):
    def forward(self, user, item):
        mean, by_user, by_item, users, items = self.weights
        dots = torch.linalg.vecdot(F.embedding(user, users), F.embedding(item, items))
        return mean + by_user.index_select(0, user) + by_item.index_select(0, item) + dots


def example(name, group, shape, batches, by_hand, options, *, title=None, **traits):
    formula = (EXAMPLES / f"{name}.formula").read_text("utf-8")
    return Case(title or name.replace("_", " "), group, formula, shape, batches, by_hand, options, **traits)


def in_order(kind, names):
    return lambda **weights: kind(*(weights[name] for name in names.split()))


def gpt2(length, batches):
    options = {"constants": {"V": VOCABULARY, "n": 1024, "d": 768, "H": 12, "L": 6}, "shapes": {"x": (None,)}}
    traits = {"title": f"GPT-2 on {length} tokens", "inputs": lambda *shape: [torch.randint(VOCABULARY, shape)]}
    return example("gpt2", GPT2, (length,), batches, Gpt2, options, **traits)


WHOLE_CASES = [
    gpt2(16, (1,)),
    gpt2(128, (1, 4)),
    example(
        "llama_block",
        WHOLE,
        (128, 512),
        (4,),
        Llama,
        {"constants": {"d": 512, "H": 8, "G": 2, "f": 1408}, "shapes": {"x": (None, 512)}},
        is_inner=True,
    ),
    example("resnet", WHOLE, (3, 32, 32), (32,), ResNet, {"constants": {"C": 32, "L": 3, "K": 10}}),
    example(
        "mixture_of_experts",
        WHOLE,
        (128,),
        (32, 1024),
        Mixture,
        {"constants": {"n": 8, "k": 2}, "hidden": 256},
        is_inner=True,
    ),
    example(
        "selective_scan",
        WHOLE,
        (64, 64),
        (16,),
        in_order(SelectiveScan, "W_Delta b_Delta W_B W_C A D"),
        {"constants": {"N": 16}},
        is_inner=True,
    ),
    example(
        "vae",
        WHOLE,
        (784,),
        (128,),
        in_order(Vae, "W_1 b_1 W_mu b_mu W_sigma b_sigma W_2 b_2 W_3 b_3"),
        {"constants": {"D": 784, "J": 20}, "hidden": 400},
        inputs=lambda *shape: [torch.rand(shape)],
    ),
    example(
        "recommender",
        WHOLE,
        (),
        (32, 1024),
        in_order(Recommender, "mu b_u b_i p q"),
        {"shapes": {"p": (USERS, 32), "q": (ITEMS, 32)}},
        inputs=lambda rows: [torch.randint(USERS, (rows,)), torch.randint(ITEMS, (rows,))],
    ),
]
