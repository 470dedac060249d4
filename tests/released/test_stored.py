"""Whatever users stored with release 0.1.0 opens whole. The files in stored/ must never change."""

import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import mxjit
from mxjit.ir.errors import collecting_doubts
from mxjit.outputs.storage import container
from tests.outputs.storage.fits import assert_same_values
from tests.released import cases
from tests.released.cases import STORED

EXPECTED = json.loads((STORED / "expected.json").read_text("utf-8"))

pytestmark = pytest.mark.filterwarnings("ignore::mxjit.ir.errors.Doubt")


def assert_holds(found, kept, path=""):
    """A later format may add keys."""
    if isinstance(kept, dict):
        for key, value in kept.items():
            assert_holds(found[key], value, f"{path}/{key}")
    elif isinstance(kept, list):
        for own, value in zip(found, kept, strict=True):
            assert_holds(own, value, path)
    else:
        assert found == kept, path


def assert_is_the_model(fit, name, folder):
    assert isinstance(fit, mxjit.Fit) and all(isinstance(each, mxjit.Fit) for each in fit.groups.values())
    assert_same_values(fit.predict(cases.MODELS[name][1])[-6:], EXPECTED["models"][name], 1e-9)
    assert fit.formula in fit.summary()
    fit.save(folder / "again.mxjit")
    (document, arrays), (kept, kept_arrays) = map(
        container.unpacked, (folder / "again.mxjit", STORED / f"{name}.mxjit")
    )
    assert_holds(document, kept)
    for key, array in kept_arrays.items():
        np.testing.assert_array_equal(arrays[key], array, key)


@pytest.mark.parametrize("name", cases.MODELS)
def test_a_model_file_predicts_as_it_did_and_loses_no_key(name, tmp_path):
    assert_is_the_model(mxjit.load(STORED / f"{name}.mxjit"), name, tmp_path)


@pytest.mark.parametrize("name", ["weighted", "classes", "groups"])
def test_a_pickled_fit_loads(name, tmp_path):
    assert_is_the_model(pickle.loads((STORED / f"{name}.pickle").read_bytes()), name, tmp_path)


def test_a_weighted_model_says_what_its_bands_lack():
    fit = mxjit.load(STORED / "weighted.mxjit")
    with collecting_doubts() as doubts:
        fit.bands({"light": [1.0], "weight": [2.0]})
        assert not doubts
        fit.bands({"light": [1.0]})
    assert "lacks the mean weight" in doubts[0]


def test_a_pickle_loads_before_mxjit_is_imported():
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).formula)"
    done = subprocess.run(
        [sys.executable, "-c", code],
        input=(STORED / "weighted.pickle").read_bytes(),
        cwd=STORED.parents[2],
        capture_output=True,
    )
    assert done.stdout.decode().strip() == cases.MODELS["weighted"][0], done.stderr.decode()


def test_a_pickled_estimator_loads():
    estimator = pickle.loads((STORED / "estimator.pickle").read_bytes())
    chances = estimator.predict_proba(pd.read_csv(cases.PLANTS)[["light", "soil"]])
    assert_same_values(chances[-3:], EXPECTED["estimator"], 1e-9)


def test_a_checkpoint_resumes_to_the_model_of_an_unbroken_run(tmp_path):
    fit = cases.trained(6, checkpoint=shutil.copy(STORED / "run.ckpt", tmp_path))
    assert "after epoch 3" in " ".join(fit.record.notes)
    for name, value in EXPECTED["resumed"].items():
        assert_same_values(fit.params[name], value, 1e-4)


def test_a_checkpoint_resumes_though_its_formula_now_compiles_differently(tmp_path):
    with pytest.warns(UserWarning, match="another version of mxjit"):
        fit = cases.saturating(4, checkpoint=shutil.copy(STORED / "saturating.ckpt", tmp_path))
    assert "after epoch 2" in " ".join(fit.record.notes)
    for name, value in cases.saturating(4).params.items():
        assert_same_values(fit.params[name], value, 1e-4)


def test_a_comparison_repeats_no_run_of_its_journal(tmp_path):
    result = cases.compared(checkpoint=shutil.copy(STORED / "comparison.json", tmp_path))
    assert result.resumed == 10
    for column, values in EXPECTED["comparison"].items():
        assert_same_values(result.table[column].tolist(), values, 1e-12)


def assert_is_the_module(module, name):
    found = module(cases.batch(cases.MODULES[name][2]))
    assert_same_values(found.detach(), EXPECTED["modules"][name], 1e-5)
    assert list(module.state_dict()) == list(torch.load(STORED / f"{name}.state.pt"))


@pytest.mark.parametrize("name", cases.MODULES)
def test_a_state_dict_loads_into_a_new_module(name):
    module = cases.compiled(name, seed=1)
    module.load_state_dict(torch.load(STORED / f"{name}.state.pt"))
    assert_is_the_module(module, name)


def test_a_state_dict_from_before_the_first_call_loads():
    module = cases.compiled("network")
    module.load_state_dict(torch.load(STORED / "network.fresh.state.pt"))
    assert_is_the_module(module, "network")


@pytest.mark.parametrize("when", ["fresh", "called"])
@pytest.mark.parametrize("name", cases.MODULES)
def test_a_pickled_module_loads(name, when):
    assert_is_the_module(torch.load(STORED / f"{name}.{when}.pt", weights_only=False), name)


def test_the_pickled_module_of_a_fit_keeps_its_loss():
    module, x = torch.load(STORED / "fitted.called.pt", weights_only=False), cases.batch((3,))
    assert_same_values(module(x).detach(), EXPECTED["modules"]["fitted"], 1e-5)
    assert module.loss(x, target=x).item() == pytest.approx(EXPECTED["fitted_loss"], rel=1e-5)
