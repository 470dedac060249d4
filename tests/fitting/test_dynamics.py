"""Fits of differential equations, implicit equations and integrals, against SciPy from the true values."""

import re
import runpy
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.integrate import odeint, quad
from scipy.optimize import brentq, least_squares, minimize
from scipy.stats import norm, poisson

import mxjit

CHAIN = "dA/dt = -k_1 A; dB/dt = k_1 A - k_2 B; A(0) = 10; B(0) = 0"
ORAL = "dA/dt = -k_a A; dB/dt = k_a A - k_e B; A(0) = D; B(0) = 0; y = B/V"
BATEMAN = "y = D k_a (exp(-k_e t) - exp(-k_a t))/(V (k_a - k_e))"
TIMES = np.linspace(0.3, 9, 18)


def fit(formula, data, **options):
    return mxjit.fit(formula, data, **{"seed": 0, "progress": False, "validation": 0, **options})


def solved(slopes, start, times, origin=0.0):
    return odeint(lambda y, t: slopes(t, *y), start, np.r_[origin, times], rtol=1e-11, atol=1e-12, mxstep=10**5)[1:]


def chain(k_1, k_2, times=TIMES, dose=10):
    decay = np.exp(-k_1 * times)
    return np.column_stack([dose * decay, dose * k_1 / (k_2 - k_1) * (decay - np.exp(-k_2 * times))])


def noisy(values, deviation, seed=0):
    return values + np.random.default_rng(seed).normal(size=values.shape) * deviation


def agrees_with_scipy(found, model, truth, observed):
    def misses(theta):
        gaps = (model(*theta) - observed).ravel()
        return gaps[~np.isnan(gaps)]

    best = least_squares(misses, list(truth.values()), "3-point", diff_step=1e-5, x_scale="jac", ftol=1e-13, gtol=None)
    np.testing.assert_allclose([found.params[name] for name in truth], best.x, 1e-4)
    np.testing.assert_allclose(found.metrics["rss"], 2 * best.cost, 1e-5)
    assert found.metrics["dof"] == len(best.fun) - len(truth)
    return best


@pytest.fixture(scope="module")
def gappy():
    """A is ten times as noisy as B, and no row has both."""
    observed = noisy(chain(0.9, 0.3), [0.3, 0.03])
    observed[::2, 0] = observed[1::2, 1] = np.nan
    table = pd.DataFrame({"t": TIMES, "A": observed[:, 0], "B": observed[:, 1]})
    return fit(CHAIN, table), table, observed


def test_an_unmeasured_state_with_errors_and_bands():
    observed = noisy(chain(0.9, 0.3)[:, 1], 0.1)
    found = fit(CHAIN, {"t": TIMES, "B": observed})
    best = agrees_with_scipy(found, lambda *k: chain(*k)[:, 1], {"k_1": 0.9, "k_2": 0.3}, observed)
    covariance = np.linalg.inv(best.jac.T @ best.jac) * 2 * best.cost / 16
    np.testing.assert_allclose(found.covariance, covariance, 1e-3)
    bands, errors = found.bands({"t": TIMES}), np.sqrt(((best.jac @ covariance) * best.jac).sum(1))
    np.testing.assert_allclose(bands.confidence_high - bands.value, 2.1199 * errors, 1e-3)


def test_a_blank_cell_is_a_missing_measurement(gappy):
    found, table, observed = gappy
    best = agrees_with_scipy(found, chain, {"k_1": 0.9, "k_2": 0.3}, observed)
    misses = chain(*best.x) - observed
    np.testing.assert_allclose(found.metrics["rmse[B]"], np.sqrt(np.nanmean(misses[:, 1] ** 2)), 1e-3)
    np.testing.assert_allclose(found.residuals, -misses, atol=1e-4)
    # Each target has a level of noise of its own.
    variances = np.broadcast_to(np.nanmean(misses**2, 0) * 18 / 16, misses.shape)[~np.isnan(misses)]
    influence = np.linalg.pinv(best.jac)
    np.testing.assert_allclose(found.covariance, influence * variances @ influence.T, 1e-3)
    assert "nan" not in found.summary().lower()
    assert re.search(r"training +18 .*\n +A +9 .*\n +B +9 ", found.summary())
    with pytest.raises(mxjit.Error, match="no row that can be used"):
        fit(CHAIN, table, loss="absolute")


def test_the_bootstrap_keeps_the_blanks(gappy, monkeypatch):
    monkeypatch.setattr("mxjit.inference.bootstrap.REFITS", 60)
    wald, drawn = (np.ptp(gappy[0].intervals(0.7, method)["k_1"]) for method in ("wald", "bootstrap"))
    assert drawn == pytest.approx(wald, 0.4)


