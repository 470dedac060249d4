"""Blocks as papers give them, against hand-written PyTorch on the same weights: values, gradients and explicit text."""

import math
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import cat, exp, relu, sigmoid, tanh
from torch.nn.functional import linear

import mxjit

TOKENS, VECTOR = (2, 7, 16), (3, 16)
LAG = torch.arange(7)[:, None] - torch.arange(7)
MAY_WARN = {"mixer", "low_rank_update", "propagation"}
BLOCKS = {}


def block(text, outputs=None, **shapes):
    """Enters a formula, the shapes of its call, and below it what it means, given the module's parameters `p`."""
    return lambda meant: BLOCKS.setdefault(meant.__name__, (text, outputs, shapes or {"x": TOKENS}, meant))


def scores(q, k):
    return q @ k.mT / math.sqrt(k.shape[-1])


def scan(step, x, *sizes):
    """Every step's first state, from states of zero."""
    states, kept = [x.new_zeros(len(x), size) for size in sizes], []
    for x_t in x.unbind(1):
        states = step(x_t, *states)
        kept.append(states[0])
    return torch.stack(kept, 1)


@block(
    r"""\begin{aligned} Q &= X W^Q, \quad K = X W^K, \quad V = X W^V \\
    A &= \operatorname{softmax}\left(\frac{Q K^\top}{\sqrt{d_k}}\right) \\ Y &= X + A V W^O \end{aligned}""",
    X=TOKENS,
)
def residual_attention(p, X):
    return X + scores(X @ p.W_Q, X @ p.W_K).softmax(-1) @ X @ p.W_V @ p.W_O


@block(
    r"""q_i = W_q x_i, \quad k_j = W_k x_j, \quad v_j = W_v x_j \\
    \alpha_{ij} = \frac{\exp(q_i^\top k_j / \sqrt{d})}{\sum_{l \le i} \exp(q_i^\top k_l / \sqrt{d})} \\
    o_i = \sum_{j \le i} \alpha_{ij} v_j""",
    outputs=5,
)
def causal_attention_by_index(p, x):
    return scores(linear(x, p.W_q), linear(x, p.W_k)).masked_fill(LAG < 0, -math.inf).softmax(-1) @ linear(x, p.W_v)


@block(
    r"""M_{ij} = \begin{cases} 0 & \text{if } |i - j| \le 2 \\ -\infty & \text{otherwise} \end{cases} \\
    Y = \mathrm{softmax}\left(\frac{(X W_Q)(X W_K)^T}{\sqrt{d}} + M\right) X W_V""",
    X=TOKENS,
    outputs=5,
)
def sliding_window(p, X):
    return scores(X @ p.W_Q, X @ p.W_K).masked_fill(LAG.abs() > 2, -math.inf).softmax(-1) @ X @ p.W_V


@block("Q = XW_Q; K = XW_K; V = XW_V\nB_{ij} = −m·|i − j|\nY = softmax(QKᵀ/√d + B)V", X=TOKENS, outputs=5)
def distance_bias(p, X):
    return (scores(X @ p.W_Q, X @ p.W_K) - p.m * LAG.abs()).softmax(-1) @ X @ p.W_V


@block(
    r"""\phi(u) = \mathrm{elu}(u) + 1 \\ q_i = \phi(W_Q x_i), \; k_i = \phi(W_K x_i), \; v_i = W_V x_i \\
    y_i = \frac{\sum_{j=1}^{i} (q_i^\top k_j) v_j}{\sum_{j=1}^{i} q_i^\top k_j}""",
    outputs=5,
)
def linear_attention(p, x):
    s = ((F.elu(linear(x, p.W_Q)) + 1) @ (F.elu(linear(x, p.W_K)) + 1).mT).tril()
    return s @ linear(x, p.W_V) / s.sum(-1, keepdim=True)


@block(
    r"""Q = X W_Q,\ K = C W_K,\ V = C W_V \\
    Y = X + \tanh(\alpha) \cdot \mathrm{softmax}(Q K^\top / \sqrt{d_k}) V""",
    X=TOKENS,
    C=(2, 5, 12),
)
def gated_cross_attention(p, X, C):
    return X + tanh(p.alpha) * (scores(X @ p.W_Q, C @ p.W_K).softmax(-1) @ C @ p.W_V)


