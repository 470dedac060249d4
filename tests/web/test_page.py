"""The page in a real browser, against a real `mxjit serve`."""

import re
import shlex

import pytest

import mxjit
from tests.web.serving import ENDLESS, NETWORK, PATIENCE_SECONDS, line_csv

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=PATIENCE_SECONDS * 1000)

MARKUP = "<img src=x onerror=alert(1)>"
CARRY = "text => { const held = new DataTransfer(); held.items.add(new File([text], 'line.csv')); return held; }"


def choose(page, button, name, content):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=button).click()
    chooser.value.set_files({"name": name, "mimeType": "text/csv", "buffer": content})


def open_options(page):
    page.click("#options-fold > summary")
    page.get_by_text("More options").click()


def downloaded(page, button, folder):
    with page.expect_download() as download:
        page.get_by_role("button", name=button, exact=True).click()
    download.value.save_as(folder / download.value.suggested_filename)
    return folder / download.value.suggested_filename


def test_from_an_upload_to_a_model_that_loads(page, tmp_path):
    choose(page, "Choose a file", "<b>line.csv", line_csv(f"x,{MARKUP}"))
    expect(page.locator("#preview th .name")).to_have_text(["x", MARKUP])
    page.fill("#formula", "y = mx + b")
    expect(page.locator("#plan")).to_contain_text("Choose the column to predict")
    page.select_option("#target", MARKUP)
    expect(page.locator("#plan")).to_contain_text("2 parameters, by linear least squares")
    page.press("#formula", "Control+Enter")
    expect(page.locator("#result .headline")).to_contain_text(f"Predicting {MARKUP}")
    expect(page.locator("#result img.plot")).not_to_have_js_property("naturalWidth", 0)

    model = mxjit.load(downloaded(page, "Model", tmp_path))
    assert (model.params["m"], model.params["b"]) == pytest.approx((3, -2), abs=0.05)

    page.get_by_role("button", name="Copy command").click()
    expect(page.locator(".command button")).to_have_text("Copied")
    copied = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    assert copied == ["mxjit", "train", "y = mx + b", "./<b>line.csv", "--target", MARKUP, "--seed", "0"]

    choose(page, "Choose a second file", "new.csv", b"x\n10\n")
    expect(page.locator(".prediction th").nth(1)).to_have_text(MARKUP)
    predicted, *_, given = downloaded(page, "All predictions", tmp_path).read_text().splitlines()[1].split(",")
    assert (float(predicted), given) == (pytest.approx(model.predict({"x": [10]})[0]), "10")
    assert page.locator("img[src=x]").count() == 0

    choose(page, "Choose a second file", "twice.csv", b"x,x\n1,2\n")
    expect(page.locator(".prediction .error")).to_contain_text("Options › read (names=")
    page.click(".prediction summary")
    page.fill(".prediction textarea", "names=x,other")
    page.press(".prediction textarea", "Tab")
    expect(page.locator(".prediction th").last).to_have_text("other")

    assert "import torch" in downloaded(page, "PyTorch script", tmp_path).read_text()
    assert "<svg" in downloaded(page, "Plot", tmp_path).read_text()
    assert len(downloaded(page, "Predictions", tmp_path).read_text().splitlines()) == 1 + 80
    page.get_by_text("The whole summary").click()
    expect(page.locator("#result pre")).to_be_visible()

    page.click("#explanation summary")
    expect(page.locator("#explanation pre")).to_be_visible()
    page.click("#explicit summary")
    explicit = page.inner_text("#explicit pre")
    assert [name for name, _ in mxjit.compile(explicit, strict=True).named_parameters()] == ["m", "b"]
    page.fill("#formula", explicit)
    expect(page.locator("#explanation summary")).to_have_text("How it is read")
    expect(page.locator("#explicit pre")).to_be_visible()
    expect(page.locator("#plan")).to_contain_text("2 parameters, by linear least squares")


