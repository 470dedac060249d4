"""The published weights of distilgpt2 in the module of gpt2.formula. It needs `pip install huggingface_hub`."""

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

import mxjit

SIZES = {"V": 50257, "n": 1024, "d": 768, "H": 12, "L": 6}
# The formula's names and the checkpoint's. A name with {} has an entry for each layer.
NAMES = {
    "E": "wte.weight",
    "P": "wpe.weight",
    "W_qkv": "h.{}.attn.c_attn.weight",
    "b_qkv": "h.{}.attn.c_attn.bias",
    "W_o": "h.{}.attn.c_proj.weight",
    "b_o": "h.{}.attn.c_proj.bias",
    "W_up": "h.{}.mlp.c_fc.weight",
    "b_up": "h.{}.mlp.c_fc.bias",
    "W_down": "h.{}.mlp.c_proj.weight",
    "b_down": "h.{}.mlp.c_proj.bias",
    "layernorm_1_gamma": "h.{}.ln_1.weight",
    "layernorm_1_beta": "h.{}.ln_1.bias",
    "layernorm_2_gamma": "h.{}.ln_2.weight",
    "layernorm_2_beta": "h.{}.ln_2.bias",
    "layernorm_f_gamma": "ln_f.weight",
    "layernorm_f_beta": "ln_f.bias",
}


def weights() -> dict[str, torch.Tensor]:
    published = load_file(hf_hub_download("distilbert/distilgpt2", "model.safetensors"))

    def named(name: str) -> torch.Tensor:
        if "{}" in name:
            return torch.stack([named(name.format(layer)) for layer in range(SIZES["L"])])
        return published[f"transformer.{name}"]

    return {ours: named(theirs) for ours, theirs in NAMES.items()}


def load() -> torch.nn.Module:
    formula = Path(__file__).with_name("gpt2.formula").read_text("utf-8")
    model = mxjit.compile(formula, shapes={"x": (None,)}, constants=SIZES)
    model.load_state_dict(weights())
    return model


if __name__ == "__main__":
    tokens = torch.tensor(
        [[464, 412, 733, 417, 8765, 318, 287, 262, 1748, 286]]
    )  # "The Eiffel Tower is in the city of"
    print("the likeliest next token is", load()(tokens)[0, -1].argmax().item())
