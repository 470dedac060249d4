"""The questions that follow a fit, asked in a real browser."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import odeint

import mxjit
from tests.fitting.tables import quick_fit
from tests.inference.tables import doses, series
from tests.web.test_page import choose, downloaded, expect, open_options

POOLED, APART = "y = V dose/(K + dose)", "y = V dose/(K[drug] + dose)"


def trained(page, formula, run):
    page.fill("#formula", formula)
    page.press("#formula", "Control+Enter")
    expect(page.locator("#result .heading code")).to_have_text(formula)
    expect(page.locator("#result .badge")).to_have_text("Done")
    expect(page.locator("#runs tbody tr")).to_have_count(run)


def numbers(page, table):
    return [float(text) for text in page.get_by_role("region", name=table).locator("tbody td").all_inner_texts()[1:]]


def test_a_curve_is_asked_each_question(page, tmp_path):
    table = doses()
    table.loc[2, "y"] = np.nan
    fit = quick_fit(APART, table)
    choose(page, "Choose a file", "doses.csv", table.to_csv(index=False).encode())
    expect(page.locator("#data-facts")).to_contain_text("28 rows")
    trained(page, POOLED, 1)
    assert "starts reached this optimum" in page.inner_text("#result .parameters")
    open_options(page)
    page.fill("#option-intervals", "profile")
    page.fill("#option-derive", "half = V/2")
    trained(page, APART, 2)
    parameters = page.get_by_role("region", name="Parameters")
    expect(parameters).to_contain_text("95% profile low")
    expect(parameters.locator("tbody tr").last).to_contain_text("half")
    page.get_by_text("The rows left out").click()
    expect(page.get_by_role("region", name="Rows left out")).to_contain_text("doses.csv, line 4")
    assert downloaded(page, "Residuals", tmp_path).read_text().splitlines()[0].split(",")[5] == "residual"

    page.get_by_text("Ask the model").click()
    form = page.locator(".questions form")
    form.locator("[name=derive]").fill("K[old]/K[new]")
    form.locator("[name=invert]").fill("4")
    form.locator("[name=given]").fill("drug=old")
    form.locator("[name=against]").select_option(index=1)
    form.locator("[name=level]").fill("0.9")
    form.get_by_label("noisy readings").check()
    form.get_by_label("Covariance").check()
    form.get_by_role("button", name="Ask").click()
    expect(page.locator(".answers h3")).to_have_count(4)
    inverse = fit.invert(4, 0.9, given={"drug": "old"}, measured=True).iloc[0]
    np.testing.assert_allclose(numbers(page, "Derived quantities"), fit.derive("K[old]/K[new]", 0.9), 1e-5)
    np.testing.assert_allclose(numbers(page, "Inverse prediction"), inverse, 1e-5)
    np.testing.assert_allclose(numbers(page, "Test against"), fit.against(quick_fit(POOLED, table)), 1e-5)
    expect(page.get_by_role("region", name="Covariance").locator("tbody tr")).to_have_count(3)

    form.locator("[name=derive]").fill("q/2")
    form.get_by_role("button", name="Ask").click()
    expect(page.locator(".answers .error")).to_contain_text("q is no parameter")


def test_a_series_is_forecast(page, tmp_path):
    table, formula = series(), "y_t = c + φ y_{t-1} + b time"
    choose(page, "Choose a file", "series.csv", table.to_csv(index=False).encode())
    expect(page.locator("#data-facts")).to_contain_text("80 rows")
    trained(page, formula, 1)
    page.get_by_text("Ask the model").click()
    page.locator("[name=steps]").fill("4")
    page.locator("[name=steps]").press("Enter")
    expect(page.get_by_role("region", name="Forecast").locator("tbody tr")).to_have_count(4)
    last = downloaded(page, "Whole forecast", tmp_path).read_text().splitlines()[-1].split(",")
    assert last[:2] == ["4", "2026-12-01"]
    assert list(map(float, last[2:])) == pytest.approx(
        quick_fit(formula, table).forecast(table, 4).iloc[-1, 1:].tolist()
    )


def test_the_epidemic_is_fitted_asked_and_inspected(page, tmp_path):
    expect(page.locator("#plan")).to_contain_text("4 parameters")
    page.select_option("#examples", label="Epidemic")
    expect(page.locator("#plan")).to_contain_text("2 parameters")
    expect(page.locator("#symbols [data-role=result]")).to_have_text(["Iscalar result", "Rscalar result"])
    page.click("#train")
    expect(page.locator("#result img.plot")).not_to_have_js_property("naturalWidth", 0)
    assert page.locator("#result img.plot").bounding_box()["width"] > 700
    assert {"I", "R"} <= set(re.findall(r"<!-- (\w) -->", downloaded(page, "Plot", tmp_path).read_text()))
    fit = mxjit.load(downloaded(page, "Model", tmp_path))
    beta, gamma = fit.params["beta"], fit.params["gamma"]
    assert (beta, gamma) == pytest.approx((0.9, 0.25), rel=0.03)

    choose(page, "Choose a second file", "later.csv", b"t\n40\n")
    predicted = pd.read_csv(downloaded(page, "All predictions", tmp_path))
    assert list(predicted) == ["I", "R", *(f"confidence_{end}({of})" for of in "IR" for end in ("low", "high")), "t"]

    def slopes(state, _):
        infections, recoveries = beta * state[0] * state[1] / 1000, gamma * state[1]
        return [-infections, infections - recoveries, recoveries]

    np.testing.assert_allclose(predicted[["I", "R"]], odeint(slopes, [997, 3, 0], [0, 40])[1:, 1:], 1e-5)

    page.get_by_text("Ask the model").click()
    page.locator("[name=derive]").fill("β/γ")
    page.locator(".questions form").get_by_role("button", name="Ask").click()
    expect(page.locator(".answers h3")).to_have_count(1)
    assert numbers(page, "Derived quantities")[0] == pytest.approx(beta / gamma, 1e-5)

    page.get_by_role("tab", name="Inspect").click()
    expect(page.locator(".pane[data-side=right]")).to_contain_text("the body of solve")
    page.get_by_role("button", name="Show native on the left").click()
    expect(page.locator(".pane[data-side=left]")).to_contain_text("#define STATES 3")
