"""Every op, and the builders beside them, in one namespace: `ops.sigmoid(ops.matmul(w, x) + b)`."""

# ruff: noqa: F403
from mxjit.ir.ops.arithmetic import *
from mxjit.ir.ops.foreign import *
from mxjit.ir.ops.functions import *
from mxjit.ir.ops.layout import *
from mxjit.ir.ops.linalg import *
from mxjit.ir.ops.lookups import *
from mxjit.ir.ops.loops import *
from mxjit.ir.ops.reductions import *
from mxjit.ir.ops.sliding import *
from mxjit.ir.ops.solves import *
from mxjit.ir.ops.sources import *
from mxjit.ir.ops.special import *
from mxjit.ir.ops.traits import *