def test_columns_are_chosen_without_typing_an_option(page):
    rows = "".join(f"{i % 3},{i if i != 5 else ''},{2 * i / (3 + i)},{i % 7}\n" for i in range(30))
    choose(page, "Choose a file", "lab.csv", f"batch,dose,y,day\n{rows}".encode())
    expect(page.locator("#data-facts")).to_contain_text("30 rows")
    page.fill("#formula", "y = Vmax S/(Km + S)")
    page.get_by_label("Input S").select_option("dose")
    expect(page.locator("#plan")).to_contain_text("2 parameters")
    expect(page.get_by_label("Input Km")).to_be_visible()
    page.fill("#formula", "y = V x/(K + x)")
    expect(page.locator("#plan")).to_have_text("Choose the column that x stands for.")
    expect(page.locator("#aside")).to_contain_text("--columns S=dose")
    page.get_by_label("Input x").select_option("dose")
    page.click("#train")
    expect(page.locator(".parameters tbody tr")).to_contain_text([re.compile(r"V2"), re.compile(r"K3")])
    expect(page.locator(".headline")).to_contain_text("Left out: 1 row with no value of 'dose'")

    choose(page, "Choose a second file", "new.csv", b"well,dose\nA1,3\nA2,\n")
    expect(page.locator(".prediction tbody tr").first).to_contain_text("A1")
    expect(page.locator(".prediction .warning")).to_have_count(1)

    page.get_by_label("Input x").select_option("")
    page.fill("#formula", "y = Wx + b")
    page.get_by_text("Features: 3 of 3 columns").click()
    page.get_by_role("checkbox", name="day").uncheck()
    expect(page.locator("#options-set")).to_have_text("--features batch --features dose")
    expect(page.locator("#preview th[data-use=none]")).to_contain_text("day")
    page.locator("#preview th", has_text="batch").click()
    expect(page.locator("#options-set")).to_have_text("--features dose")
    page.fill("#formula", "y = a day")
    expect(page.locator("#plan")).to_contain_text("1 parameter,")
    page.fill("#formula", "y = Wx + b")
    expect(page.locator("#options-set")).to_have_text("--features dose")
    page.get_by_text("Features: 1 of 3 columns").click()
    page.get_by_role("button", name="Automatic").click()
    expect(page.get_by_text("Features: 3 of 3 columns")).to_be_visible()

    page.select_option("#target", "y")
    page.fill("#formula", "y = L/(1 + e^{-k(x - x_0)})")
    expect(page.get_by_label("Input x")).to_have_value("")
    page.get_by_label("Input x").select_option("dose")
    expect(page.locator("#plan")).to_contain_text("3 parameters")
    expect(page.locator("#formula-notes .warning")).to_have_count(0)


def test_edit_repeats_a_run_and_a_new_file_starts_clean(page):
    choose(page, "Choose a file", "line.csv", line_csv("u,v"))
    page.fill("#formula", NETWORK)
    page.select_option("#target", "v")
    open_options(page)
    for name, text in {"epochs": "3", "backend": "native", "init": "b_2=1\nb_1=0", "read": "decimal=point"}.items():
        page.fill(f"#option-{name}", text)
    choose(page, "Upload a test file", "test.csv", line_csv("u,v", 9))
    expect(page.locator("#options-set")).to_contain_text("--test test.csv")
    page.dblclick("#train", delay=80)
    expect(page.locator(".headline")).to_contain_text("9 test rows")
    scores, command = page.inner_text(".headline"), page.inner_text(".command code")

    choose(page, "Choose a file", "other.csv", line_csv())
    page.fill("#formula", "y = a x")
    expect(page.locator("#plan")).to_contain_text("1 parameter,")
    expect(page.locator("#aside code")).to_have_text("--target v --init b_2=1 --init b_1=0")
    expect(page.locator("#options-set")).to_have_text("--epochs 3 --backend native")
    page.fill("#option-bounds", "k=0:")
    expect(page.locator("#aside code")).not_to_contain_text("k=0:")
    expect(page.locator("#options-set")).to_contain_text("--bounds k=0:")

    page.get_by_role("button", name="Edit run").click()
    page.click("#train")
    expect(page.locator("#runs tbody tr")).to_have_count(2)
    expect(page.locator("#runs tbody tr").first).to_contain_text("adam")
    expect(page.locator(".headline")).to_have_text(scores, use_inner_text=True)
    assert page.inner_text(".command code") == command

    page.get_by_role("button", name="Remove test.csv").click()
    expect(page.locator("#options-set")).not_to_contain_text("--test")
    page.get_by_role("button", name="Reset all").click()
    expect(page.locator("#options-set")).to_be_empty()
    expect(page.locator("#target")).to_have_value("v")
    expect(page.locator("#result img.plot")).not_to_have_js_property("naturalWidth", 0)  # it moves the table
    page.get_by_role("button", name="Remove run").first.dblclick(delay=80)
    expect(page.locator("#runs tbody tr")).to_have_count(1)

    page.select_option("#examples", label="Parabola")
    expect(page.locator("#formula")).to_have_value("y = ax² + bx + c")
    expect(page.locator("#data-facts")).to_contain_text("line.csv")
    page.get_by_role("button", name="Clear").click()
    page.get_by_role("button", name="Take an example").click()
    expect(page.locator("#data-facts")).to_contain_text("throw.csv")
    expect(page.locator("#runs tbody tr")).to_have_count(1)


