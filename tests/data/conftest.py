import warnings

import pytest

from mxjit.data import pieces
from mxjit.ir.errors import Doubt


@pytest.fixture(autouse=True)
def no_unexpected_doubts():
    with warnings.catch_warnings():
        warnings.simplefilter("error", Doubt)
        warnings.simplefilter("error", RuntimeWarning)
        yield


@pytest.fixture(params=["whole", "in pieces"])
def whole_or_in_pieces(request, monkeypatch):
    if request.param == "in pieces":
        monkeypatch.setattr(pieces, "PIECE_BYTES", 500)
