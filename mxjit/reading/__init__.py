"""From pasted text to the core language, by way of the guesses in `rules`.

`syntax` settles spelling, `meaning` names, indices and roles, and `algebra` ranks and products. `read` runs the first
two, and `Reading.specialize` the last, once the inputs have shapes.
"""

from mxjit.reading.losses import read_loss
from mxjit.reading.meaning.columns import UnknownInputError
from mxjit.reading.reader import parse, read
from mxjit.reading.reading import Input, Reading, Symbol
from mxjit.reading.rules import Guess

__all__ = ["Guess", "Input", "Reading", "Symbol", "UnknownInputError", "parse", "read", "read_loss"]
