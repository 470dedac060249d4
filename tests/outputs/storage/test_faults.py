"""Files that are damaged by accident, and files that were written to do harm, checksum and all."""

import json
import pickle
import random
import warnings

import numpy as np
import pytest
from safetensors.numpy import save

import mxjit
from mxjit.backends import fx, native
from mxjit.outputs.export import to_bytes as exported
from mxjit.outputs.storage import ModelFileError, container, to_bytes
from mxjit.passes.graphs import forward_graph
from tests.outputs.storage.fits import assert_same_values, fitted


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.mxjit"


def refusal(path, content=None):
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(ModelFileError) as caught:
        mxjit.load(path)
    return str(caught.value)


def contents(kind, path):
    fitted(kind)[0].save(path)
    return container.unpacked(path)


def test_every_cut_and_every_changed_byte_is_noticed(path):
    content = to_bytes(fitted("curve")[0])
    for place in range(40, len(content), 37):
        assert "cut short" in refusal(path, content[:place])
    for place in [*range(0, len(content), 7), len(content) - 1]:
        refusal(path, content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
    assert "damaged" in refusal(path, content + b"\n")
    assert "altered" in refusal(path, content.replace(b"time (s)", b"time (h)"))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "is empty"),
        (b"a,b\n1,2\n", "not an mxjit model"),
        (pickle.dumps({"W": 1}), "a pickle"),
        (b"PK\x03\x04" + bytes(30), "zip"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\xff" * 64, "not an mxjit model"),
        (save({"W": np.ones(2)}), "holds no mxjit model"),
        (save({}, {"mxjit": '{"version": 3}'}), "in format 3, and this mxjit reads formats up to 2"),
        (save({}, {"mxjit": '{"version": "1"}'}), "damaged"),
        (save({}, {"mxjit": "[" * 100_000}), "damaged"),
        (save({}, {"mxjit": '{"version": 1, "model": {}}'}), "checksum"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_foreign_and_newer_files(path, content, expected):
    assert expected in refusal(path, content)


def test_paths_that_hold_no_file(path):
    assert "is a folder" in refusal(path.parent)
    path.write_bytes(b"")
    assert f"did you mean {path}?" in refusal(path.with_name("modle.mxjit"))


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    path.write_bytes(b"old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(mxjit.Error, match="No space left"):
        fitted("curve")[0].save(path)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [b"old"]


def with_lines(lines):
    """A graph for the curve, whose result is %r."""
    return f"graph(data %x: f64[], param %a: f64[], param %k: f64[], param %c: f64[]) {{\n{lines}\nreturn result=%r }}"


def summed(line, rank=1):
    return f"{line}\n%r = sum %0 {{axes={list(range(rank))}}} : f64[]"


LOOP = "%0 = scan %x {{carries=1, sequences=0, length={}, reverse={}}} : (f64[]) "
GET = "body(local %s: f64[]) { return next=%s }\n%r = get %0 {index=0} : f64[]"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ('%0 = const {value="1); abort(", dtype="f64"} : f64[]\n%r = add %x, %0 : f64[]', "attributes"),
        ('%0 = const {value=1.0, dtype="f32"} : f32[]\n%r = add %x, %0 : f64[]', "not valid IR"),
        (
            summed('%1 = iota {size=3, dtype="f64"} : f64[3]\n%0 = normalize %1 {axis=0, eps="exit()"} : f64[3]'),
            "attributes",
        ),
        (summed('%1 = iota {size=3, dtype="f64"} : f64[3]\n%0 = softmax %1 {axis=0, also="x"} : f64[3]'), "attributes"),
        (summed('%1 = iota {size=3, dtype="f64"} : f64[3]\n%0 = flip %1 {axis=0.0} : f64[3]'), "attributes"),
        (summed('%0 = broadcast %x {shape=["n; exit(1)"]} : f64["n; exit(1)"]'), "shapes"),
        (summed("%0 = broadcast %x {shape=[N]} : f64[N]"), "shapes"),
        (summed("%0 = broadcast %x {shape=[100000, 100000]} : f64[100000,100000]", 2), "holds at most"),
        (LOOP.format(10**12, "false") + GET, "runs at most"),
        (LOOP.format(3, '"0); abort("') + GET, "attributes"),
        (LOOP.format(3, "false") + GET.replace("get %0 {index=0}", "reshape %0 {shape=[]}"), "not valid IR"),
        ('%r = notation.product %x, %a {sign=" "} : ?', "typed IR"),
        ("%r = system %x : f64[]", "not valid IR"),
        ("%r = lt %x, %a : bool[]", "one f64 result"),
    ],
)
def test_harmful_ir(path, lines, expected):
    model, arrays = contents("curve", path)
    model["program"]["graph"] = with_lines(lines)
    assert expected in refusal(path, container.packed(model, arrays))


def test_names_in_the_ir_never_become_code(path):
    model, arrays = contents("curve", path)
    name = json.dumps("*/ PWNED(); /*\nPWNED()")
    model["program"]["graph"] = with_lines(f"%{name} = exp %x : f64[]\n%r = mul %{name}, %{name} : f64[]")
    path.write_bytes(container.packed(model, arrays))
    fit = mxjit.load(path)
    graph = forward_graph(fit.program.graph, "f64")
    for source in (native.source(graph), fx.emit(graph).code, exported(fit, ".py").decode()):
        assert "PWNED(" not in source


def places(value, path=()):
    yield path
    items = value.items() if isinstance(value, dict) else enumerate(value[:2]) if isinstance(value, list) else ()
    for key, each in items:
        yield from places(each, (*path, key))


@pytest.mark.parametrize("kind", ["groups", "logistic", "transformed", "lags", "long", "targets"])
def test_any_wrong_value_is_refused_or_harmless(kind, path):
    original, arrays = contents(kind, path)
    table, rng = fitted(kind)[1], random.Random(0)
    wrong = [None, True, -1, 0, 2, 10**11, 0.5, "", "x", [], [10**9, 10**9], ["x"], {}, {"x": 1}]
    for *parents, last in rng.sample(list(places(original))[1:], 90):
        model = parent = json.loads(json.dumps(original))
        for key in parents:
            parent = parent[key]
        parent[last] = rng.choice(wrong)
        path.write_bytes(container.packed(model, arrays))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                loaded = mxjit.load(path)
                assert len(loaded.predict(table)) == len(table)
                assert loaded.summary()
        except mxjit.Error:
            pass
        except Exception as error:
            error.add_note(f"with {parent[last]!r} at {[*parents, last]}")
            raise


def test_a_stored_model_does_not_depend_on_how_its_formula_reads_today(path):
    model, arrays = contents("curve", path)
    model["program"]["formula"] = "y = (a notation that is gone"
    path.write_bytes(container.packed(model, arrays))
    fit, table = fitted("curve")
    assert_same_values(mxjit.load(path).predict(table), fit.predict(table))
    assert "std. error" in mxjit.load(path).summary()
