"""The words of the notation: functions and layers with their spellings, and Greek letters."""

from __future__ import annotations

import re
from dataclasses import dataclass

from mxjit.ir.errors import nearest
from mxjit.model.distributions import DISTRIBUTIONS

MANY = 1_000_000
# `y ~ Gamma(k, r)` is the equation of y and a call of `~Gamma`. That has the keyword EVENT under `Surv(y, event)`.
STATED = {f"~{name}": each for name, each in DISTRIBUTIONS.items()}
EVENT = "event"


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


@dataclass(frozen=True, slots=True)
class Function:
    """How many positional arguments a function takes, and its other spellings (see `fold`)."""

    least: int = 1
    most: int = 1
    spellings: str = ""


FUNCTIONS: dict[str, Function] = {
    "exp": Function(),
    "exp2": Function(),
    "expm1": Function(),
    "log": Function(1, 2, "ln loge"),  # log(x, base)
    "log2": Function(),
    "log10": Function(spellings="lg"),
    "log1p": Function(),
    "sqrt": Function(),
    "rsqrt": Function(),
    "root": Function(2, 2, "nthroot"),  # root(x, n)
    "cbrt": Function(),
    "square": Function(),
    "pow": Function(2, 2, "power"),
    "hypot": Function(2, 2),
    "abs": Function(spellings="fabs absolute"),
    "sign": Function(spellings="sgn signum"),
    "floor": Function(),
    "ceil": Function(spellings="ceiling"),
    "round": Function(),
    "mod": Function(2, 2, "remainder"),
    "sin": Function(),
    "cos": Function(),
    "tan": Function(spellings="tg"),
    "cot": Function(spellings="cotan ctg"),
    "sec": Function(),
    "csc": Function(spellings="cosec"),
    "sinc": Function(),  # sin(x)/x
    "arcsin": Function(spellings="asin"),
    "arccos": Function(spellings="acos"),
    "arctan": Function(spellings="atan arctg"),
    "arctan2": Function(2, 2, "atan2"),
    "sinh": Function(),
    "cosh": Function(),
    "tanh": Function(),
    "coth": Function(),
    "sech": Function(),
    "csch": Function(spellings="cosech"),
    "arcsinh": Function(spellings="asinh arsinh"),
    "arccosh": Function(spellings="acosh arcosh"),
    "arctanh": Function(spellings="atanh artanh"),
    "erf": Function(),
    "erfc": Function(),
    "normal_cdf": Function(1, 3, "ndtr pnorm normcdf"),  # normal_cdf(x, mean, sd); also Φ(x)
    "normal_pdf": Function(1, 3, "dnorm normpdf"),  # normal_pdf(x, mean, sd); also N(x | μ, σ²)
    "beta_function": Function(2, 2),  # also B(a, b)
    "gamma": Function(),  # also Γ(x); γ(x) is a product
    "lgamma": Function(spellings="gammaln loggamma lngamma"),
    **{f"bessel{kind}": Function(2, 2) for kind in "jyik"},  # besselj(order, x); also J_n(x)
    "voigt": Function(3, 3, "voigtprofile"),  # voigt(x, σ, γ)
    "lambertw": Function(spellings="productlog"),
    "integral": Function(4, 4),  # integral(body, variable, lower, upper); also ∫
    "factorial": Function(),
    "binomial": Function(2, 2, "binom choose comb"),
    "sigmoid": Function(spellings="logistic expit sigm invlogit ilogit"),  # also σ(x)
    "logit": Function(spellings="qlogis"),
    "log_sigmoid": Function(),
    "relu": Function(),
    "relu6": Function(),
    "leaky_relu": Function(1, 2, "lrelu"),  # leaky_relu(x, slope)
    "elu": Function(1, 2),
    "selu": Function(),
    "gelu": Function(),
    "gelu_tanh": Function(spellings="gelunew"),
    "silu": Function(1, 2, "swish"),  # silu(x, β)
    "mish": Function(),
    "softplus": Function(),
    "softsign": Function(),
    "hard_sigmoid": Function(),
    "hard_tanh": Function(),
    "hard_swish": Function(),
    "heaviside": Function(),
    "indicator": Function(),
    "where": Function(3, 3, "ifelse"),  # where(condition, a, b); also Excel's IF
    "clip": Function(3, 3, "clamp"),
    "max": Function(1, MANY, "maximum pmax fmax amax"),  # of one argument: over its entries
    "min": Function(1, MANY, "minimum pmin fmin amin"),
    "softmax": Function(),
    "log_softmax": Function(),
    "logsumexp": Function(spellings="lse"),
    "logaddexp": Function(2, 2),
    "sum": Function(),
    "prod": Function(spellings="product"),
    "mean": Function(spellings="avg average"),
    "var": Function(spellings="variance"),
    "std": Function(spellings="stdev"),
    "cumsum": Function(),
    "norm": Function(1, 2),  # norm(x, p)
    "dot": Function(2, 2, "inner"),
    "matmul": Function(2, 2),
    "affine": Function(2, 3),  # affine(x, W, b) is PyTorch's F.linear
    "outer": Function(2, 2),
    "transpose": Function(),
    "inverse": Function(spellings="inv"),
    "det": Function(),
    "trace": Function(spellings="tr"),
    "diag": Function(),
    "flatten": Function(spellings="vec ravel"),
    "slice": Function(3, 3),  # slice(x, start, stop), counted as in Python
    "chunk": Function(3, 3),  # chunk(x, k, n), the k-th of n equal parts of the last axis, from 0
    "entry": Function(2, 2),  # entry(x, position), counted as in Python
    "len": Function(1, 2),  # len(x, axis); also x.shape[-1]
    "concat": Function(1, MANY, "concatenate cat hstack"),
    "top_k": Function(2, 2, "keeptopk"),
    "one_hot": Function(2, 2),  # one_hot(label, classes)
    "membership": Function(),  # an entry of the matrix that stands for a set such as N(i)
    # What `d²x/dt²` and `h(1)` become: derivative(x, t, 2) and at(h, 1).
    "derivative": Function(3, 3),
    "at": Function(2, 2),
    # What `z ∼ N(μ, σ²)` and the like become.
    **{f"draw_{family}": Function(2, 2) for family in ("normal", "uniform", "gumbel")},
    "draw_bernoulli": Function(),
    **{name: Function(len(each.arguments), len(each.arguments)) for name, each in STATED.items()},
}

