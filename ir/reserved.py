"""Names of the inputs and outputs that the compiler adds. Each input has a dot, as no parameter may."""

from typing import Final

# Outputs.
RESULT: Final = "result"
LOGITS: Final = "logits"
LOSS: Final = "loss"

# One value per row: what to predict, the row's share of the loss, and its number (i64) for random draws.
TARGET: Final = "row.target"
WEIGHT: Final = "row.weight"
ROW_KEY: Final = "row.key"
# 1.0 for a row that counts in its batch's statistics, and 0.0 for one that only fills the batch up.
PRESENT: Final = "row.present"
# How many of a padded sequence's steps are real; and for each step, 1.0 if it has a target.
LENGTH: Final = "row.length"
KNOWN: Final = "row.known"
# For the exact solvers, which step of its sequence an observation is (i64).
STEP: Final = "row.step"
# -1.0 where the target is only known to lie below its value, 1.0 where above, and 0.0 where it was measured.
CENSORED: Final = "row.censored"
# Zeros, which count the rows for a model that has no input.
BLANK: Final = "row.blank"

# The end of a symbol that reads the target's own column, as the count of trials may.
OBSERVED: Final = "_observed"

# Which random draw this is (i64), and whether the model is training (1.0) or not (0.0).
DRAW: Final = "mode.draw"
TRAINING: Final = "mode.training"

# The optimiser's settings.
RATE: Final = "hyper.rate"
CLIP: Final = "hyper.clip"
DECAY: Final = "hyper.decay"
# What an objective is divided by, and how far a density's corner is rounded off.
LOSS_UNIT: Final = "hyper.unit"
ROUNDING: Final = "hyper.rounding"

# Sums over one batch: of each row's loss times its weight, and of the weights.
BATCH_LOSS: Final = "batch.loss"
BATCH_WEIGHT: Final = "batch.weight"

# Running sums over the batches of a loop. Their ratio is the mean loss.
TOTAL_LOSS: Final = "total.loss"
TOTAL_WEIGHT: Final = "total.weight"


def result(number: int) -> str:
    """The output for a formula's first, second, … result."""
    return f"{RESULT}.{number}" if number > 1 else RESULT


def is_result(output: str) -> bool:
    return output.partition(".")[0] == RESULT


def gradient(name: str) -> str:
    return f"grad.{name}"


def conditioning(name: str) -> str:
    """What Adam takes from an input, or multiplies a parameter by, under an objective."""
    return f"adam.conditioning.{name}"


def is_taken(name: str) -> bool:
    """Whether the compiler may add an input of this name. A column's name can have a dot too."""
    per_row = (TARGET, WEIGHT, ROW_KEY, PRESENT, LENGTH, KNOWN, STEP, CENSORED, BLANK)
    own = (*per_row, DRAW, TRAINING, RATE, CLIP, DECAY, LOSS_UNIT, ROUNDING)
    sums = (BATCH_LOSS, BATCH_WEIGHT, TOTAL_LOSS, TOTAL_WEIGHT)
    return name in (*own, *sums) or name.startswith(("grad.", "adam."))
