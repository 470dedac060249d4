"""The constants at the top of a script. The exporter gives each its value, and keeps its comment."""

from typing import Any

FORMULA: str = ""
TARGETS: list[str] = []
# Of one sample's target, or one step's. One of several classes is a single number.
TARGET_SHAPE: tuple[int, ...] = ()
PREDICTION_SHAPE: tuple[int, ...] = ()
CLASSES: list[Any] = []
# The column whose every value has its own weights, and those values.
BY: str = ""
GROUPS: list[Any] = []
# A sample is this many rows before the one predicted.
WINDOW: int = 0
# A column that the table lacks, as another column so many rows above.
LAGS: dict[str, tuple[str, int]] = {}
# A window or a lag takes only rows with the same value in this column.
SERIES: str = ""
# A sample is all the rows of one ID, by ORDER.
ID: str = ""
ORDER: str = ""
# A longer sequence keeps its latest steps.
MOST_STEPS: int = 0
# (shift, scale) for each input that the exported weights expect scaled.
SCALING: dict[str, Any] = {}
GROUP_SCALING: list[dict[str, Any]] = []
# For each group: what stands in for a blank, and for a step before the first.
FILLS: dict[str, list[Any]] = {}
PADDING: list[list[float]] = []
# The inputs that number the rows of a table.
LOOKED_UP: list[str] = []
NUMBER_COLUMNS: list[str] = []
DATE_COLUMNS: list[str] = []
# How the training file was written. A later file falls back on this where it gives no evidence of its own.
TRAINING_FILE: dict[str, Any] = {"headers": []}

# How rows are held out, and what share of them.
SPLIT: str = "random"
SPLIT_BY: str = ""
VALIDATION: float = 0.0
TEST: float = 0.0
SEED: int = 0
SAMPLE_WEIGHT: str = ""
# A column of standard deviations, or one for all rows.
SIGMA: Any = None
# In the loss, a row counts for 1 / sigma to this power.
SIGMA_POWER: int = 2
WEIGHED_BY: list[str] = []
CLASS_WEIGHTS: list[float] = []
BOUNDS: dict[str, Any] = {}
HUBER_DELTA: float = 1.0
EPOCHS: int = 0
BATCH_SIZE: int = 0
LR: float = 0.0
SCHEDULE: str = "constant"
PATIENCE: int = 0
CLIP: float = 0.0
WEIGHT_DECAY: float = 0.0
# (shift, scale) for the inputs and the target, as Adam sees them.
TRAINING_SCALING: dict[str, Any] = {}
GROUP_TRAINING_SCALING: list[dict[str, Any]] = []

# These only choose among branches, so no script has them.
FLOAT64: bool = True
WEIGHTS_BESIDE: bool = False
ADAM: bool = False
# The target has a value for each step of a sequence, or a blank.
STEPWISE: bool = False
# Whether a row counts though some of its targets are blank.
BLANKS: bool = False
# The loss is a method of the model, since it uses the formula's symbols; and it takes the target as a class number.
OBJECTIVE: bool = False
PICKS_BY_TARGET: bool = False
HAS_STATISTICS: bool = False
# The formula's left side is a function of the target.
TRANSFORMED: bool = False
# The result is the probability of the second class.
BINARY: bool = False
# The loss takes the result before its sigmoid or softmax.
FROM_LOGITS: bool = False
# The loss takes a 0 or 1 for each class.
ONE_HOT: bool = False
# The loss may have corners or no curvature.
ROBUST: bool = False
HAS_THRESHOLD: bool = False
# The threshold is measured on the rows.
OPEN_THRESHOLD: bool = False
SCALES_TARGET: bool = False
ONE_SIGMA: bool = False
BALANCED: bool = False
WEIGHTED: bool = False
# Adam's result is the epoch with the least loss on the validation rows.
PICKS_EPOCH: bool = False
