"""Look-ups, blocks, vision layers, masks, noise and free lengths, against PyTorch by hand."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import mxjit
from mxjit.ir import reserved
from mxjit.ir.errors import FixedLengthError, collecting_doubts
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import Type, sized
from mxjit.passes.analysis.lookups import index_limits
from mxjit.passes.batching import batch
from mxjit.passes.graphs import forward_graph
from mxjit.passes.modes import in_mode
from mxjit.reading import read
from tests.reading.test_laws import BLOCKS, SEQUENCE_BLOCKS, block, built, structure

attend = F.scaled_dot_product_attention
IMAGE, STEPS = {"x": (4, 7, 6)}, {"x": (5, 4)}


def program_of(text, shapes, /, levels=None, **options):
    with collecting_doubts():
        return read(text, inputs=list(shapes), **options).specialize(shapes, hidden=3, levels=levels)


def drawn(graph, sizes):
    rng, limits, values = np.random.default_rng(0), index_limits(graph), {}
    for name, node in graph.named_inputs().items():
        shape = sized(node.shape, sizes)
        values[name] = rng.integers(limits.get(name, 9), size=shape) if node.dtype == "i64" else rng.normal(size=shape)
    return {name: np.asarray(value) for name, value in values.items()}


def heads(x, count):
    return x.unflatten(-1, (count, -1)).transpose(0, 1)


def merged(x):
    return x.transpose(0, 1).flatten(1)


def turned(x, count, halves=False):
    parts = heads(x, count)
    a, b = parts.chunk(2, -1) if halves else (parts[..., ::2], parts[..., 1::2])
    angle = torch.arange(len(x))[:, None] * 1e4 ** (-torch.arange(a.shape[-1]).double() / a.shape[-1])
    z = torch.complex(a, b) * torch.polar(torch.ones_like(angle), angle)
    return merged(torch.cat([z.real, z.imag], -1) if halves else torch.view_as_real(z).flatten(-2))


def stacked_rnn(p):
    h = p.x
    for w, u in zip(p.W, p.U, strict=True):
        s, steps = torch.zeros(4).double(), []
        for row in h:
            steps.append(s := torch.tanh(w @ row + u @ s))
        h = h + torch.stack(steps)
    return h


def case(text, shapes, reference, /, **options):
    return pytest.param(text, shapes, reference, options, id=text[:60])


TABLE = {"shapes": {"E": (9, 3)}}
PAIR, LEVELS = {"u": (), "i": ()}, {"levels": {"u": 5, "i": 7}}
GRAPH = {"x": (4, 2), "A": (4, 4)}
SETS = "; N(i) = {j : A_{ij} > 0}"
ANGLES = torch.outer(torch.arange(5.0).double(), torch.tensor([1, 0.1], dtype=torch.float64))
WAVES = torch.stack([ANGLES.sin(), ANGLES.cos()], -1).flatten(1)
CASES = [
    case("y = E[x]", {"x": (5,)}, lambda p: p.E[p.x], **TABLE),
    case("y = E[x]", {"x": (2, 5)}, lambda p: p.E[p.x], **TABLE),
    case("y = mean(E[x]) Eᵀ", {"x": (5,)}, lambda p: p.E[p.x].mean(0) @ p.E.T, **TABLE),
    case("y_t = E_{x_t} + P_t", {"x": (5,)}, lambda p: p.E[p.x] + p.P[:5], shapes={"E": (9, 3), "P": (8, 3)}),
    case("y = E[x] + P[:len(x)]", {"x": (5,)}, lambda p: p.E[p.x] + p.P[:5], shapes={"E": (9, 3), "P": (8, 3)}),
    case("y_t = W E[x_t]", {"x": (5,)}, lambda p: p.E[p.x] @ p.W.T, shapes={"E": (9, 3), "W": (2, 3)}),
    case("y = Σ_t E[x_t]", {"x": (5,)}, lambda p: p.E[p.x].sum(), levels={"x": 6}),
    case("y = w·mean(E[x])", {"x": (5,)}, lambda p: p.w @ p.E[p.x].mean(0), levels={"x": 6}),
    case(
        "y = b_{user} + c[item]",
        {"user": (), "item": ()},
        lambda p: p.b[p.user] + p.c[p.item],
        levels={"user": 4, "item": 3},
    ),
    case("y = Embedding(x, 9, 4)", {"x": (5,)}, lambda p: p.embedding_1_E[p.x]),
    case("y = one_hot(x, 4)", {"x": (5,)}, lambda p: F.one_hot(p.x, 4).double()),
    case("y = x a[x]", {"x": ()}, lambda p: p.x * p.a[p.x], shapes={"a": (6,)}),
    case("y = b_u + b_i + p_uᵀ q_i", PAIR, lambda p: p.b_u[p.u] + p.b_i[p.i] + p.p[p.u] @ p.q[p.i], **LEVELS),
    case("y = p_uᵀ q_i; p_u, q_i ∈ ℝ^2", PAIR, lambda p: p.p[p.u, :2] @ p.q[p.i], **LEVELS),
    case("y = s[u] - s[i]", PAIR, lambda p: p.s[p.u] - p.s[p.i], shapes={"s": (7,)}),
    case("y = p[u]·q[i] + A[u, i]", PAIR, lambda p: p.p[p.u] @ p.q[p.i] + p.A[p.u, p.i], **LEVELS),
    case("y = Σ_k p_{u,k} q_{k,i}", PAIR, lambda p: p.p[p.u] @ p.q[:, p.i], **LEVELS),
    case("y = W_g x", {"x": (2,), "g": ()}, lambda p: p.W[p.g] @ p.x, shapes={"W": (4, 3, 2)}),
    case("p = softmax(x); L = -log p_y", {"x": (4,), "y": ()}, lambda p: F.cross_entropy(p.x, p.y)),
    case("L = -Σ_t x[t, y_t]", {"x": (5, 4), "y": (5,)}, lambda p: F.nll_loss(p.x, p.y, reduction="sum")),
    case("z_k = a_k x^k, k = 0, …, 2; y = Σ_k z_k", {"x": ()}, lambda p: p.a[0] + p.a[1] * p.x + p.a[2] * p.x**2),
    case(
        "y = a*GAP + b*BN + Top (1 - BN)",
        {"GAP": (), "BN": ()},
        lambda p: p.a * p.GAP + p.b * p.BN + p.Top * (1 - p.BN),
    ),
    case("y_i = x_{2i} - x_{2i+1}", {"x": (6,)}, lambda p: p.x[::2] - p.x[1::2]),
    case("y_i = x_{2i} - x_{2i-1}", {"x": (7,)}, lambda p: p.x[1:6:2] - p.x[:6:2]),
    case("u_i = x_{2i}; v_i = x_{2i+1}; y = u ⊙ v", {"x": (6,)}, lambda p: p.x[::2] * p.x[1::2]),
    case("y_i = Σ_{a=1}^3 w_a x_{2i+a}", {"x": (8,)}, lambda p: p.x.unfold(0, 3, 2) @ p.w),
    case("y_{2i-1} = x_i; y_{2i} = -x_i", {"x": (3,)}, lambda p: torch.stack([p.x, -p.x], 1).flatten()),
    case("y_{3i} = i; y_{3i+1} = x_i; y_{3i+2} = 0", {"x": (2,)}, lambda p: torch.tensor([0, p.x[0], 0, 1, p.x[1], 0])),
    case("h_i = Σ_{j ∈ N(i)} x_j" + SETS, GRAPH, lambda p: (p.A > 0).double() @ p.x),
    case("h_i = Σ_{j ∈ N(i) ∪ {i}} x_j" + SETS, GRAPH, lambda p: ((p.A > 0) | torch.eye(4).bool()).double() @ p.x),
    case("h_i = x_i (1 + |N(i)|) + Σ_{j ∈ N(i)} 0" + SETS, GRAPH, lambda p: p.x * (1 + (p.A > 0).sum(1, True))),
    case(
        "h_i = Σ_{j ∈ N(i)} A_{ij}^2 W x_j" + SETS, GRAPH, lambda p: p.A.relu() ** 2 @ p.x @ p.W.T, shapes={"W": (3, 2)}
    ),
    case("y = Σ_{i ∈ S} x_i/|S|; S = {i : x_i > 0}", {"x": (6,)}, lambda p: p.x[p.x > 0].mean()),
    case("y = Σ_{i ∈ T} exp(x_i); T = TopK(x, 2)", {"x": (6,)}, lambda p: p.x.topk(2).values.exp().sum()),
    case("k_i = floor((i - 1)/2), i = 1, …, 6; y_i = x[k_i]", {"x": (3,)}, lambda p: p.x.repeat_interleave(2)),
    *(
        case(f"{even} = sin(pos/100^{{2i/4}}); {odd} = cos(pos/100^{{2i/4}}); y = x + PE", STEPS, lambda p: p.x + WAVES)
        for even, odd in [("PE_{(pos,2i)}", "PE_{(pos,2i+1)}"), ("PE(pos, 2i)", "PE(pos, 2i+1)")]
    ),
    case("y_i = Σ_k w_k x_{i+k}", {"x": (6,)}, lambda p: p.x.unfold(0, 3, 1) @ p.w, shapes={"w": (3,)}),
    *(
        case(
            f"h[i,j] = {sums} V[a,b] · x[i+a,j+b]",
            STEPS,
            lambda p, padding=padding: F.conv2d(p.x[None], p.V[None, None], padding=padding)[0],
            shapes={"V": (3, 3)},
        )
        for sums, padding in [("∑_{a,b}", 0), ("∑_{a=-1}^1 ∑_{b=-1}^1", 1)]
    ),
    case(
        "y(c, l) = ∑_{m=0}^2 x(c, s × l + m)", {"x": (2, 9)}, lambda p: p.x.unfold(1, 3, 2).sum(-1), constants={"s": 2}
    ),
    case("y = Σ_{x ∈ X} x^3 + 1", {"X": (4,)}, lambda p: (p.X**3).sum() + 1),
    case("y = p_u q_iᵀ; p_u, q_i ∈ ℝ^2", PAIR, lambda p: p.p[p.u] @ p.q[p.i], **LEVELS),
    case(r"y = \{l_1, …, l_N\}^T; l_n = x_n^2", {"x": (4,)}, lambda p: p.x**2),
    case("softmax(X)_{ij} = exp(X_{ij})/Σ_k exp(X_{ik})", {"X": (2, 3)}, lambda p: p.X.softmax(1)),
    case("y = softmax(x), where y_i = exp(x_i)/Σ_j exp(x_j)", {"x": (3,)}, lambda p: p.x.softmax(0)),
    *(
        case(f"L = {total} max(0, s_j - s_y + 1)", {"s": (4,), "y": ()}, lambda p: 4 * F.multi_margin_loss(p.s, p.y))
        for total in ("Σ_{j ≠ y}", "Σ_{j = 0, j ≠ y}^3", "Σ_{j = 1, j ≠ y}^4")
    ),
    case("y = Σ_{k=0}^2 A^k x", {"A": (3, 3), "x": (3,)}, lambda p: p.x + p.A @ p.x + p.A @ p.A @ p.x),
    case("y = X (2 I + W)", {"X": (2, 3)}, lambda p: 2 * p.X + p.X @ p.W),
    case("y = (1/|X|) ∑_{x_i ∈ X} x_i^2", {"X": (4, 2)}, lambda p: (p.X**2).mean(0)),
    case("y = ∑_{p ∈ V} x_p τ_{abs}/|V|", {"x": (4,), "V": (4,)}, lambda p: p.x.mean() * p.tau_abs),
    case(r"y = r(x \mid z); r(a \mid b) = a - 2 b", {"x": (), "z": ()}, lambda p: p.x - 2 * p.z),
    case(r"y = r_{\text{reg.}} {\|x\|}_F", {"x": (2, 3)}, lambda p: p.r_reg * p.x.norm()),
    case("y_{il} = Σ_k x_{ik} w_{lk}", STEPS, lambda p: p.x @ p.w.T, shapes={"w": (2, 4)}),
    case(
        "h = tanh(x); y = [h[0]; h[-1]; mean(h)]",
        STEPS,
        lambda p: torch.cat([*p.x.tanh()[[0, -1]], p.x.tanh().mean(0)]),
    ),
    case("y = [P[u]; Q[i]]", PAIR, lambda p: torch.cat([p.P[p.u], p.Q[p.i]]), **LEVELS),
    *(
        case(f"e = MaxPool(x, 1); y = {joined}", IMAGE, lambda p: torch.cat([p.x, 2 * p.x]))
        for joined in ("[e, 2x]", "[e; 2x]", "concat(e, 2x)")
    ),
    case("y = softmax(MaxPool(x, 1))", IMAGE, lambda p: p.x.softmax(0)),
    case("y = TopK(x, 2)", STEPS, lambda p: p.x.masked_fill(p.x < p.x.topk(2).values[:, -1:], -math.inf)),
    case("y = Conv(x, 6, 3, 2, 1, 2, 2)", IMAGE, lambda p: F.conv2d(p.x, p.conv_1_W, p.conv_1_b, 2, 1, 2, 2)),
    case(
        "y = Conv(x, 4, kernel_size=(3, 3), groups=4, bias=False)", IMAGE, lambda p: F.conv2d(p.x, p.conv_1_W, groups=4)
    ),
    case(
        "y = Conv(x, 2, dilation=2, padding='same', groups=2)",
        STEPS,
        lambda p: F.conv1d(p.x.T, p.conv_1_W, p.conv_1_b, 1, 2, 2, 2).T,
    ),
    case(
        "y = ConvTranspose(x, 6, 3, 2, 1, 1, 2)",
        IMAGE,
        lambda p: F.conv_transpose2d(p.x, p.convtranspose_1_W, p.convtranspose_1_b, 2, 1, 1, 2),
    ),
    case(
        "y = ConvTranspose(x, 2, 2, 3, bias=False)",
        STEPS,
        lambda p: F.conv_transpose1d(p.x.T, p.convtranspose_1_W, None, 3).T,
    ),
    case("y = Σ_{k=1}^2 Conv2d_k(x, 3, bias=False)", IMAGE, lambda p: F.conv2d(p.x, p.conv_k_W.sum(0))),
    case("y = W ∗ x + b", IMAGE, lambda p: F.conv2d(p.x, p.W, p.b), shapes={"W": (4, 4, 2, 3)}),
    case(r"y = x \star K", IMAGE, lambda p: F.conv2d(p.x, p.K), shapes={"K": (2, 4, 3, 3)}),
    case("y = W ∗ x + b", STEPS, lambda p: F.conv1d(p.x, p.W, p.b), shapes={"W": (3, 5, 2)}),
    case("y = W ∗ x + b", STEPS, lambda p: F.conv1d(p.x.T, p.W, p.b).T, shapes={"W": (3, 4, 2)}),
    case("y = MaxPool(x, 3, 2, 1)", IMAGE, lambda p: F.max_pool2d(p.x, 3, 2, 1)),
    case("y = AvgPool2d(x, 3, stride=1, padding=1)", IMAGE, lambda p: F.avg_pool2d(p.x, 3, 1, 1)),
    case("y = MaxPool(x)", STEPS, lambda p: F.max_pool1d(p.x.T, 2).T),
    case("y = [GAP(x), GlobalMaxPool(x)]", IMAGE, lambda p: torch.cat([p.x.mean((1, 2)), p.x.amax((1, 2))])),
    case(
        "u = AvgPool(x, 1); y = σ(W GAP(u)) ⊙ u",
        IMAGE,
        lambda p: (p.W @ p.x.mean((1, 2))).sigmoid()[:, None, None] * p.x,
    ),
    case(
        "y = GroupNorm(x, 2)", IMAGE, lambda p: F.group_norm(p.x[None], 2, p.groupnorm_1_gamma, p.groupnorm_1_beta)[0]
    ),
    case("y = GroupNorm(x, 2, affine=False)", STEPS, lambda p: F.group_norm(p.x.T[None], 2)[0].T),
    case("y = InstanceNorm(x)", IMAGE, lambda p: F.instance_norm(p.x[None])[0]),
    case(
        "y = Linear(LayerNorm(x, bias=False), 2, bias=False)",
        STEPS,
        lambda p: F.layer_norm(p.x, (4,), p.layernorm_1_gamma) @ p.linear_1_W.T,
    ),
    case("y = RoPE(x, heads=2)", {"x": (5, 8)}, lambda p: turned(p.x, 2)),
    case("y = RoPE(x, interleaved=False)", {"x": (5, 8)}, lambda p: turned(p.x, 1, halves=True)),
    case(
        "y = Attention(q, k, k, heads=6, kv_heads=2, scale=0.3)",
        {"q": (5, 12), "k": (3, 4)},
        lambda p: merged(attend(heads(p.q, 6), heads(p.k, 2), heads(p.k, 2), scale=0.3, enable_gqa=True)),
    ),
    case("y = Attention(x, x, x, mask=m)", STEPS | {"m": (5,)}, lambda p: attend(p.x, p.x, p.x, p.m.bool()[None])),
    case("y = Attention(x, x, x, mask=m)", STEPS | {"m": (5, 5)}, lambda p: attend(p.x, p.x, p.x, p.m.bool())),
    case("y = Attention(x, x, x, lengths=3 + 0 n)", STEPS | {"n": ()}, lambda p: attend(p.x, p.x[:3], p.x[:3])),
    case(
        "y = CausalAttention(x, x, x, heads=2, mask=m)",
        STEPS | {"m": (5,)},
        lambda p: merged(attend(*[heads(p.x, 2)] * 3, p.m.bool() & torch.ones(5, 5).tril().bool())),
    ),
    case("g(z) = u^2; u = z + a; y = g(x) - g(2x)", {"x": ()}, lambda p: (p.x + p.a) ** 2 - (2 * p.x + p.a) ** 2),
    case(
        "B(z) = z + s; s_t = tanh(W z_t + U s_{t-1}); h_0 = x; h_l = B_l(h_{l-1}); y = h_L",
        STEPS,
        stacked_rnn,
        constants={"L": 2},
    ),
    case(
        "m = x V; F(z) = z + A m; A = exp(a); h_0 = x; h_l = F_l(h_{l-1}); y = h_L",
        {"x": (4,)},
        lambda p: p.x + p.a.exp().sum() * (p.x @ p.V),
        constants={"L": 3},
    ),
    case(
        "g = softmax(x G); y = Σ_{i=1}^5 g_i x W_i",
        STEPS,
        lambda p: torch.einsum("ti,td,ido->to", (p.x @ p.G).softmax(-1), p.x, p.W),
        shapes={"W": (5, 4, 2)},
    ),
]


@pytest.mark.parametrize(("text", "shapes", "reference", "options"), CASES)
def test_a_formula_means_what_its_author_meant(text, shapes, reference, options):
    program = program_of(text, shapes, **options)
    values = drawn(program.graph, {})
    want = reference(SimpleNamespace(**{name: torch.tensor(value) for name, value in values.items()}))
    np.testing.assert_allclose(evaluate(program.graph, values)[reserved.RESULT], want, atol=1e-9, strict=True)

    explicit, interned = read(program.explicit_text(), strict=True).specialize({}), {}
    assert structure(explicit.graph, interned) == structure(program.graph, interned), program.explicit_text()
    assert explicit.inits == program.inits
    said = program_of(text, shapes, **options | {"shapes": options.get("shapes", {}) | program.shapes("param")})
    assert structure(said.graph, interned) == structure(program.graph, interned)


@pytest.mark.parametrize(("shape", "blocks"), [((3,), BLOCKS), ((5, 3), BLOCKS + SEQUENCE_BLOCKS)])
def test_a_stack_applies_its_block_once_for_each_layer(shape, blocks):
    for template in blocks:
        one = built(block(template, "x", "y", 1), "x", shape)
        text = f"Block(z) = r; {block(template, 'z', 'r', 1)}; k_0 = x; k_l = Block_l(k_{{l-1}}); y = k_L"
        with collecting_doubts():
            stack = read(text, inputs=["x"], constants={"L": 2}).specialize({"x": shape}, hidden=4)
        assert stack.shapes("param") == {name: (2, *size) for name, size in one.shapes("param").items()}, text
        values = drawn(stack.graph, {})
        x = values["x"]
        for layer in range(2):
            x = evaluate(one.graph, {name: values[name][layer] for name in one.inits} | {"x": x})[reserved.RESULT]
        np.testing.assert_allclose(evaluate(stack.graph, values)[reserved.RESULT], x, err_msg=text)


def test_the_graph_of_a_stack_does_not_grow_with_its_depth():
    text = "Block(z) = a + FFN(a); a = z + MultiHeadAttention(LayerNorm(z)); h_0 = x; h_l = Block_l(h_{l-1}); y = h_L"
    graphs = (forward_graph(program_of(text, STEPS, constants={"L": depth}).graph, "f32") for depth in (2, 2000))
    assert len({str(graph).count("\n") for graph in graphs}) == 1


FREE = [
    "y = x + CausalAttention(RoPE(x), RoPE(x), x, heads=2)",
    "y = mean(x) + max(x, axis=0) + x_T + x_1 + x[-1]",
    "y_t = Σ_{k=0}^2 w_k x_{t-k} + x_{t-1} + t/T",
    "y_t = Σ_{s ≤ t} 0.9^{t-s} x_s",
    "y = GRU(Conv(x, 3, padding='same'))",
    "h_t = tanh(x_t + U h_{t+1}); y = cumsum(h, axis=0) + h_1",
    "a = softmax(x w); y = GroupNorm(x, 2)ᵀ a",
    "y_t = x_t + P_t; P ∈ ℝ^{12 × 4}",
]


@pytest.mark.parametrize("text", FREE)
def test_a_free_length_gives_what_each_number_gives(text):
    free = program_of(text, {"x": (None, 4)})
    explicit, interned = read(free.explicit_text(), strict=True).specialize({"x": (None, 4)}), {}
    assert structure(explicit.graph, interned) == structure(free.graph, interned), free.explicit_text()
    assert free.longest == explicit.longest == ({"T": 12} if "P_t" in text else {})
    for length in (3, 4, 9):
        values = drawn(free.graph, {"T": length})
        want = evaluate(program_of(text, {"x": (length, 4)}).graph, values)[reserved.RESULT]
        np.testing.assert_allclose(evaluate(free.graph, values)[reserved.RESULT], want, atol=1e-12)


@pytest.mark.parametrize("text", ["y = MaxPool(x)", "y = Conv(x, 2)", "y = flatten(x)", "y = x + P; P ∈ ℝ^{9 × 4}"])
def test_a_length_that_cannot_stay_free_says_so(text):
    with pytest.raises(FixedLengthError):
        program_of(text, {"x": (None, 4)})


def in_training(program, values, training=True):
    graph = forward_graph(in_mode(program.graph, training=training), "f64")
    return evaluate(graph, values | {reserved.ROW_KEY: np.arange(len(values["x"])), reserved.DRAW: 1})


@pytest.mark.parametrize("shape", [(4,), (5, 4), (4, 3, 2)])
def test_batch_norm_in_a_stack_keeps_statistics_for_each_layer(shape):
    program = program_of(
        "h_0 = x; h_l = tanh(BN_l(h_{l-1}, momentum=0.3)); y = BN_f(h_L) - BN_f(x)", {"x": shape}, constants={"L": 2}
    )
    values = {name: abs(value) for name, value in drawn(batch(program.graph), {"N": 6}).items()}
    for training in (True, False):
        p = {name.removeprefix("batchnorm_"): torch.tensor(value) for name, value in values.items()}

        def normal(x, name, at, momentum=0.1, p=p, training=training):
            own = (p[f"{name}_{part}"][at] for part in ("running_mean", "running_var", "gamma", "beta"))
            channels = -1 if len(shape) == 2 else 1
            return F.batch_norm(x.transpose(1, channels), *own, training, momentum).transpose(1, channels)

        h = normal(normal(p["x"], "l", 0, 0.3).tanh(), "l", 1, 0.3).tanh()
        want, found = normal(h, "f", ...) - normal(p["x"], "f", ...), in_training(program, values, training)
        np.testing.assert_allclose(found.pop(reserved.RESULT), want, atol=1e-9)
        assert len(found) == 4 * training
        for name, value in found.items():
            np.testing.assert_allclose(value, p[name.removeprefix("batchnorm_")])


@pytest.mark.parametrize(
    ("text", "mean", "variance"),
    [
        ("y = x + 2ε, ε ∼ N(0, I)", 1, 4),
        ("s = 3x; z ∼ N(x, s²); y = 1 z", 1, 9),
        ("s = 3x; y = x + s ε; ε ~ N(0, 1)", 1, 9),
        ("z ∼ N(z; x, 0.25 I); y = 1 z", 1, 0.25),
        ("z ∼ U(-1, 5); y = x + 2 z", 5, 12),
        ("r ∼ Bernoulli(0.8); y = r ⊙ x", 0.8, 0.16),
        ("r ∼ Bernoulli(0.8); y = r x", 0.8, 0.16),
        ("g ∼ Gumbel(0, 1); y = (x + g)/1", 1.5772156649, math.pi**2 / 6),
        ("h_t = h_{t-1} + 2 ε_t + x_t; ε_t ∼ N(0, 1); y = [h_1, h_2 - h_1, h_3 - h_2]", 1, 4),
        ("h_0 = x; h_l = Dropout(h_{l-1}, 0.5); y = h_2", 1, 3),
    ],
)
def test_noise_is_drawn_for_each_entry_and_is_otherwise_its_mean(text, mean, variance):
    program, values = program_of(text, {"x": (3,)}), {"x": np.ones((20_000, 3))}
    assert not program.inits
    draws = in_training(program, values)[reserved.RESULT]
    np.testing.assert_allclose(draws.mean(0), mean, atol=0.03 * variance**0.5)
    np.testing.assert_allclose(np.cov(draws.T) / variance, np.eye(3), atol=0.06)
    np.testing.assert_allclose(in_training(program, values, False)[reserved.RESULT], mean)


def test_a_loss_may_use_the_symbols_of_its_model():
    text, loss = "μ = W x; x̂ = V μ; KL = ‖μ‖²/2", "‖x - x̂‖² + β KL + 0.1 Σ_{ij} |W_{ij}|"
    reading = read(text, loss=loss, constants={"β": 2})
    program = reading.specialize({"x": (4,)}, hidden=2, outputs=4)
    p = SimpleNamespace(**drawn(program.objective, {}))
    want = ((p.x - p.V @ p.W @ p.x) ** 2).sum() + ((p.W @ p.x) ** 2).sum() + 0.1 * abs(p.W).sum()
    assert not reading.needs_target and list(program.graph.outputs) == [reserved.RESULT]
    np.testing.assert_allclose(evaluate(program.objective, vars(p))[reserved.LOSS], want)
    again = read(program.explicit_text(), loss=loss, constants={"β": 2}).specialize({})
    np.testing.assert_allclose(evaluate(again.objective, vars(p))[reserved.LOSS], want)


def test_a_loss_may_pick_by_the_target():
    objective = read("y = softmax(W x)", loss="-log ŷ_y").specialize({"x": (4,)}, outputs=3).objective
    assert objective.named_inputs()[reserved.TARGET].type == Type("i64")
    assert index_limits(objective) == {reserved.TARGET: 3}


def test_the_shape_of_a_users_function_comes_from_trying_it():
    def probe(name, types):
        return {"Pool": types[0].shape[1:], "Mix": (7,), "Step": types[0].shape}[name]

    text = "u = Mix(Pool(x), W Pool(x)); h_0 = u; h_l = Step(h_{l-1}); y = V h_3"
    program = read(text, functions=["Pool", "Mix", "Step"]).specialize(STEPS, hidden=6, probe=probe)
    assert program.shapes("param") == {"W": (6, 4), "V": (1, 7)}
    again = read(program.explicit_text(), functions=["Pool", "Mix", "Step"]).specialize({}, probe=probe)
    assert structure(again.graph, interned := {}) == structure(program.graph, interned)


@pytest.mark.parametrize(
    ("text", "shapes", "options", "message"),
    [
        ("y = E_{x_t}", {"x": (3,)}, {}, "nothing says how many rows of E"),
        ("y_{3i} = x_i; y_{3i+1} = x_i", {"x": (3,)}, {}, "do not set each entry of y once"),
        ("y = TopK(x, 5)", {"x": (3,)}, {}, "no 5 largest among 3"),
        ("y = Conv(x, 6, groups=3)", IMAGE, {}, "4 channels cannot be shared among 3 groups"),
        ("y = GroupNorm(x)", IMAGE, {}, "groups of GroupNorm must be given"),
        ("y = MaxPool(x, 9)", IMAGE, {}, "a kernel of 9 does not fit"),
        ("y = Attention(x, x, x, heads=4, kv_heads=3)", STEPS, {}, "a divisor of its 4 heads"),
        ("y = Attention(x, x, x, mask=m)", STEPS, {}, "m picks entries, so it is data"),
        ("h_0 = x; h_l = BN(h_{l-1}); y = h_3", STEPS, {}, "as in BatchNorm_l(h)"),
        ("y = x + P", {"x": (None, 4)}, {}, "their number is free"),
        ("y_t = x_t + P_t; P ∈ ℝ^{3 × 4}", STEPS, {}, "P has 3 entries along t"),
        ("z ∼ N(x, Σ); y = 2z", {"x": (3,)}, {}, "whole covariance matrix"),
        ("g(z) = u; u = 2z; y = g(3x) + u", {"x": ()}, {}, "u is computed within each call of g"),
        ("y = 2x", {"x": ()}, {"results": ["y", "h"]}, "no equation defines it"),
        ("y = 2x", {"x": ()}, {"functions": ["Encoder"]}, "does not call"),
        ("y = a x", {"x": ()}, {"loss": "(y - ŷ)² + λ a²"}, "the symbol lambda, which has no value"),
    ],
)
def test_what_cannot_be_meant_is_refused(text, shapes, options, message):
    with pytest.raises(mxjit.Error) as error:
        program_of(text, shapes, **options)
    assert message in str(error.value)


@pytest.mark.parametrize("rest", [r"\text{otherwise}", r"\text{with probability } 1 - p"])
def test_cases_with_a_probability_are_drawn_for_each_entry(rest):
    text = rf"y = \begin{{cases}} 0 & \text{{with probability }} p \\ x/(1 - p) & {rest} \end{{cases}}"
    model, x = mxjit.compile(text, constants={"p": 0.25}, backend="eager"), torch.ones(200, 50)
    torch.manual_seed(0)
    drawn = model(x)
    assert drawn.unique().tolist() == pytest.approx([0, 4 / 3])
    assert (drawn == 0).float().mean(0).std() < 0.05 < (drawn == 0).float().mean(1).min()
    assert (drawn == 0).float().mean() == pytest.approx(0.25, abs=0.02)
    torch.testing.assert_close(model.eval()(x), x)


def test_a_case_that_is_not_drawn_leaves_no_trace():
    text = r"y = \begin{cases} x & \text{with probability } 0.5 \\ -10^9 & \text{otherwise} \end{cases}"
    torch.manual_seed(0)
    assert mxjit.compile(text, backend="eager")(torch.full((2, 40), 3.0))[0].unique().tolist() == [-1e9, 3]


@pytest.mark.parametrize(
    ("text", "variance"),
    [("h_0 = x; h_l = g(h_{l-1}); y = h_4", 4), ("y = g(x) - g(2x)", 2), ("y = Σ_{k=1}^3 g(k x)", 3)],
)
def test_each_call_of_a_function_draws_its_own_noise(text, variance):
    torch.manual_seed(0)
    drawn = mxjit.compile(f"{text}; g(z) = z + ε; ε ~ N(0, I)", backend="eager")(torch.zeros(50, 200))
    assert drawn.var(1).mean().item() == pytest.approx(variance, rel=0.05)
