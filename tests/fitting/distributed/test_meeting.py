"""Ranks as threads around one store, and exchanges that fail."""

from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist

import mxjit
from mxjit.fitting.distributed import RankLostError, group, meeting


def test_each_attempt_gets_a_key_of_its_own_whoever_comes_first():
    store, keys = dist.HashStore(), []
    for order in ([0, 1, 2], [2, 1, 0], [1, 0, 2]):
        with ThreadPoolExecutor(3) as pool:
            (key,) = set(pool.map(lambda rank: meeting.agreed_key(store, rank, 3), order))
        keys.append(key)
    assert len(set(keys)) == 3


def test_the_wait_is_bounded_and_names_who_is_missing(monkeypatch):
    store = dist.HashStore()
    monkeypatch.setenv("MXJIT_RANK_WAIT", "0.05")
    with pytest.raises(mxjit.Error, match=r"rank 1 waited 0\.05 s for rank 0"):
        meeting.agreed_key(store, 1, 3)
    with pytest.raises(mxjit.Error, match=r"rank 0 waited 0\.05 s for rank 1, 2"):
        meeting.agreed_key(store, 0, 3)
    monkeypatch.setenv("MXJIT_RANK_WAIT", "long")
    with pytest.raises(mxjit.Error, match="must be a number of seconds"):
        meeting.agreed_key(store, 0, 3)


@pytest.mark.parametrize(
    ("raised", "shown", "is_death"),
    [
        (dist.DistBackendError("NCCL error: invalid usage\nLast error:\nDuplicate GPU detected"), "Duplicate", False),
        (torch.OutOfMemoryError("CUDA out of memory."), "(?s)out of memory.*make batch_size", False),
        (RuntimeError("[gloo/transport/tcp/pair.cc:534] Connection closed by peer"), "closed by peer", True),
    ],
    ids=["nccl", "memory", "death"],
)
def test_an_exchange_that_fails_shows_the_cause(raised, shown, is_death):
    failing = {"all_reduce": mock.Mock(side_effect=raised), "get_rank": lambda: 0, "get_world_size": lambda: 2}
    with (
        mock.patch.multiple(dist, new_group=mock.DEFAULT, **failing),
        pytest.raises(RankLostError, match=shown) as lost,
    ):
        group.TorchRanks().add_up(np.ones(2))
    assert ("another rank died" in str(lost.value)) == is_death
