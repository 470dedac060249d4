"""The models of examples/ in plain PyTorch. Each takes the parameters by name, the constants and the inputs."""

import torch
import torch.nn.functional as F

attend = F.scaled_dot_product_attention


def split(x, heads):
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def gpt2(p, c, x):
    h, width = F.embedding(x, p.E) + p.P[: x.shape[1]], (c.d,)
    for at in range(c.L):
        u = F.layer_norm(h, width, p.layernorm_1_gamma[at], p.layernorm_1_beta[at])
        q, k, v = (split(each, c.H) for each in (u @ p.W_qkv[at] + p.b_qkv[at]).chunk(3, -1))
        h = h + attend(q, k, v, is_causal=True).transpose(1, 2).flatten(2) @ p.W_o[at] + p.b_o[at]
        u = F.layer_norm(h, width, p.layernorm_2_gamma[at], p.layernorm_2_beta[at])
        h = h + F.gelu(u @ p.W_up[at] + p.b_up[at], approximate="tanh") @ p.W_down[at] + p.b_down[at]
    return F.linear(F.layer_norm(h, width, p.layernorm_f_gamma, p.layernorm_f_beta), p.E)


def llama_block(p, c, x):
    size = c.d // c.H
    angles = torch.outer(torch.arange(x.shape[1]).to(x), 1e4 ** (-torch.arange(0, size, 2).to(x) / size))

    def turned(heads):
        pairs = torch.view_as_complex(heads.unflatten(-1, (-1, 2)))
        return torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles)).flatten(3)

    u = F.rms_norm(x, (c.d,), p.rmsnorm_1_gamma, 1e-5)
    q, k, v = turned(split(u @ p.W_q, c.H)), turned(split(u @ p.W_k, c.G)), split(u @ p.W_v, c.G)
    a = x + attend(q, k, v, is_causal=True, enable_gqa=True).transpose(1, 2).flatten(2) @ p.W_o
    z = F.rms_norm(a, (c.d,), p.rmsnorm_2_gamma, 1e-5)
    return a + (F.silu(z @ p.W_gate) * (z @ p.W_up)) @ p.W_down


def resnet(p, c, x):
    def layer(x, number, at):
        own = (
            getattr(p, f"batchnorm_{number}_{name}")[at] for name in ("running_mean", "running_var", "gamma", "beta")
        )
        return F.batch_norm(F.conv2d(x, getattr(p, f"conv_{number}_W")[at], padding=1), *own, c.training)

    h = F.max_pool2d(layer(x, 1, ...).relu(), 2)
    for at in range(c.L):
        h = (h + layer(layer(h, 3, at).relu(), 2, at)).relu()
    return F.linear(h.mean((2, 3)), p.linear_1_W, p.linear_1_b).softmax(-1)


def mixture_of_experts(p, c, x):
    """Without its noise."""
    tokens = x.flatten(0, -2)
    scores, chosen = (tokens @ p.W_g).topk(c.k)
    gates, y = scores.softmax(-1), torch.zeros_like(tokens)
    for expert in range(c.n):
        rows, places = torch.where(chosen == expert)
        inner = F.linear(tokens[rows], p.ffn_i_W_1[expert], p.ffn_i_b_1[expert]).relu()
        y = y.index_add(0, rows, gates[rows, places, None] * F.linear(inner, p.ffn_i_W_2[expert], p.ffn_i_b_2[expert]))
    return y.view_as(x)


def selective_scan(p, c, x):
    steps, rates, h, ys = F.softplus(F.linear(x, p.W_Delta, p.b_Delta)), -p.A.exp(), 0, []
    for step, b, read, x_t in zip(*(each.unbind(1) for each in (steps, x @ p.W_B.T, x @ p.W_C.T, x)), strict=True):
        h = (step[..., None] * rates).exp() * h + (step * x_t)[..., None] * b[:, None]
        ys.append((h * read[:, None]).sum(-1))
    return torch.stack(ys, 1) + p.D * x


def vae(p, c, x):
    h = F.linear(x, p.W_1, p.b_1).tanh()
    mean, log_variance = F.linear(h, p.W_mu, p.b_mu), F.linear(h, p.W_sigma, p.b_sigma)
    z = mean + (log_variance / 2).exp() * torch.randn_like(mean) if c.training else mean
    logits = F.linear(F.linear(z, p.W_2, p.b_2).tanh(), p.W_3, p.b_3)
    divergence = (mean**2 + log_variance.exp() - 1 - log_variance).sum(-1) / 2
    return logits.sigmoid(), -F.binary_cross_entropy_with_logits(logits, x, reduction="none").sum(-1) - divergence


def recommender(p, c, u, i):
    return p.mu + p.b_u[u] + p.b_i[i] + (p.q[i] * p.p[u]).sum(-1)
