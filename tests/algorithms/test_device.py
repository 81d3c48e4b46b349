"""The GPU's path: shown on the CPU as far as that goes, and on a card where there is one."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from marl.algorithms import ALGORITHMS, find_recipe
from marl.algorithms.base import Progress
from marl.algorithms.captured import leaves
from marl.algorithms.q_learning.core import QLearner
from marl.common.errors import RunError
from marl.common.spec import ActionSpec, Task
from marl.data.batch import Batch
from marl.runs import trial
from tests.algorithms import tape
from tests.samples import SPEC, perturb, random_episodes

CPU, META = torch.device("cpu"), torch.device("meta")
WITH_CARD = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
CONTINUOUS, TWO_CHOICES = ActionSpec(n_continuous=5), ActionSpec((2, 3))
CASES = [
    *((alg, None, {}) for alg in ALGORITHMS),
    ("qmix", None, {"recurrent": False, "window": 3, "sharing": "role", "standardise": True}),
    ("vdn", None, {"sharing": "none", "policy_tau": 0.5, "optimiser": "rmsprop"}),
    ("vdn", None, {"optimiser": "soap", "dueling": True, "weight_decay": 0.1}),
    ("qatten", None, {"priority": 0.6, "agent": {"name": "tarmac", "hidden": 8}}),
    ("mappo", CONTINUOUS, {"standardise": True, "critic_input": "state_and_obs"}),
    ("ippo", TWO_CHOICES, {"critic_recurrent": True}),
    ("happo", CONTINUOUS, {"recurrent": False}),
    ("maddpg", TWO_CHOICES, {"recurrent": False, "noise": "ou"}),
    ("matd3", CONTINUOUS, {"recurrent": False, "noise": "ou"}),
    ("coma", None, {"split_critic": True, "epsilon_start": 0.5}),
    ("facmac", CONTINUOUS, {"recurrent": False, "window": 2, "standardise": True}),
    ("masac", CONTINUOUS, {"recurrent": False}),
    ("maddpg", None, {"priority": 0.6}),
]
every_case = pytest.mark.parametrize(("alg", "actions", "settings"), CASES)


def ingredients(alg, actions=None, settings=None):
    recipe = find_recipe(alg)
    actions = actions or (None if "discrete" in recipe.action_kinds else ActionSpec((2,), 3))
    spec = replace(SPEC, actions=actions, entities=()) if actions else SPEC
    wanted = {"hidden": 8, "critic_hidden": 6, "central_hidden": 7, "layer_norm": True}
    wanted |= {"skip_dead": True, "td_lambda": 0.5, "n_step": 3, "lr_final_share": 0.1}
    wanted |= {"target_period": 2, "epsilon_anneal": 100, "lr": 0.01}
    wanted |= {"cg_steps": 3}
    wanted |= {} if actions else {"sort_units": True, "score_targets": True}
    known = {key: value for key, value in wanted.items() if key in recipe.config.model_fields}
    return recipe.build, recipe.config(**known | (settings or {})), spec


def built(case, device=CPU, static=True, captured=False):
    algorithm = trial.brief(*ingredients(*case), device)
    algorithm.stay_on_device(static, captured)
    return algorithm


def without_noise(monkeypatch):
    """Static batches have more rows, so the same generator would give their steps other draws."""
    monkeypatch.setattr(torch, "rand_like", lambda x: torch.full_like(x, 0.3))
    monkeypatch.setattr(torch, "randn_like", lambda x: torch.full_like(x, 0.3))


def assert_same_learning(first, second, **tolerance):
    for number in range(3):
        ours, theirs = trial.rollout(first, number), trial.rollout(second, number)
        torch.testing.assert_close(ours, theirs, **tolerance)
    for a, b in zip(leaves(first.state_dict()), leaves(second.state_dict()), strict=True):
        torch.testing.assert_close(a, b, **tolerance)


@every_case
def test_static_and_packed_batches_give_equal_losses_and_gradients(
    alg, actions, settings, monkeypatch
):
    without_noise(monkeypatch)
    seen = []
    for static in (False, True):
        algorithm, gradients = built((alg, actions, settings), static=static), []
        perturb(algorithm.online)

        def note(self, parts, lr, gradients=gradients):
            gradients.extend(part for part in parts if part is not None)
            return torch.zeros(())

        monkeypatch.setattr("marl.rl.optimiser.Optimiser.apply", note)
        seen.append(([trial.rollout(algorithm, number) for number in range(2)], gradients))
    assert len(seen[0][1]) > 10
    torch.testing.assert_close(*seen, rtol=1e-3, atol=1e-5)


@every_case
def test_replayed_acting_and_updates_equal_plain_ones(alg, actions, settings, monkeypatch):
    tape.install(monkeypatch)
    case = (alg, actions, settings)
    assert_same_learning(built(case), built(case, captured=True), rtol=0, atol=0)
    turns = SPEC.n_agents * (alg == "happo")
    assert 4 <= tape.capture.count - turns <= 6  # an actor for each rollout, and reused updates


def test_the_stand_in_freezes_a_number_of_the_host_as_a_graph_does(monkeypatch):
    tape.install(monkeypatch)
    monkeypatch.setattr(QLearner, "rewards", lambda self, batch: batch.reward * self.tally.updates)
    with pytest.raises(AssertionError):
        assert_same_learning(built(["vdn"]), built(["vdn"], captured=True), rtol=1e-3, atol=0)


@WITH_CARD
@every_case
def test_on_a_card_captured_acting_and_updates_equal_plain_ones(alg, actions, settings):
    case, card = (alg, actions, settings), torch.device("cuda")
    assert_same_learning(built(case, card), built(case, card, captured=True), rtol=1e-3, atol=1e-4)


def test_a_graph_cannot_freeze_the_lengths_of_its_first_batch(monkeypatch):
    tape.install(monkeypatch)
    monkeypatch.setattr(Batch, "n_steps", property(lambda self: len(self.step_rows())))
    with pytest.raises(RunError, match="cannot read batch"):
        trial.rollout(built(["vdn"], captured=True), 0)


class Traced(TorchDispatchMode):
    """Notes each operation with its constants. Tensors on `meta` have no values to read."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        def outline(tensor):
            return tuple(tensor.shape) if tensor.is_meta else tensor.tolist()

        self.operations.append((func, tree_map_only(torch.Tensor, outline, (args, kwargs))))
        return func(*args, **kwargs or {})


