"""JAX twins of the PyTorch models. Each takes the PyTorch model's state_dict as its parameters."""

import jax
import jax.numpy as jnp

HEADS = 4


def dense(p, layer, x):
    return x @ p[f"{layer}.weight"].T + p[f"{layer}.bias"]


def head(p, x, layer="head"):
    logits = dense(p, layer, x)
    return logits[:, 0] if logits.shape[1] == 1 else logits


def line(p, x):
    return p["m"] * x + p["b"]


def parabola(p, x):
    return p["a"] * x**2 + p["b"] * x + p["c"]


def linear(p, x):
    return head(p, x, "linear")


def mlp(p, x):
    for layer in ("first", "second"):
        if f"{layer}.weight" in p:
            x = jax.nn.relu(dense(p, layer, x))
    return head(p, x)


def gated(p, x):
    gate, value = jnp.split(dense(p, "both", x), 2, -1)
    return head(p, jax.nn.silu(gate) * value)


def rbf(p, x):
    return head(p, jnp.exp(-(p["gamma"] ** 2) * ((x[:, None] - p["centres"]) ** 2).sum(-1)))


def recurrent(p, layer, cell, states, x):
    """The input's share of every step is one product, outside the loop."""
    inputs = x.swapaxes(0, 1) @ p[f"{layer}.weight_ih_l0"].T + p[f"{layer}.bias_ih_l0"]
    weight, bias = p[f"{layer}.weight_hh_l0"].T, p[f"{layer}.bias_hh_l0"]
    start = (jnp.zeros((len(x), len(weight))),) * states
    last, _ = jax.lax.scan(lambda state, step: (cell(step, state[0] @ weight + bias, *state), None), start, inputs)
    return head(p, last[0])


def lstm(p, x):
    def cell(from_input, from_state, h, c):
        i, f, g, o = jnp.split(from_input + from_state, 4, -1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        return jax.nn.sigmoid(o) * jnp.tanh(c), c

    return recurrent(p, "lstm", cell, 2, x)


def gru(p, x):
    def cell(from_input, from_state, h):
        (xr, xz, xn), (hr, hz, hn) = jnp.split(from_input, 3, -1), jnp.split(from_state, 3, -1)
        r, z = jax.nn.sigmoid(xr + hr), jax.nn.sigmoid(xz + hz)
        return ((1 - z) * jnp.tanh(xn + r * hn) + z * h,)

    return recurrent(p, "gru", cell, 1, x)


def transformer(p, x):
    def norm(layer, x):
        scaled = (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)
        return scaled * p[f"{layer}.weight"] + p[f"{layer}.bias"]

    x = dense(p, "embedding", x) + p["positions"]
    projected = x @ p["encoder.self_attn.in_proj_weight"].T + p["encoder.self_attn.in_proj_bias"]
    q, k, v = (part.reshape(*x.shape[:2], HEADS, -1).swapaxes(1, 2) for part in jnp.split(projected, 3, -1))
    attended = jax.nn.softmax(q @ k.swapaxes(2, 3) * q.shape[-1] ** -0.5) @ v
    x = norm("encoder.norm1", x + dense(p, "encoder.self_attn.out_proj", attended.swapaxes(1, 2).reshape(x.shape)))
    x = norm("encoder.norm2", x + dense(p, "encoder.linear2", jax.nn.relu(dense(p, "encoder.linear1", x))))
    return head(p, x.mean(1))


def cnn(p, x):
    """Channels last, patches times a matrix, and pooling by a reshape. It is spared the running statistics.

    Within a scan on the CPU, `lax.conv_general_dilated` takes five to eight times as long.
    """
    x = x.transpose(0, 2, 3, 1)
    for layer in ("first", "second"):
        kernel, (rows, side, _, _) = p[f"{layer}.weight"].transpose(2, 3, 1, 0), x.shape
        padded = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        patches = jnp.concatenate([padded[:, i : i + side, j : j + side] for i in range(3) for j in range(3)], -1)
        x = patches.reshape(rows * side * side, -1) @ kernel.reshape(-1, kernel.shape[-1]) + p[f"{layer}.bias"]
        if f"{layer}_norm.weight" in p:
            x = (x - x.mean(0)) * jax.lax.rsqrt(x.var(0) + 1e-5) * p[f"{layer}_norm.weight"] + p[f"{layer}_norm.bias"]
        x = jax.nn.relu(x.reshape(rows, side // 2, 2, side // 2, 2, -1).max((2, 4)))
    return head(p, x.transpose(0, 3, 1, 2).reshape(len(x), -1))


def recommender(p, x):
    u, i = x.T
    return p["mean"] + (p["a.weight"][u] + p["b.weight"][i])[:, 0] + (p["p.weight"][u] * p["q.weight"][i]).sum(1)
