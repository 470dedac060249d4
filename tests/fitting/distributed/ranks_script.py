"""What each of two ranks does under torchrun. It writes what it saw into the folder that it is given."""

import json
import os
import signal
import sys
import threading
import warnings
from pathlib import Path

import numpy as np

import mxjit
from mxjit.comparison.trial import Trial
from tests.comparison.tables import LOGISTIC, NETWORK, crossed

RANK = int(os.environ.get("RANK", "0"))
SMALL = {"hidden": 4, "lr": 0.01, "epochs": 4, "seed": 0}
FITS = {
    "plain": SMALL,
    # 240 rows end in a batch of one, of which the second rank has no share.
    "uneven": SMALL | {"batch_size": 239, "validation": 0, "dtype": "float64"},
    "weighted": SMALL | {"batch_size": 7, "accumulate": 3, "sample_weight": np.arange(1, 241), "weight_decay": 0.1},
    "eager": SMALL | {"backend": "eager", "epochs": 1},
    "early": SMALL | {"lr": 0.5, "epochs": 50, "patience": 2, "dtype": "float64"},
}
COMPARISON = {"formulas": [NETWORK, LOGISTIC], "grid": {"lr": [0.1, 0.01]}, "hidden": 4, "epochs": 4, "folds": 3}
NORMED = "y = σ(W₂·tanh(BatchNorm(W₁x))+b₂)"
ONE_BATCH = FITS["uneven"] | {"batch_size": 240, "epochs": 1}
LONG = SMALL | {"epochs": 12, "validation": 0, "dtype": "float64"}


def described(fit):
    params = {name: value.tolist() for name, value in {**fit.params, **fit.statistics}.items()}
    return {"params": params, "history": fit.history, "seed": fit.record.seed, "summary": fit.summary()}


def fitted(formula=NETWORK, **options):
    return described(mxjit.fit(formula, crossed(), "y", **options))


def compared(**options):
    result = mxjit.compare(data=crossed(), target="y", **COMPARISON | options)
    assert result.table["error"].isna().all(), result
    return {"scores": result.table["score"].tolist(), "seed": result.trial.seed, "resumed": result.resumed}


def module_steps(parallel):
    """The weights after three steps of SGD on 16 rows: all of them, or this rank's half."""
    import torch

    model = mxjit.compile("y = W₂·tanh(W₁x+b₁)+b₂", shapes={"x": 3}, hidden=5, seed=RANK)
    wrapped = torch.nn.parallel.DistributedDataParallel(model) if parallel else model
    x = torch.randn(16, 3, generator=torch.Generator().manual_seed(0))[slice(RANK, None, 2) if parallel else ...]
    for _ in range(3):
        (wrapped(x) - x.prod(1)).square().mean().backward()
        with torch.no_grad():
            for weight in model.parameters():
                weight -= 0.1 * weight.grad
        model.zero_grad()
    return {name: weight.tolist() for name, weight in model.named_parameters()}


def refusal(**options):
    try:
        fitted(**options)
    except mxjit.Error as error:
        return str(error)
    return None


def together(folder):
    seen = {name: fitted(**options) for name, options in FITS.items()}
    seen["unseeded"] = fitted(**SMALL | {"seed": None})
    seen["normed"] = fitted(NORMED, **ONE_BATCH)
    seen["exact"] = fitted(LOGISTIC)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        seen["stopped"] = fitted(**SMALL, progress=lambda progress: RANK == 1 and progress.epoch >= 2)
    seen["warnings"] = len(caught)
    seen["different"] = refusal(**SMALL | {"lr": 0.1 + RANK})
    seen["apart"] = fitted(**SMALL | {"lr": 0.1 + RANK}, distributed=False)
    runs, real = [], Trial.result
    Trial.result = lambda self, run, *rest: (runs.append(f"{run.key} {run.fold}"), real(self, run, *rest))[1]
    seen["comparison"] = compared(checkpoint=folder / f"runs{RANK}.json")
    seen["runs"] = list(runs)
    failing = mxjit.compare(NETWORK, crossed(), "y", grid={"lr": [0.01, 1e38]}, hidden=4, epochs=2, folds=2)
    seen["failed"] = failing.table["error"].notna().tolist()
    import torch.distributed

    torch.distributed.init_process_group("gloo")
    seen["module"] = module_steps(parallel=True)
    seen["in the script's group"] = fitted(**SMALL)
    torch.distributed.destroy_process_group()
    return seen


def dying_once(folder):
    """The second rank is killed in the first attempt's fit and in the second attempt's comparison."""
    # Before that it fails once on its own, so its agent is always one restart ahead.
    attempt = int(os.environ["TORCHELASTIC_RESTART_COUNT"]) - RANK
    if attempt < 0:
        sys.exit(1)

    def die_at(when, point):
        def observe(progress):
            if RANK == 1 and attempt == when and progress.epoch >= point:
                os.kill(os.getpid(), signal.SIGKILL)

        return observe

    # Only the first rank sees its files, as on machines that share no disk.
    try:
        fit = fitted(**LONG, checkpoint=folder / f"fit{RANK}", progress=die_at(0, 5))
    except mxjit.Error:
        signal.raise_signal(signal.SIGTERM)  # torchrun's, at the worst moment: the error has not been printed yet
        raise
    (folder / f"summary{RANK}.{attempt}").write_text(fit["summary"])
    if RANK == 1 and attempt == 1:
        Trial.result = lambda *_: threading.Event().wait()
    return {"fit": fit, "comparison": compared(seed=0, checkpoint=folder / f"runs{RANK}", progress=die_at(1, 5))}


if __name__ == "__main__":
    job, folder = {"together": together, "dying_once": dying_once}[sys.argv[1]], Path(sys.argv[2])
    (folder / f"seen{RANK}.json").write_text(json.dumps(job(folder)))
