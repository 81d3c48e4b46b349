"""Placing runs on GPUs, with stated cards."""

from concurrent.futures import Future
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from marl.sweeps import local
from marl.sweeps.cards import Card, choose_card, gpu_share, visible_cards
from marl.sweeps.job import Checked, Job
from marl.sweeps.worker import Worker, request

BIG, SMALL = Card("3", 10), Card("GPU-ab", 4)


@pytest.mark.parametrize(
    ("listed", "names"), [(None, ["0", "1"]), ("3, GPU-ab,-1,2", ["3", "GPU-ab"])]
)
def test_cards_keep_the_names_that_made_them_visible(monkeypatch, listed, names):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if listed:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda index: (5 + index, 9))
    properties = SimpleNamespace(total_memory=9)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: properties)
    assert visible_cards(free=True) == list(zip(names, [5, 6], strict=True))
    assert visible_cards(free=False) == list(zip(names, [9, 9], strict=True))


@pytest.mark.parametrize(
    ("big", "small", "need", "chosen"),
    [
        ([], [], 3, BIG),
        ([3], [], 3, SMALL),
        ([3, 3], [3], 3, BIG),
        ([3, 3, 3], [3], 3, None),
        ([], [], 99, BIG),
        ([1], [], 99, None),
    ],
)
def test_a_run_goes_to_the_emptiest_card_that_holds_it(big, small, need, chosen):
    assert choose_card({SMALL: small, BIG: big}, need) == chosen


@pytest.mark.parametrize(
    ("need", "at_once", "gpus", "share"),
    [(2, 8, 1, 0.125), (2, 8, 4, 0.5), (2, 3, 4, 1), (25, 8, 1, 0.3333), (99, 8, 1, 1)],
)
def test_rays_share_spreads_the_runs_and_keeps_to_a_cards_memory(need, at_once, gpus, share):
    assert gpu_share(need, 80, at_once, gpus) == share


@pytest.mark.parametrize(("cores", "first"), [(9, ["3", "3", "3", "GPU-ab"]), (2, ["3", "GPU-ab"])])
def test_a_pool_keeps_within_its_cards_and_cores(monkeypatch, cores, first):
    running, together = {}, []

    class Stated:
        def __init__(self, variables):
            self.card = variables["CUDA_VISIBLE_DEVICES"]

        def ask(self, packed):
            running[answer := Future()] = self.card
            return answer

        stop = join = kill = lambda self: None

    def finish_one():
        together.append(sorted(running.values()))
        for answer in list(running)[:1]:
            del running[answer]
            answer.set_result(None)

    monkeypatch.setattr(local, "Worker", Stated)
    monkeypatch.setattr(local, "POLL_SECONDS", 0)
    monkeypatch.setattr(local.LocalPool, "cards", lambda pool, tick: [BIG, SMALL])
    jobs = [Job(i, {}, Checked(Path("run"), 1, 1, 1, 3, False, "")) for i in range(7)]
    local.LocalPool(Path(), local.Capacity(cores, 99)).train(jobs, finish_one)

    assert together[0] == first
    assert all(len(on) <= cores and on.count("3") <= 3 >= 3 * on.count("GPU-ab") for on in together)
    assert {job.state for job in jobs} == {"finished"}


def test_a_worker_sees_only_its_card():
    class Looks:
        def __reduce__(self):
            return eval, ("{}[__import__('os').environ['CUDA_VISIBLE_DEVICES']]",)

    worker = Worker({"CUDA_VISIBLE_DEVICES": "GPU-ab"})
    assert worker.ask(request("check", Looks())).result().message == "KeyError: 'GPU-ab'"
    worker.join()