def test_a_first_visit_is_one_click_from_a_model_and_runs_line_up(page, tmp_path):
    expect(page.locator("#symbols li")).to_contain_text(["result", "input", "parameter"])
    page.click("#train")
    expect(page.locator(".parameters tr", has_text="omega")).to_contain_text("3.0")
    page.fill("#formula", "y = a t + b")
    page.click("#train")
    expect(page.locator("#runs tr", has=page.locator("mark"))).to_contain_text("omega")
    expect(page.locator("#runs tbody tr")).to_have_count(2)
    page.get_by_role("button", name="Show run").last.click()
    expect(page.locator(".parameters")).to_contain_text("omega")
    assert downloaded(page, "oscillation.csv", tmp_path).read_text().startswith("t,y\n")


def test_errors_are_shown_in_place_and_pass(page):
    expect(page.locator("#typeset math")).to_be_visible()
    page.fill("#formula", "𝑦 = 𝑎 sofmax(t)")
    expect(page.locator("#mirror .wrong")).to_have_text("sofmax")
    expect(page.locator("#formula-notes .error")).to_contain_text("softmax")
    page.fill("#formula", "y = a t")
    expect(page.locator("#mirror .wrong, #formula-notes .error")).to_have_count(0)

    choose(page, "Choose a file", "twice.csv", b"t,t\n1,2\n")
    expect(page.locator("#plan .error")).to_contain_text("both called")
    open_options(page)
    page.fill("#option-read", "names=t,y")
    expect(page.locator("#preview th .name")).to_have_text(["t", "y"])


def test_a_reload_finds_the_run_and_stop_keeps_its_model(page, tmp_path):
    expect(page.locator("#data-facts")).to_contain_text("120 rows")
    carried = page.evaluate_handle(CARRY, line_csv().decode())
    page.dispatch_event("body", "drop", {"dataTransfer": carried})
    expect(page.locator("#data-facts")).to_contain_text("80 rows")
    page.fill("#formula", NETWORK)
    open_options(page)
    for name, text in ENDLESS.items():
        page.fill(f"#option-{name}", text)
    page.click("#train")
    expect(page.locator(".chart polyline")).to_have_count(2)

    page.reload()
    expect(page.locator("#formula")).to_have_value(NETWORK)
    expect(page.locator("#data-facts")).to_contain_text("line.csv")
    expect(page.locator(".chart polyline")).to_have_count(2)
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#result .badge")).to_have_text("Stopped")
    assert mxjit.load(downloaded(page, "Model", tmp_path)).solver == "adam"


def test_the_ir_and_the_formula_point_at_each_other(page):
    expect(page.locator("#typeset math")).to_be_visible()
    page.fill("#formula", "y = a + tanh(b t)")
    page.press("#tab-train", "ArrowRight")
    page.get_by_role("button", name="Show shapes on the left").click()
    left = page.locator(".pane[data-side=left]")
    left.get_by_role("button", name="Text").click()
    expect(left.locator(".line", has_text="tanh")).to_have_count(1)
    left.locator(".line", has_text="tanh").hover()
    expect(page.locator("#mirror .pointed")).to_have_text("tanh(b t)")
    expect(page.locator(".node.lit").first).to_be_attached()

    page.locator("#typeset mo", has_text="+").hover()
    expect(left.locator(".line.lit")).to_contain_text("= add")
    page.mouse.move(0, 0)
    left.locator(".body").press("ArrowDown")
    expect(page.locator("#mirror .pointed")).to_have_text("b t")

    page.fill("#formula", "y = σ(a t)")
    page.uncheck("#stabilize")
    expect(page.locator("#stages")).not_to_contain_text("stabilize")
    page.uncheck("#training")
    expect(page.locator("#stages")).not_to_contain_text("triton")
    page.get_by_role("button", name="Show fx on the right").click()
    expect(page.locator(".pane[data-side=right]")).to_contain_text("torch.sigmoid")
    left.locator("select").select_option("canonicalize")
    for mode, shown in (("Graph", ".graph svg"), ("Diff", ".line")):
        left.get_by_role("button", name=mode).click()
        expect(left.locator(shown).first).to_be_visible()


def test_the_tiers_are_timed_until_cancelled(page):
    page.click("#tab-inspect")
    page.click("#time")
    expect(page.locator(".tiers tr", has_text="mxjit, native").first).to_contain_text(
        re.compile(r"[\d.] [nµm]s"), timeout=60_000
    )
    page.click("#timing button")
    expect(page.locator("#timing")).to_be_hidden()


def test_a_narrow_window_does_not_scroll_sideways(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    page.click("#theme")
    expect(page.locator("html")).to_have_attribute("data-theme", "light")
    page.select_option("#examples", label="Linear")
    expect(page.locator("#data-facts")).to_contain_text("penguins.csv")
    page.click("#train")
    for view, drawn in (("train", "img.plot"), ("inspect", ".graph svg")):
        page.click(f"#tab-{view}")
        expect(page.locator(drawn)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