def test_every_measured_state_is_drawn_stored_and_exported(gappy, tmp_path):
    found, table, _ = gappy
    assert [axes.get_ylabel() for axes in found.plot().axes] == ["A", "residual", "B", "residual"]
    found.save(tmp_path / "model.mxjit")
    stored, expected = mxjit.load(tmp_path / "model.mxjit"), chain(found.params["k_1"], found.params["k_2"])
    np.testing.assert_allclose(stored.predict(table), expected, 1e-6)
    np.testing.assert_allclose(stored.bands(table)[["value(A)", "value(B)"]], expected, 1e-6)
    stored.export(tmp_path / "model.py")
    script = runpy.run_path(str(tmp_path / "model.py"))
    moved = table.assign(B=1.1 * table.B)
    model = script["train"](moved, script["load"](), epochs=4)
    assert script["evaluate"](model, moved)["rmse"] == pytest.approx(fit(CHAIN, moved).metrics["rmse"], 1e-4)


def test_a_distribution_for_each_state(gappy):
    _, table, observed = gappy
    found = fit(f"{CHAIN}; a ~ N(A, s²); b ~ N(B, u²)", table.rename(columns=str.lower))
    best = minimize(
        lambda x: -np.nansum(norm.logpdf(observed, chain(*x[:2]), x[2:])), [0.9, 0.3, 0.3, 0.03], method="Nelder-Mead"
    )
    np.testing.assert_allclose([found.params[name] for name in ("k_1", "k_2", "s", "u")], best.x, 5e-3)
    assert found.metrics["log_likelihood"] == pytest.approx(-best.fun, abs=1e-3)
    assert found.metrics["dof"] == 14 and np.isfinite(found.covariance).all(axis=None)


def test_counts():
    def model(beta, gamma):
        return solved(lambda t, s, i: [-beta * s * i, beta * s * i - gamma * i], [500, 2], TIMES)[:, 1]

    cases = np.random.default_rng(0).poisson(model(0.004, 0.5))
    formula = "dS/dt = -β S I; dI/dt = β S I - γ I; S(0) = 500; I(0) = 2; cases ~ Poisson(I)"
    found = fit(formula, {"t": TIMES, "cases": cases})
    best = minimize(lambda x: -poisson.logpmf(cases, model(*np.exp(x))).sum(), np.log([0.004, 0.5]), method="Powell")
    np.testing.assert_allclose([found.params["beta"], found.params["gamma"]], np.exp(best.x), 2e-3)


@pytest.mark.parametrize("deviation", [1.0, 1e-4])
def test_the_errors_of_a_likelihood_come_from_its_whole_hessian(deviation):
    observed = noisy(chain(0.9, 0.3)[:, 1], deviation, 1)
    found = fit(f"{CHAIN}; y ~ N(B, (s (1 + t))²)", {"t": TIMES, "y": observed})

    def cost(theta):
        (k_1, k_2, s), t = theta, torch.tensor(TIMES)
        mean = 10 * k_1 / (k_2 - k_1) * (torch.exp(-k_1 * t) - torch.exp(-k_2 * t))
        return -torch.distributions.Normal(mean, s * (1 + t)).log_prob(torch.tensor(observed)).sum()

    hessian = torch.autograd.functional.hessian(cost, torch.tensor(found.table["value"].to_numpy().copy()))
    np.testing.assert_allclose(found.table["stderr"], hessian.inverse().diag().sqrt(), 1e-4)


def test_many_periods_from_the_earliest_row():
    years = 1950 + np.linspace(0, 30, 120)

    def model(b, w, x_0, v_0):
        return solved(lambda t, x, v: [v, -b * v - w * np.sin(x)], [x_0, v_0], years, 1950)[:, 0]

    truth = {"b": 0.05, "w": 9.0, "x_0": -1.2, "x_dot_0": 2.0}
    observed = noisy(model(*truth.values()), 0.05)
    found = fit("d²x/dt² + b dx/dt + w sin(x) = 0", {"year": years, "x": observed})
    agrees_with_scipy(found, model, truth, observed)
    assert "start at t = 1950, the earliest row: x_0 is the value there" in found.summary()
    assert found.derive("x'(1950)")["value"] == pytest.approx(found.params["x_dot_0"])
    assert found.predict({"year": [1950]})[0] == pytest.approx(found.params["x_0"])


def test_groups_share_a_rate_and_start_at_a_column():
    doses, rates = [5, 10, 20], [0.2, 0.3, 0.45]

    def model(k_1, *k_2):
        return np.concatenate([chain(k_1, rate, dose=dose)[:, 1] for rate, dose in zip(k_2, doses, strict=True)])

    observed = noisy(model(1.5, *rates), 0.05)
    table = {"t": np.tile(TIMES, 3), "D": np.repeat(doses, 18), "who": np.repeat(list("abc"), 18), "B": observed}
    found = fit(CHAIN.replace("10", "D") + "; k_1 > k_2", table, by="who", shared=["k_1"])
    best = least_squares(lambda theta: model(*theta) - observed, [1.5, *rates])
    np.testing.assert_allclose([found.params["k_1"][0], *found.params["k_2"]], best.x, 1e-4)