def captured_work(algorithm, batch):
    """TRPO's line search is the host's decision, and is never captured."""
    if not hasattr(algorithm, "improve_actors"):
        return algorithm.update(batch)
    turn = algorithm.update_actor(batch, 1) if hasattr(algorithm, "update_actor") else {}
    return turn | algorithm.update(batch, critic_only=True)


@pytest.mark.parametrize("alg", ALGORITHMS)
def test_an_update_reads_nothing_and_is_the_same_work_on_unlike_batches(alg):
    algorithm, traces = built([alg], META), []
    for number, lengths in enumerate([(2, 1), (2, 1), (1, 2)]):
        episodes = random_episodes(number, lengths, algorithm.spec)
        returns = {"returns": episodes.reward[..., None]}
        batch = Batch.from_episodes(episodes, Task(algorithm.spec), META, returns, static=True)
        if hasattr(algorithm, "prepare"):
            values = algorithm.values(batch).detach()
            each = batch.alive.float()
            batch.extra = {"log_prob": each, "advantage": each, "value": values, "returns": values}
        elif hasattr(algorithm, "assess"):
            algorithm.scale.follow = lambda *_: None  # the host's work, between graphs
            with torch.no_grad():
                algorithm.assess(batch)
        else:
            algorithm.tally.updates = 2 * (number + 1)
        algorithm.progress = Progress(number, number, 4)
        with Traced() as traced:
            assert all(
                figure.is_meta for figure in captured_work(algorithm, batch.clone()).values()
            )
        traces.append(traced.operations)
    assert traces[1] == traces[2] and len(traces[1]) > 100


class Collisions(TorchDispatchMode):
    """Counts the most values that one operation has sent to one place, zeros in sums aside."""

    most = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name = func.overloadpacket.__name__.rstrip("_")
        if name in ("scatter", "scatter_add", "index_add") and torch.is_tensor(args[3]):
            target, dim, index, values = args[:4]
            sent = torch.ones_like(values) if name == "scatter" else values != 0
            add = torch.index_add if name == "index_add" else torch.scatter_add
            counts = add(torch.zeros(target.shape), dim, index, sent.float())
            self.most = max(self.most, int(counts.max()))
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("alg", ["qmix", "qtran_alt", "mappo", "maddpg", "masac"])
def test_no_result_depends_on_the_order_of_a_card_s_threads(alg, monkeypatch):
    """That is why our own networks can do without torch's deterministic mode."""
    monkeypatch.setattr("marl.networks.cpu.functions.is_compilable", lambda x: False)
    algorithm = built([alg, None, {"sharing": "role"}])
    with Collisions() as collisions:
        trial.rollout(algorithm, 0)
    assert collisions.most == 1


def test_a_static_batch_is_the_packed_one_with_filler():
    episodes = random_episodes()
    packed, static = (Batch.from_episodes(episodes, Task(SPEC), static=s) for s in (False, True))
    rows = np.flatnonzero(np.arange(static.padded_to + 1) <= episodes.lengths[:, None])
    filler = np.setdiff1d(np.arange(len(static.obs)), rows)

    assert static.padded_to == 10 and len(static.obs) == 66
    for ours, theirs in zip(packed.tensors()[:9], static.tensors(), strict=False):
        assert torch.equal(ours, theirs[rows])
    assert torch.equal(static.obs[static.last], packed.obs[packed.last])
    assert static.obs.isfinite().all() and static.avail.any(dim=-1).all()
    assert not (static.is_step[filler].any() or static.alive[filler].any())
    assert torch.equal(packed.pack(packed.unpack(packed.obs)), packed.obs)