@block(
    r"""A_1 = \mathrm{softmax}(X W_{Q1} (X W_{K1})^\top / \sqrt{d}) \\
    A_2 = \mathrm{softmax}(X W_{Q2} (X W_{K2})^\top / \sqrt{d}) \\ Y = (A_1 - \lambda A_2) X W_V""",
    X=TOKENS,
    outputs=5,
)
def differential_attention(p, X):
    first, second = scores(X @ p.W_Q1, X @ p.W_K1).softmax(-1), scores(X @ p.W_Q2, X @ p.W_K2).softmax(-1)
    return (first - getattr(p, "lambda") * second) @ X @ p.W_V


@block(
    r"""D_{nm} = \begin{cases} 0.9^{n-m}, & n \ge m \\ 0, & n < m \end{cases} \\
    Q = X W_Q, \quad K = X W_K, \quad V = X W_V \\ \mathrm{Retention}(X) = (Q K^\top \odot D) V""",
    X=TOKENS,
    outputs=5,
)
def retention(p, X):
    return (X @ p.W_Q @ (X @ p.W_K).mT * (0.9 ** LAG.double()).tril()) @ X @ p.W_V


@block(
    r"""\text{head}_i = \mathrm{softmax}\left(\frac{X W_i^Q (X W_i^K)^\top}{\sqrt{d_k}}\right) X W_i^V \\
    Y = \mathrm{Concat}(\text{head}_1, \ldots, \text{head}_4) W^O""",
    X=TOKENS,
    outputs=5,
)
def four_heads(p, X):
    return cat([scores(X @ p.W_Q[i], X @ p.W_K[i]).softmax(-1) @ X @ p.W_V[i] for i in range(4)], -1) @ p.W_O


@block(r"""\mu = \frac{1}{d} \sum_{i=1}^{d} x_i, \qquad \sigma^2 = \frac{1}{d} \sum_{i=1}^{d} (x_i - \mu)^2 \\
    \hat{x} = \frac{x - \mu}{\sqrt{\sigma^2 + \epsilon}} \\ y = \gamma \odot \hat{x} + \beta""")
def layer_norm_written_out(p, x):
    return F.layer_norm(x, [16]) * p.gamma + p.beta


@block(r"""\mathrm{RMS}(x) = \sqrt{\frac{1}{n} \sum_{i=1}^n x_i^2 + 10^{-6}} \\ h = g \odot \frac{x}{\mathrm{RMS}(x)} \\
    y = x + W_{down} \left(\mathrm{SiLU}(W_{gate} h) \odot W_{up} h\right)""")
def rms_norm_then_swiglu(p, x):
    h = p.g * F.rms_norm(x, [16], eps=1e-6)
    return x + linear(F.silu(linear(h, p.W_gate)) * linear(h, p.W_up), p.W_down)


@block("u = g · x/‖x‖₂\ny = x + W₂ ReLU(W₁u)²")
def scale_norm_then_squared_relu(p, x):
    return x + linear(relu(linear(p.g * F.normalize(x, dim=-1), p.W_1)) ** 2, p.W_2)


@block(
    r"""\gamma = W_\gamma c + b_\gamma, \quad \beta = W_\beta c + b_\beta \\
    y = (1 + \gamma) \odot \frac{x - \mathrm{mean}(x)}{\sqrt{\mathrm{var}(x) + 10^{-5}}} + \beta""",
    x=TOKENS,
    c=(2, 8),
)
def adaptive_layer_norm(p, x, c):
    c = c[:, None]
    return (1 + linear(c, p.W_gamma, p.b_gamma)) * F.layer_norm(x, [16]) + linear(c, p.W_beta, p.b_beta)


@block(r"""\mathrm{GEGLU}(x) = \mathrm{GELU}(xW + b) \otimes (xV + c) \\ y = x + \mathrm{GEGLU}(x) W_2""")
def geglu(p, x):
    return x + (F.gelu(x @ p.W + p.b) * (x @ p.V + p.c)) @ p.W_2


