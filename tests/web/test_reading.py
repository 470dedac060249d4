"""The routes that fit nothing: previews, readings and stages."""

import json
import re
from dataclasses import asdict
from pathlib import Path

import pytest

from mxjit.cli import main
from mxjit.web import dry_runs
from mxjit.web.app import routes
from mxjit.web.examples import EXAMPLES
from mxjit.web.limits import MEGABYTE, Limits
from tests.web.serving import line_csv, message, start, upload


def read(client, formula, data=None, **options):
    return client.post("/api/reading", json={"formula": formula, "data": data, "options": options}).json()


def text_of(math):
    return math if isinstance(math, str) else "".join(map(text_of, math["children"]))


def test_a_preview_gives_each_columns_kind(client, penguins_csv):
    preview = client.get(f"/api/files/{upload(client, penguins_csv.read_bytes())}").json()
    kinds = {column["name"]: column["kind"] for column in preview["columns"]}
    assert (preview["rows"], kinds["species"], kinds["body_mass_g"]) == (344, "category", "number")
    assert preview["cells"][0][:3] == ["Adelie", "Torgersen", "39.1"]


def test_a_preview_follows_the_readers_options(client):
    preview = client.get(f"/api/files/{upload(client, line_csv())}", params={"read": "names=a,b"}).json()
    assert [column["name"] for column in preview["columns"]] == ["a", "b"]


def test_roles_and_shapes_come_from_the_data(client, penguins_csv):
    data = upload(client, penguins_csv.read_bytes())
    reading = read(client, "y = softmax(W₁x + b)", data, target="species", features="body_mass_g,bill_length_mm")
    found = {each["name"]: (each["role"], each["shape"]) for each in reading["symbols"]}
    assert found == {"y": ("result", [3]), "x": ("input", [2]), "W_1": ("parameter", [3, 2]), "b": ("parameter", [3])}
    assert (reading["parameters"], reading["solver"], reading["fates"]["year"]) == (9, "lbfgs", "not used")
    assert text_of(reading["math"]).replace("\u2061", "") == "y=softmax(W1x+b)"


def test_without_data_shapes_are_assumed_aloud(client):
    assert read(client, "y = Wx + b")["assumed"] == {"x": [13]}


def test_an_error_has_its_place_in_code_points(client):
    formula = "𝑦 = 𝐖x + sofmax(x)"
    start, end = read(client, formula)["error"]["marks"][0]["span"]
    assert formula[start:end] == "sofmax"


def test_a_formula_that_does_not_suit_the_data_is_still_read(client):
    reading = read(client, "z = a x", upload(client, line_csv("u,v")))
    assert "no column called z" in reading["error"]["message"] and text_of(reading["math"]).startswith("z=a")


def test_a_long_table_is_judged_by_a_sample_but_not_condemned_by_it(client, monkeypatch):
    monkeypatch.setattr(dry_runs, "JUDGED_ROWS", 5)
    rows = "".join(f"{row},{'rare' if row == 77 else 'usual'}\n" for row in range(200))
    assert read(client, "y = σ(a x + b)", upload(client, f"x,y\n{rows}".encode()))["error"] is None
    assert read(client, "y = a x + b", upload(client, line_csv()))["parameters"] == 2


@pytest.mark.parametrize("formula", ["", "y = \ud83d x", "y = a `<b>&amp;\x01` + x", "y = " + "(" * 500])
def test_odd_text_gets_an_answer(client, formula):
    reading = client.post("/api/reading", content=json.dumps({"formula": formula})).json()
    assert reading["error"] or "<b>&amp;" in text_of(reading["math"])


@pytest.mark.parametrize(
    ("formula", "content", "options"),
    [
        ("y = sofmax(x)", line_csv(), {}),
        ("y = a x", b"x,y\n1,2\n3,4,5\n6,7\n", {}),
        ("y = a x", b"", {}),
        ("y = a x", line_csv(), {"target": "why"}),
        ("y = a x", line_csv(), {"epochs": "many"}),
    ],
    ids=["formula", "ragged", "empty", "target", "option"],
)
def test_errors_are_those_of_the_command_line(client, capsys, tmp_path, monkeypatch, formula, content, options):
    monkeypatch.chdir(tmp_path)
    Path("line.csv").write_bytes(content)
    with pytest.raises(SystemExit):
        main(["train", formula, "line.csv", *(f"--{name}={text}" for name, text in options.items())])
    data, printed = upload(client, content), capsys.readouterr().err.rstrip("\n")
    assert message(start(client, formula, data, **options), 400) == printed
    assert read(client, formula, data, **options)["error"]["text"] == printed


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.title)
def test_each_example_suits_its_data(client, example):
    data = upload(client, client.get(f"/examples/{example.file}").content, example.file)
    reading = read(client, example.formula, data, **example.options)
    assert reading["error"] is None and reading["solver"]
    assert not [guess for guess in reading["guesses"] if guess["warn"]]


LAB = b"batch,dose,y\n" + "".join(f"{i % 3},{i},{i * i % 7}\n" for i in range(30)).encode()