@pytest.fixture(scope="module")
def dosed():
    doses = np.repeat([10.0, 20.0], 18)
    levels = np.tile(chain(1.5, 0.3, dose=1)[:, 1], 2) * doses / 4
    return pd.DataFrame({"who": np.repeat([1, 2], 18), "t": np.tile(TIMES, 2), "D": doses, "y": noisy(levels, 0.03)})


@pytest.mark.parametrize("formula", [ORAL, ORAL.replace("y = B/V", "y ~ LogNormal(log(B/V), s)"), BATEMAN])
def test_swapped_rates_are_named_until_a_condition_chooses(dosed, formula):
    with pytest.warns(UserWarning, match="fits just as well") as caught:
        found = fit(formula, dosed)
    (note,), (k_a, k_e, v) = caught, (found.params[name] for name in ("k_a", "k_e", "V"))
    condition = "k_a > k_e" if k_a > k_e else "k_e > k_a"
    for told in (f"k_a = {k_e:.4g}", f"k_e = {k_a:.4g}", f"V = {v * k_e / k_a:.4g}", condition):
        assert told in str(note.message)
    with warnings.catch_warnings(action="error"):
        kept, other = (fit(f"{formula}; {each}", dosed) for each in (condition, condition.replace(">", "<")))
    np.testing.assert_allclose([kept.params["k_a"], other.params["k_a"]], [k_a, k_e], 1e-4)


@pytest.mark.filterwarnings("error")
def test_a_sign_or_a_phase_is_no_second_set_of_parameters():
    observed = solved(lambda t, x: [-0.49 * x + 2 * np.sin(t + 1)], [1.0], TIMES)[:, 0]
    fit("dx/dt = -k^2 x + a sin(t + p); x(0) = 1", {"t": TIMES, "x": noisy(observed, 0.02)})


def test_states_at_a_time_and_their_integrals_are_derived(dosed):
    whole = fit(f"{ORAL}; k_a > k_e", dosed, by="who", derive=r"AUC = \int_0^{24} y dt")
    found = whole.groups[2]

    def exact(k_a, k_e, v):
        area = 20 / v * k_a / (k_a - k_e) * (np.expm1(-24 * k_a) / k_a - np.expm1(-24 * k_e) / k_e)
        return np.array([chain(k_a, k_e, np.array([12.0]), 20)[0, 1] / v, area, -20 * k_a * np.exp(-k_a)])

    theta = np.array([found.params[name] for name in ("k_a", "k_e", "V")])
    slopes = np.array([exact(*theta + each) - exact(*theta - each) for each in 1e-6 * np.eye(3)]) / 2e-6
    errors = np.sqrt(np.diag(slopes.T @ found.covariance.to_numpy() @ slopes))
    derived = [whole.derive("y(12)").loc[2][:2], found.table.loc["AUC"][:2], found.derive("A'(1)")[:2]]
    np.testing.assert_allclose(derived, np.column_stack([exact(*theta), errors]), 1e-5)
    with pytest.raises(mxjit.Error, match="changes with t"):
        found.derive("2 y")
    with pytest.raises(mxjit.Error, match="D is data"):
        fit(f"{ORAL}; k_a > k_e", dosed).derive("y(12)")


def test_a_quantity_of_indexed_states():
    table = {"t": TIMES, "y": noisy(np.exp(-TIMES) + np.exp(-0.1 * TIMES), 0.01)}
    with pytest.warns(UserWarning, match="fits just as well"):
        found = fit("dx_i/dt = -k_i x_i; x_i(0) = 1; y = Σ_i x_i", table, shapes={"k": (2,)})
    assert found.derive("y(2)")["value"] == pytest.approx(np.exp(-2 * found.params["k"]).sum())


@pytest.mark.parametrize("start", ["0.9", "L"])
def test_rows_before_the_start_are_counted(start):
    table = {"t": TIMES, "x": noisy(np.exp(0.3 * (0.9 - TIMES)), 0.001)}
    with pytest.warns(UserWarning, match="For 2 rows before the starting time"):
        fit(f"dx/dt = -k x; x({start}) = 1", table)