@block("H = tanh(W_H x + b_H)\nT = σ(W_T x + b_T)\ny = H ⊙ T + x ⊙ (1 − T)")
def highway(p, x):
    return torch.lerp(x, tanh(linear(x, p.W_H, p.b_H)), sigmoid(linear(x, p.W_T, p.b_T)))


@block(r"""U = X + W_2 \, \mathrm{GELU}(W_1 X) \\ Y = U + \mathrm{GELU}(U W_3) W_4""", X=TOKENS)
def mixer(p, X):
    U = X + p.W_2 @ F.gelu(p.W_1 @ X)
    return U + F.gelu(U @ p.W_3) @ p.W_4


@block(
    r"""g = \mathrm{softmax}(W_g x) \\ E_i(x) = W_{2,i} \, \mathrm{ReLU}(W_{1,i} x) \\
    y = x + \sum_{i=1}^{4} g_i E_i(x)""",
    x=VECTOR,
)
def experts(p, x):
    g = linear(x, p.W_g).softmax(-1)
    return x + sum(g[..., i, None] * linear(relu(linear(x, p.W_1[i])), p.W_2[i]) for i in range(4))


@block(
    r"""s_i = \sigma(x^\top e_i) \\ g_i = \frac{s_i}{\sum_{j=1}^{3} s_j} \\
    y = W_s x + \sum_{i=1}^{3} g_i \tanh(W_i x + b_i)""",
    x=VECTOR,
    outputs=5,
)
def sigmoid_routing(p, x):
    g = F.normalize(sigmoid(linear(x, p.e)), p=1, dim=-1)
    return linear(x, p.W_s) + sum(g[:, i, None] * tanh(linear(x, p.W[i], p.b[i])) for i in range(3))


@block(r"""\begin{aligned} h_t &= A h_{t-1} + B x_t \\ y_t &= C h_t + D \odot x_t \end{aligned}""")
def state_space(p, x):
    return linear(scan(lambda x, h: [linear(h, p.A) + linear(x, p.B)], x, len(p.A)), p.C) + p.D * x


@block(
    "Δ_t = softplus(W_Δ x_t + b_Δ)\na_t = exp(−Δ_t ⊙ exp(λ))\nh_t = a_t ⊙ h_{t−1} + Δ_t ⊙ x_t\n"
    "y_t = h_t ⊙ SiLU(W_z x_t)"
)
def selective_scan(p, x):
    def step(x, h):
        delta = F.softplus(linear(x, p.W_Delta, p.b_Delta))
        return [exp(-delta * exp(getattr(p, "lambda"))) * h + delta * x]

    return scan(step, x, 16) * F.silu(linear(x, p.W_z))


@block(
    r"""q_t = W_q x_t, \; k_t = W_k x_t, \; v_t = W_v x_t, \; \beta_t = \sigma(w^\top x_t) \\
    S_t = S_{t-1} + \beta_t (v_t - S_{t-1} k_t) k_t^\top \\ o_t = S_t q_t""",
    outputs=5,
)
def delta_rule(p, x):
    q, k, v = (linear(x, W)[..., None] for W in (p.W_q, p.W_k, p.W_v))
    S, kept = x.new_zeros(2, len(p.W_v), len(p.W_k)), []
    for t in range(7):
        S = S + sigmoid(x[:, t] @ p.w)[:, None, None] * (v[:, t] - S @ k[:, t]) @ k[:, t].mT
        kept.append((S @ q[:, t])[..., 0])
    return torch.stack(kept, 1)


@block(r"""\begin{align} z_t &= \sigma(W_z \cdot [h_{t-1}, x_t]) \\ r_t &= \sigma(W_r \cdot [h_{t-1}, x_t]) \\
    \tilde{h}_t &= \tanh(W \cdot [r_t * h_{t-1}, x_t]) \\ h_t &= (1 - z_t) * h_{t-1} + z_t * \tilde{h}_t \end{align}""")
def gru_with_joined_inputs(p, x):
    def step(x, h):
        z, r = (sigmoid(linear(cat([h, x], -1), W)) for W in (p.W_z, p.W_r))
        return [torch.lerp(h, tanh(linear(cat([r * h, x], -1), p.W)), z)]

    return scan(step, x, len(p.W))


