"""Small tables, and the whole way from one to a model's inputs."""

import json

from mxjit.data import Request, learn, read, select
from mxjit.outputs.storage.fields import Place
from mxjit.outputs.storage.schema import PREPARATION


def table(text, **options):
    return read(text.encode() if isinstance(text, str) else text, options, name="t.csv")


def prepare(source, target="y", *, read_options=None, rows=None, **request):
    """Samples, and their preparation as it comes back from a model file."""
    found = table(source, **(read_options or {})) if isinstance(source, str) else read(source, read_options)
    request.setdefault("vector", None if "inputs" in request else "x")
    samples = select(found, Request((target,) if isinstance(target, str) else target, **request))
    preparation = learn(samples, samples.rows if rows is None else rows)
    return samples, PREPARATION.read(*stored(preparation))


def replay(preparation, source, **options):
    new = preparation.read(source.encode() if isinstance(source, str) else source, name="new.csv")
    return preparation.encode(new, **{"dtype": float, "scaled": False, **options})


def stored(preparation):
    """As a model file holds it."""
    place = Place({})
    return json.loads(json.dumps(PREPARATION.write(preparation, place), allow_nan=False)), place
