"""What writers customarily call things: one list for each notion. Most hold stems, as W is the stem of `W_q`."""

from __future__ import annotations

from mxjit.language.vocabulary import GREEK, word_set

# All the data of one sample.
FEATURES = ("x", "X")

# What a layer learns.
MATRICES = word_set("W U V")
LAYER_WEIGHTS = MATRICES | {"w", "b"}
# The weights of a linear model, as in `θᵀx`, and what multiplies a norm entry by entry.
SLOPES = word_set("w theta beta weights")
GAINS = word_set("gamma g gain scale weight a alpha")
# What stands alone at the start of a regression, and any letter that is more often learnt than measured.
INTERCEPTS = word_set("A a b c w alpha beta gamma mu theta")
COEFFICIENTS = word_set("a b c k m w W") | {name for name in GREEK if name.islower()}

# Subscripts that are indices even if nothing binds them, and all that sums commonly run over.
INDEX_LETTERS = word_set("i j k t")
COUNTERS = INDEX_LETTERS | word_set("l m n")
# The last entry, as in `h_T`, and the number of entries, as in `‖x‖²/d`.
LAST_LETTERS = word_set("T N L n")
WIDTHS = word_set("n N d D d_k d_model")

# The error term of a model. The other letters are one only where more speaks for it.
EPSILONS = word_set("epsilon eps")
NOISE = EPSILONS | {"e", "u"}
OTHER_NOISE = word_set("eta nu xi zeta omega mu v w n")

# The options of layers that take data, and not a size or a word.
DATA_OPTIONS = word_set("mask attn_mask attention_mask lengths")