def test_a_dose_on_the_first_row_alone_is_refused_or_doubted(dosed):
    with pytest.raises(mxjit.Error, match="D is blank after the first row of each series"):
        fit(ORAL, dosed.assign(D=dosed.D.where(dosed.t == TIMES[0])))
    # Zeros may be meant: here a control's time course, and then each dose at one time.
    t, dose = np.r_[np.linspace(1, 24, 12), 24, 24, 24, 24], np.r_[np.zeros(12), 1, 2, 4, 8]
    table = {"t": t, "D": dose, "N": 2 * np.exp((0.1 - 0.01 * dose) * t)}
    assert fit("dN/dt = (r - k D) N; N(0) = 2", table).params["k"] == pytest.approx(0.01)
    with pytest.warns(UserWarning, match="fill a dose down"):
        fit(
            "dN/dt = -k N; N(0) = D + c", {"t": t[:12], "D": 5.0 * (t[:12] == 1), "N": noisy(np.exp(-t[:12] / 9), 0.01)}
        )


def test_a_measured_state_far_below_another():
    def model(a, k):
        return solved(lambda t, x, y: [-0.05 * x, a * x - k * y * y + np.sin(3 * t)], [1, 0], TIMES)[:, 1]

    observed = noisy(model(1.5, 2), 0.01)
    formula = "dA/dt = -0.05 A; dB/dt = 1e-12 (a A + sin(3 t)) - 1e12 k B^2; A(0) = 1; B(0) = 0; y = 1e12 B"
    agrees_with_scipy(fit(formula, {"t": TIMES, "y": observed}), model, {"a": 1.5, "k": 2}, observed)


def test_the_one_column_beside_several_targets_is_the_time(gappy):
    found, table, _ = gappy
    assert fit(CHAIN, table.rename(columns={"t": "hours"})).params["k_1"] == pytest.approx(found.params["k_1"])


def test_an_implicit_equation():
    volts = np.linspace(0.3, 0.9, 20)

    def model(s, r):
        return np.array([brentq(lambda i: s * np.expm1((v - i * r) / 0.05) - i, 0, 1, xtol=1e-16) for v in volts])  # noqa: B023

    observed = noisy(model(2e-8, 4.0), 1e-4)
    found = fit("I = s (exp((V - I R)/0.05) - 1)", {"V": volts, "I": observed}, target="I")
    agrees_with_scipy(found, model, {"s": 2e-8, "R": 4.0}, observed)


@pytest.mark.filterwarnings("error")
def test_data_without_noise_converge_to_the_tolerance():
    table = {"t": TIMES, "B": chain(0.9, 0.3)[:, 1]}
    fine, rough = (abs(fit(CHAIN, table, rtol=rtol).params["k_1"] - 0.9) for rtol in (1e-11, 1e-3))
    assert fine < 1e-9 < rough < 1e-2


def test_a_column_that_changes_with_time_is_doubted():
    table = {"t": TIMES, "u": np.sin(TIMES), "x": noisy(np.cos(TIMES), 0.1)}
    with pytest.warns(UserWarning) as caught:
        fit("dx/dt = u - k x; x(0) = 1", table)
    assert any("u changes as t goes on" in str(each.message) for each in caught)


def test_the_same_optimum_without_a_compiler(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    times = TIMES[:5]
    observed = noisy(7 / (1 + 7 * 0.4 * times), 0.05)
    with pytest.warns(UserWarning, match="No C compiler"):
        found = fit("dz/dt = -r z^2; z(0) = 7", {"t": times, "z": observed})
    agrees_with_scipy(found, lambda r: 7 / (1 + 7 * r * times), {"r": 0.4}, observed)
    assert "No C compiler" in found.summary()


def test_the_users_own_values_blow_up():
    table = {"t": TIMES, "x": noisy(1 / (1 - 0.1 * TIMES), 0.01)}
    assert fit("dx/dt = k x^2; x(0) = 1", table).params["k"] == pytest.approx(0.1, 1e-3)
    with pytest.raises(mxjit.Error, match="x has no value beyond the time 2"):
        fit("dx/dt = k x^2; x(0) = 1", table, init={"k": 0.5})
    with pytest.raises(mxjit.Error, match="x has no value beyond the time 1"):
        fit("dx/dt = x^2; x(0) = 1; y = a x", {"t": TIMES, "y": table["x"]})


@pytest.mark.parametrize("name", ["CL", "Cl"])
def test_a_name_that_begins_with_a_state_is_not_split_in_silence(name):
    with pytest.warns(UserWarning, match=f"{name} is read as C "):
        mxjit.compile(f"dC/dt = -({name}/V) C; C(0) = 1")


@pytest.mark.parametrize("unit", [1, 1e-9])
def test_the_search_sizes_what_is_inside_an_integral(unit):
    x = np.linspace(0.2, 8, 12)
    y = [quad(lambda u: 5 * np.exp(-0.3 * u) / (1 + u), 0, end)[0] for end in x]
    found = fit(rf"y = A \int_0^x \frac{{du}}{{{unit:g} + u}} e^{{-k u}}", {"x": x * unit, "y": y}, validation=0)
    assert [found.params["A"], found.params["k"] * unit] == pytest.approx([5, 0.3])
