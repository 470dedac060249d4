"""Shape inference: from the core's notation, with open sizes, to typed IR.

Sizes are solved as equations (`sizes`), and then the typed graph is built (`emit`). Nothing here looks at a name, and
no later pass knows about notation.
"""

from mxjit.passes.shapes.inference import Inference, typed
from mxjit.passes.shapes.sizes import Hint, SizeConstraints

__all__ = ["Hint", "Inference", "SizeConstraints", "typed"]