@pytest.mark.parametrize(
    ("formula", "options", "aside"),
    [
        ("y = a dose + b", {"columns": ["S=dose"], "bounds": ["a=0:", "K=0:"]}, ["S=dose", "K=0:"]),
        ("y = mx + b", {"columns": ["x=dose", "b=gone"], "init": "kaiming", "sigma": "0.1"}, ["b=gone"]),
        ("y = a dose", {"features": ["dose", "batch"], "window": "3", "inputs": "t"}, ["t", "dose", "batch", "3"]),
        ("y = Wx", {"features": ["dose", "gone"], "by": "gone", "target": "mass"}, ["dose", "gone", "gone", "mass"]),
        ("y = Wx", {"features": ["dose", "y"], "split": "group:gone"}, ["group:gone", "y"]),
        ("y = Wx", {"features": ["dose", "y"], "window": "2", "shapes": []}, []),
    ],
)
def test_what_does_not_apply_is_set_aside_only_if_it_is_optional(client, formula, options, aside):
    order = {"formula": formula, "data": upload(client, LAB), "options": options}
    lenient = client.post("/api/reading", json=order | {"optional": list(options)}).json()
    assert ([text for _, text in lenient["aside"]], lenient["error"]) == (aside, None)
    strict = client.post("/api/reading", json=order).json()
    assert not strict["aside"] and bool(strict["error"]) == bool(aside)


@pytest.mark.parametrize(
    ("formula", "content", "options", "advice"),
    [
        ("y = V x/(K + x)", LAB, {}, "map it to one column with the menu “Input x”"),
        ("y = V S/(K + S)", LAB, {}, "the menu “Input "),
        ("z = a dose", LAB, {}, "name the column to predict with the Target menu: one of"),
        ("y = a x", b"x,x\n1,2\n", {}, "with Options › read (names=a,b,c)"),
        ("y = a x", b'{"x": [1, 2]}', {}, "save its table as CSV"),
        ("y = a x", LAB, {"epochs": "many"}, "Options › epochs"),
        ("y = a dose/√d", LAB, {}, "set it with Options › constants if"),
    ],
)
def test_advice_names_the_pages_own_controls(client, formula, content, options, advice):
    reading = read(client, formula, upload(client, content), **options)
    said = " ".join([(reading["error"] or {}).get("help") or "", *(each["text"] for each in reading["guesses"])])
    assert advice in said and not re.search(r"--|=[{…\[]|pandas|Python", said)


def stages(client, formula, show, **more):
    found = client.post("/api/stages", json={"formula": formula, "show": show, **more}).json()["stages"]
    return {stage["name"]: stage for stage in found}


def test_a_stage_has_its_rules_its_diff_and_its_graph(client):
    formula = "y = 1/(1 + exp(-a x))"
    found = stages(client, formula, ["canonicalize", "fx", "native"])
    stage = found["canonicalize"]
    assert list(found)[:4] == ["syntax", "explicit", "lower", "shapes"] and "lines" not in found["shapes"]
    assert stage["fired"]["sigmoid_from_reciprocal"] == 1
    (gone,) = [line for line in stage["changes"] if line["change"] == "-" and "= exp" in line["text"]]
    assert formula[slice(*gone["span"])] == "exp(-a x)"
    nodes = stage["graphs"][0]["nodes"]
    assert (nodes[-1]["label"], nodes[-1]["role"]) == ("sigmoid", "result")
    assert {node["label"] for node in nodes if not node["operands"]} == {"a", "x"}
    assert any("torch.sigmoid" in line["text"] for line in found["fx"]["lines"])
    kernel = "\n".join(line["text"] for line in found["native"]["lines"])
    assert "void step(" in kernel and "/* vector.h: " in kernel


def test_the_switches_reach_the_pipeline(client):
    assert "fuse_sigmoid_bce" in stages(client, "y = σ(a x)", [], training=True)["stabilize"]["fired"]
    assert "stabilize" not in stages(client, "y = σ(a x)", [], training=True, stabilize=False)


def test_the_loss_comes_from_the_data_and_the_options(client):
    order = {"data": upload(client, line_csv()), "options": {"loss": "huber"}}
    plain, robust = (stages(client, "y = a x", ["loss"], training=True, **more)["loss"] for more in ({}, order))
    assert plain["lines"] != robust["lines"] and "nan" not in str(robust["lines"])


def test_a_loops_body_is_drawn_too(client):
    outer, body = stages(client, "h_t = tanh(W x_t + U h_{t-1}); y = w^T h_T", ["shapes"])["shapes"]["graphs"]
    assert "scan" in [node["label"] for node in outer["nodes"]] and "tanh" in [node["label"] for node in body["nodes"]]


def test_the_manual_lists_every_route():
    manual = (Path(__file__).parents[2] / "docs" / "page.md").read_text()
    listed = set(re.findall(r"`(GET|POST|DELETE) (/[^`?]*)", manual))
    assert listed == {(method, route.path) for route in routes.routes for method in route.methods}


def test_the_manual_states_every_limit():
    manual = (Path(__file__).parents[2] / "docs" / "page.md").read_text()
    stated = set(re.findall(r"^\| [^|]+ \| ([\d,]+(?: MB)?)", manual, re.MULTILINE))
    limits = asdict(Limits()).items()
    assert {f"{value // MEGABYTE} MB" if "bytes" in name else f"{value:,}" for name, value in limits} <= stated


@pytest.mark.parametrize(
    ("formula", "options", "shape"),
    [
        ("y = A[g] + b v", {}, [2]),
        ("y_t = A[g_t] v_t", {"sequence": "id,step"}, [2]),
        ("z = B x; x̂ = A z", {"loss": "‖x - x̂‖²", "features": "v,y", "hidden": "1"}, [2, 1]),
    ],
)
def test_labels_steps_and_objectives_are_read_and_compiled(client, formula, options, shape):
    rows = (f"{row // 3},{row % 3},{'ab'[row % 2]},{row * row},{row}" for row in range(11))
    data = upload(client, "\n".join(["id,step,g,v,y", *rows]).encode())
    reading = read(client, formula, data, **options)
    assert reading["error"] is None and [each["shape"] for each in reading["symbols"] if each["name"] == "A"] == [shape]
    order = {"formula": formula, "data": data, "options": options, "training": True, "show": ["loss"]}
    assert any("lines" in stage for stage in client.post("/api/stages", json=order).json()["stages"])
