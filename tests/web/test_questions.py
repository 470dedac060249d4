"""The questions that follow a fit, asked in a real browser."""

import numpy as np
import pytest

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