# Sizes may follow the inputs by position, so lowering checks the number of arguments.
LAYERS: dict[str, Function] = {
    "Linear": Function(1, MANY, "dense"),
    "MLP": Function(1, MANY),
    "FFN": Function(1, MANY, "feedforward"),
    "RNN": Function(1, MANY),
    "GRU": Function(1, MANY),
    "LSTM": Function(1, MANY),
    "Transformer": Function(1, MANY, "transformerencoder"),
    "Attention": Function(1, MANY, "attn selfattn selfattention sdpa scaleddotproductattention"),
    "CausalAttention": Function(1, MANY, "maskedattention causalselfattention causalattn"),
    "MultiHeadAttention": Function(1, MANY, "multihead multiheadattn multiheadselfattention mha msa mhsa"),
    "Conv": Function(1, MANY),
    "Conv1d": Function(1, MANY),
    "Conv2d": Function(1, MANY),
    "ConvTranspose": Function(1, MANY, "deconv transposedconv upconv"),
    **{f"ConvTranspose{dims}d": Function(1, MANY) for dims in (1, 2)},
    **{f"{name}{dims}": Function(1, MANY) for name in ("MaxPool", "AvgPool") for dims in ("", "1d", "2d")},
    "GlobalAvgPool": Function(1, MANY, "globalaveragepool globalaveragepooling globalmeanpool"),  # also GAP
    "GlobalMaxPool": Function(1, MANY, "globalmaxpooling"),
    "BatchNorm": Function(1, MANY, "batchnorm1d batchnorm2d batchnormalization"),  # also BN
    "GroupNorm": Function(1, MANY),
    "InstanceNorm": Function(1, MANY, "instancenorm1d instancenorm2d"),
    "Embedding": Function(1, MANY),
    "RoPE": Function(1, MANY, "rotary"),
    "LayerNorm": Function(1, MANY),  # also LN
    "RMSNorm": Function(1, MANY),
    "Dropout": Function(1, MANY),
}

CALLABLES = FUNCTIONS | LAYERS

_ABSENT = {
    "pool meanpool adaptiveavgpool adaptiveavgpool2d": "write MaxPool(x, 2), AvgPool(x, 2) or GlobalAvgPool(x)",
    "cumprod": "write exp(cumsum(log(x))), or a recurrence such as p_t = p_{t-1} x_t; p_0 = 1",
    "detach stopgradient stopgrad": "gradients always flow; pass a function that stops them in functions=…",
    "upsample": "write ConvTranspose(x, size, 2, 2), or pass torch's layer in functions=…",
    "sequential": "call the layers on each other, as in Linear(relu(Linear(x, 32)))",
    "piecewise": "write a choice as: a if x > 0 else b",
}
# What to write in place of a function that is often asked for, by its folded name.
ABSENT = {name: advice for names, advice in _ABSENT.items() for name in names.split()}