@block("""fₜ = σ(W_f xₜ + U_f hₜ₋₁ + p_f ∘ cₜ₋₁)
    cₜ = fₜ ∘ cₜ₋₁ + (1 − fₜ) ∘ tanh(W_c xₜ + U_c hₜ₋₁)
    oₜ = σ(W_o xₜ + U_o hₜ₋₁ + p_o ∘ cₜ)
    hₜ = oₜ ∘ tanh(cₜ)""")
def peephole_lstm(p, x):
    def step(x, h, c):
        f = sigmoid(linear(x, p.W_f) + linear(h, p.U_f) + p.p_f * c)
        c = f * c + (1 - f) * tanh(linear(x, p.W_c) + linear(h, p.U_c))
        return sigmoid(linear(x, p.W_o) + linear(h, p.U_o) + p.p_o * c) * tanh(c), c

    return scan(step, x, len(p.W_f), len(p.W_f))


@block(
    r"""r_t = W_r (\mu_r \odot x_t + (1 - \mu_r) \odot x_{t-1}) \\
    k_t = W_k (\mu_k \odot x_t + (1 - \mu_k) \odot x_{t-1}) \\ o_t = \sigma(r_t) \odot (W_v \max(k_t, 0)^2)""",
    outputs=5,
)
def token_shift(p, x):
    before = F.pad(x, (0, 0, 1, -1))
    r, k = linear(torch.lerp(before, x, p.mu_r), p.W_r), linear(torch.lerp(before, x, p.mu_k), p.W_k)
    return sigmoid(r) * linear(relu(k) ** 2, p.W_v)


@block(r"""\overrightarrow{h}_t = \tanh(W_f x_t + U_f \overrightarrow{h}_{t-1}) \\
    \overleftarrow{h}_t = \tanh(W_b x_t + U_b \overleftarrow{h}_{t+1}) \\
    y_t = [\overrightarrow{h}_t ; \overleftarrow{h}_t]""")
def both_directions(p, x):
    def run(x, W, U):
        return scan(lambda x, h: [tanh(linear(x, W) + linear(h, U))], x, len(U))

    return cat([run(x, p.W_f, p.U_f), run(x.flip(1), p.W_b, p.U_b).flip(1)], -1)


@block(
    r"""\tilde{A} = A + I, \quad \tilde{D}_{ii} = \sum_j \tilde{A}_{ij} \\
    H = \mathrm{ReLU}(\tilde{D}^{-1/2} \tilde{A} \tilde{D}^{-1/2} X W)""",
    X=TOKENS,
    A=(2, 7, 7),
    outputs=5,
)
def graph_convolution(p, X, A):
    A = A + torch.eye(7)
    d = A.sum(-1, keepdim=True) ** -0.5
    return relu(d * A * d.mT @ X @ p.W)


@block(r"""e_{ij} = \mathrm{LeakyReLU}(a^\top [W x_i \,\|\, W x_j]) \\
    \alpha_{ij} = \mathrm{softmax}_j(e_{ij}) = \frac{\exp(e_{ij})}{\sum_k \exp(e_{ik})} \\
    h_i = \tanh\Big(\sum_j \alpha_{ij} W x_j\Big)""")
def graph_attention(p, x):
    z = linear(x, p.W)
    own, other = p.a.chunk(2)
    return tanh(F.leaky_relu((z @ own)[:, :, None] + (z @ other)[:, None]).softmax(-1) @ z)


@block("m_i = Σ_j A_{ij} x_j / Σ_j A_{ij}\nh_i = ReLU(W₁x_i + W₂m_i)\nz_i = h_i/‖h_i‖", x=TOKENS, A=(2, 7, 7))
def mean_of_neighbours(p, x, A):
    return F.normalize(relu(linear(x, p.W_1) + linear(A @ x / A.sum(-1, keepdim=True), p.W_2)), dim=-1)


@block(
    r"""x_a = x_{1:8}, \quad x_b = x_{9:16} \\ s = \tanh(W_s x_a), \quad t = W_t x_a \\
    y = [x_a, \; x_b \odot \exp(s) + t]""",
    x=VECTOR,
)
def coupling_flow(p, x):
    a, b = x.chunk(2, -1)
    return cat([a, b * exp(tanh(linear(a, p.W_s))) + linear(a, p.W_t)], -1)


@block(r"""r = \lVert z - z_0 \rVert \\ h = \frac{1}{\alpha + r} \\ f(z) = z + \beta h (z - z_0)""", z=VECTOR)
def radial_flow(p, z):
    return z + p.beta * (z - p.z_0) / (p.alpha + (z - p.z_0).norm(dim=-1, keepdim=True))


@block(
    r"""\mu = W_\mu x + b_\mu \\ \log \sigma^2 = W_\sigma x + b_\sigma \\
    \mathcal{L} = -\frac{1}{2} \sum_{j=1}^{4} \left(1 + \log \sigma_j^2 - \mu_j^2 - \sigma_j^2\right)""",
    x=VECTOR,
)
def gaussian_divergence(p, x):
    mu, log_variance = linear(x, p.W_mu, p.b_mu), linear(x, p.W_sigma, p.b_sigma)
    return -0.5 * (1 + log_variance - mu**2 - exp(log_variance)).sum(-1)


@block(
    r"""s_{ij} = \frac{u_i^\top v_j}{\|u_i\| \|v_j\|} \\
    L = -\frac{1}{N} \sum_{i=1}^{N} \log \frac{\exp(s_{ii} / \tau)}{\sum_{j=1}^{N} \exp(s_{ij} / \tau)}""",
    u=TOKENS,
    v=TOKENS,
)
def contrastive_loss(p, u, v):
    s = F.normalize(u, dim=-1) @ F.normalize(v, dim=-1).mT
    return -(s / p.tau).log_softmax(-1).diagonal(dim1=1, dim2=2).mean(-1)


@block(
    r"""r = y - (w^\top x + b) \\ L =
    \begin{cases} \frac{1}{2} r^2 & \text{for } |r| \le 1, \\ |r| - \frac{1}{2} & \text{otherwise.} \end{cases}""",
    x=(9, 16),
    y=(9,),
)
def huber_loss(p, x, y):
    return F.huber_loss(x @ p.w + p.b, y, reduction="none")


@block(r"""u_t = \tanh(W x_t + b) \\ \alpha_t = \frac{\exp(u_t^\top u_w)}{\sum_{t'} \exp(u_{t'}^\top u_w)} \\
    s = \sum_t \alpha_t x_t""")
def attention_pooling(p, x):
    return ((tanh(linear(x, p.W, p.b)) @ p.u_w).softmax(-1)[..., None] * x).sum(1)


@block("μ = (1/T) Σ_{t=1}^T x_t\nσ = √((1/T) Σ_{t=1}^T x_t ⊙ x_t − μ ⊙ μ)\ny = W[μ; σ] + b", outputs=5)
def statistics_pooling(p, x):
    return linear(cat([x.mean(1), x.std(1, correction=0)], -1), p.W, p.b)


@block(r"""\Delta W = B A \\ h = W_0 x + \Delta W x = W_0 x + B A x \\ y = x + h""")
def low_rank_update(p, x):
    return x + linear(x, p.W_0 + p.B @ p.A)


@block(r"""\begin{aligned} z &= \mathrm{ReLU}(x W_{\text{down}} + b_{\text{down}}) \\
    y &= x + s \cdot z W_{\text{up}} \\
    &\quad + b_{\text{up}} \end{aligned}""")
def adapter(p, x):
    return x + p.s * (relu(x @ p.W_down + p.b_down) @ p.W_up) + p.b_up


@block(
    r"""h^{(0)} = x \\ h^{(l)} = h^{(l-1)} + \alpha_l \tanh(W^{(l)} h^{(l-1)} + b^{(l)}), \quad l = 1, \dots, 3 \\
    y = h^{(3)}"""
)
def residual_depth(p, x):
    for alpha, W, b in zip(p.alpha, p.W, p.b, strict=True):
        x = x + alpha * tanh(linear(x, W, b))
    return x