# Symbols that are functions straight before a bracket.
SYMBOL_FUNCTIONS = {"sigma": "sigmoid", "Gamma": "gamma", "Phi": "normal_cdf"}

# Letters that more often name a function than a factor.
FUNCTION_LETTERS = ("f", "g", "F", "H", "phi", "psi", "sigma", "Theta", "Lambda", "delta")

ACTIVATIONS = ("sigmoid", "tanh", "relu", "leaky_relu", "elu", "selu", "gelu", "silu", "mish", "softplus", "softmax")

# On a left side these transform the target, so `ln k = ln k_0 + …` does not define ln.
TRANSFORMS = ("log", "log2", "log10", "log1p", "sqrt", "logit")

INVERSES = {name: f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")} | {
    "logit": "sigmoid",
    "sigmoid": "logit",
}

_LOWER = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho sigma tau upsilon phi "
    "chi psi omega"
)
GREEK: dict[str, str] = dict(zip(_LOWER.split(), "αβγδεζηθικλμνξοπρστυφχψω", strict=True))
GREEK |= {name.capitalize(): letter.upper() for name, letter in GREEK.items() if letter in "γδθλξπσυφψω"}

# The suffix that each accent adds to a name, with its combining character.
ACCENTS = {"hat": "\u0302", "tilde": "\u0303", "bar": "\u0304", "dot": "\u0307", "ddot": "\u0308", "check": "\u030c"}


KEYWORDS = {word: word for word in ("if", "else", "and", "or", "where", "for", "otherwise")}
KEYWORDS |= {"when": "if", "with": "where", "elsewhere": "otherwise", "Where": "where", "Otherwise": "otherwise"}
KEYWORDS |= {"Else": "else", "With": "where", "whenever": "if"}

_METRIC = "m|g|s|A|K|mol|M|Hz|N|Pa|J|W|C|V|F|L|l|Omega|eV|Wh|bar|cal|B"
UNIT = re.compile(f"[pnumcdkMGT]?(?:{_METRIC})|h|hr|days?|yr|years?|atm|rad|deg|ppm|lb|ft")


def fold(word: str) -> str:
    """Spellings differ in neither case nor joiners: `LeakyReLU`, `leaky_relu` and `leaky-relu` are one."""
    return word.casefold().replace("_", "").replace("-", "").replace(" ", "")


_BY_SPELLING = {
    fold(spelling): name for name, function in CALLABLES.items() for spelling in (name, *function.spellings.split())
}
del _BY_SPELLING["gamma"]  # the word is the Greek letter
# No formula spells these out.
for _name in ("membership", "derivative", "at", *STATED, *(name for name in FUNCTIONS if name.startswith("draw_"))):
    del _BY_SPELLING[fold(_name)]
# Without a bracket after them these are symbols, as `GAP` and `embedding` may well be.
ONLY_BEFORE_BRACKET = word_set("integral voigt top_k one_hot Embedding RoPE BatchNorm GlobalAvgPool ConvTranspose")
_CASE_MATTERS = {"LN": "LayerNorm", "IF": "where", "FC": "Linear", "BN": "BatchNorm", "GAP": "GlobalAvgPool"}

SPELLINGS = tuple(_BY_SPELLING)


def function_named(word: str) -> str | None:
    """The canonical name of the function or layer that `word` spells."""
    return _CASE_MATTERS.get(word) or _BY_SPELLING.get(fold(word))


def misspelt(word: str) -> str | None:
    """The function that `word` spells once two of its letters are swapped."""
    places = range(min(len(word), 40) - 1)
    return next(
        filter(None, (function_named(word[:at] + word[at + 1] + word[at] + word[at + 2 :]) for at in places)), None
    )


def nearest_function(word: str, arguments: int) -> str | None:
    """What `word` is most likely a misspelling of."""
    fitting = [name for name, each in CALLABLES.items() if arguments <= each.most + 1 and fold(name) in _BY_SPELLING]
    fitting = [name for name in fitting if arguments >= CALLABLES[name].least or name not in ONLY_BEFORE_BRACKET]
    return swapped if (swapped := misspelt(word)) in fitting else nearest(word, fitting, 0.75)


def is_wordlike(letters: str) -> bool:
    """Whether letters look more like a word, such as `rate`, than like a product, such as `abcx`."""
    return len(letters) > 3 and re.search("[aeiou]|.y.", letters[1:]) is not None