@block(
    r"""H = \mathrm{ReLU}(X W) \\ Z^{(0)} = H \\ Z^{(k+1)} = 0.9 A Z^{(k)} + 0.1 H, \quad k = 0, \ldots, 3 \\
    Y = \mathrm{softmax}(Z^{(4)})""",
    X=TOKENS,
    A=(2, 7, 7),
    outputs=5,
)
def propagation(p, X, A):
    Z = H = relu(X @ p.W)
    for _ in range(4):
        Z = 0.9 * A @ Z + 0.1 * H
    return Z.softmax(-1)


@block(
    r"""\hat{y} = w_0 + \sum_{i=1}^{n} w_i x_i + \sum_{i=1}^{n} \sum_{j=i+1}^{n} \langle v_i, v_j \rangle x_i x_j \\
    p = \sigma(\hat{y})""",
    x=VECTOR,
)
def factorisation_machine(p, x):
    return sigmoid(p.w_0 + x @ p.w + (x @ (p.v @ p.v.T).triu(1) * x).sum(-1))


@block(r"W = \tanh(\hat{W}) \odot \sigma(\hat{M}) \\ y = W x", outputs=5)
def accumulator(p, x):
    return linear(x, tanh(p.W_hat) * sigmoid(p.M_hat))


@block(r"\gamma = \mathrm{mean}(|W|) \\ y = x + \gamma \tanh(W/\gamma) x")
def soft_ternary_weights(p, x):
    return x + p.W.abs().mean() * linear(x, tanh(p.W / p.W.abs().mean()))


@block(r"w = \frac{g}{\|v\|} v \\ y = \tanh(w \cdot x + b)")
def weight_norm(p, x):
    return tanh(x @ (p.g * p.v / p.v.norm()) + p.b)


@block(r"e_{ij} = x_i W^Q (x_j W^K)^T; α_{ij} = softmax_j(e_{ij}); z_i = \sum_j α_{ij} (x_j W^V)", outputs=5)
def attention_of_row_vectors(p, x):
    return (x @ p.W_Q @ (x @ p.W_K).mT).softmax(-1) @ x @ p.W_V


@block("h = x + W x; s = (h · x)/(‖h‖ ‖x‖)")
def cosine_of_each_token(p, x):
    return F.cosine_similarity(x + linear(x, p.W), x, dim=-1)


@block("q = W_q x; k = W_k x; a = softmax(q kᵀ/8); y = a·x")
def attention_with_a_dot(p, x):
    return (linear(x, p.W_q) @ linear(x, p.W_k).mT / 8).softmax(-1) @ x


@block("a = exp(wᵀx); y = a x / sum(a)")
def pooling_with_its_softmax_written_out(p, x):
    return ((x @ p.w).softmax(-1)[..., None] * x).sum(1)


def assert_same(got, wanted):
    np.testing.assert_allclose(got.detach(), wanted.detach(), rtol=1e-7, atol=1e-7, equal_nan=False, strict=True)


@pytest.mark.parametrize("name", BLOCKS)
def test_a_block_means_what_its_paper_does(name):
    text, outputs, shapes, meant = BLOCKS[name]
    torch.manual_seed(0)
    # An adjacency matrix A has no negative entries.
    data = [(torch.rand if symbol == "A" else torch.randn)(shape).double() for symbol, shape in shapes.items()]
    data = [each.requires_grad_() for each in data]
    options = {"backend": "eager", "dtype": torch.float64}
    with warnings.catch_warnings(action="ignore" if name in MAY_WARN else "error"):
        model = mxjit.compile(text, inputs=list(shapes) if len(shapes) > 1 else None, outputs=outputs, **options)
        model(*data)
    for weights in model.parameters():
        torch.nn.init.normal_(weights, std=0.3)

    got, wanted = model(*data), meant(model, *data)
    assert_same(got, wanted)
    leaves, seed = [*data, *model.parameters()], torch.randn_like(got)
    for pair in zip(*(torch.autograd.grad((each * seed).sum(), leaves) for each in (got, wanted)), strict=True):
        assert_same(*pair)

    explicit = mxjit.compile(model.explicit(), strict=True, **options)
    explicit.load_state_dict(model.state_dict())
    assert_same(explicit(*data), got)
