"""The battle on a device: what can be shown without a card, and the rest where there is one."""

import re
from types import SimpleNamespace

import numba
import numpy as np
import pytest
import torch
from numba.cpython.unsafe import numbers

import marl
from marl.envs import make_env
from marl.envs.battle import cuda, resident
from tests.envs.battle.test_options import EVERYTHING

HOPPER = (9, 0)
MAPS = ["MMM2", "2c_vs_64zg", "corridor", "protoss_5_vs_5", "zerg_5_vs_5", "terran_6_vs_4"]
OPTIONS = {"terran_6_vs_4": EVERYTHING}
FIELDS = ("obs", "state", "avail", "alive", "reward", "terminated", "truncated", "won", "snapshot")


def assert_same_episodes(name, device, count=3):
    host = make_env(f"battle:{name}", OPTIONS.get(name, {}))
    twin, seeds, rng = host.resident(device), np.arange(count) + 5, np.random.default_rng(0)
    ours, theirs, active = host.reset(seeds), twin.reset(seeds), np.ones(count, bool)
    while active.any():
        # Attacks are preferred, so that the weapons are tried too.
        draws = rng.random(ours.avail.shape) + 0.5 * (np.arange(ours.avail.shape[-1]) >= 4)
        actions = (draws * ours.avail).argmax(axis=-1)
        ours = host.step(actions, active)
        theirs = twin.step(*(torch.tensor(each, device=device) for each in (actions, active)))
        for field in FIELDS:
            assert np.array_equal(getattr(theirs, field).cpu(), getattr(ours, field)), field
        assert all(np.array_equal(theirs.stats[k].cpu(), v) for k, v in ours.stats.items())
        active = active & ~(ours.terminated | ours.truncated)
    twin.check()
    assert np.array_equal(twin.decode(theirs.snapshot)[0].cpu(), ours.obs)


def test_twins_with_swapped_helpers_and_an_index_each_play_the_same_episodes(monkeypatch):
    """They take battles in reverse, since a GPU keeps no order."""
    compile = numba.njit(_nrt=False, error_model="numpy", no_cfunc_wrapper=True)
    twins = cuda.Twins(
        numba.njit(_nrt=False, error_model="numpy", no_cfunc_wrapper=True, no_cpython_wrapper=True),
        lambda bits: numbers.trailing_zeros(bits),
        lambda count: range(count - 1, -1, -1),
    )
    kernels = {}

    def run(kernel, device, count, *arguments):
        if kernel not in kernels:
            kernels[kernel] = compile(twins.function(kernel))
        kernels[kernel](*map(resident.host_view, arguments))

    monkeypatch.setattr(resident, "run", run)
    for name in MAPS:
        assert_same_episodes(name, "cpu")
    assert len(kernels) == 4


def test_the_rules_compile_for_a_card_without_fused_arithmetic(monkeypatch):
    cuda.require_compiler()
    card = SimpleNamespace(compute_capability=HOPPER)
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: card)
    launches = {}

    def note(kernel, device, count, *arguments):
        launches[kernel] = [*map(resident.describe, arguments)]

    monkeypatch.setattr(resident, "run", note)
    make_env("battle:terran_5_vs_5").resident("cpu").reset(np.arange(2))

    assert len(launches) == 4
    for kernel, arguments in launches.items():
        name, library = cuda.compile_kernel(kernel, cuda.numba_types(arguments), HOPPER)
        ptx = library.get_asm_str(HOPPER)
        (entry,) = re.findall(rf"\.entry {re.escape(name)}\(([^)]*)\)", ptx)
        assert entry.count(".param .u64") == entry.count(".param")
        assert entry.count(".param") == len(cuda.parameters(arguments))
        # Without a rounding mode, the assembler would be free to fuse them.
        assert "mul.rn.f64" in ptx and not re.search(r"\b(fma\.rn|mul|add|sub)\.f(32|64)", ptx)


def test_machine_code_is_cached_and_rebuilt_when_damaged(monkeypatch, tmp_path):
    card = SimpleNamespace(compute_capability=HOPPER)
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: card)
    monkeypatch.setattr(cuda, "cache_folder", lambda package: tmp_path)
    launches = []
    monkeypatch.setattr(resident, "run", lambda *launch: launches.append(launch))
    battles = make_env("battle:3m").resident("cpu")
    battles.decode(torch.zeros(1, battles.snapshot_bytes, dtype=torch.uint8))
    kernel, _, _, *arguments = launches[0]
    request = (kernel, [*map(resident.describe, arguments)], HOPPER)

    name, code = cuda.machine_code(*request)
    assert code.startswith(b"\x7fELF") and name in code
    with monkeypatch.context() as without:
        without.delattr(cuda, "compile_kernel")
        assert cuda.machine_code(*request) == [name, code]
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert len(cuda.machine_code(*request)[1]) >= len(code)


def test_numba_cuda_finds_the_alias_that_numpy_has_dropped(monkeypatch):
    monkeypatch.delattr(np, "row_stack", raising=False)
    cuda.require_compiler()
    assert hasattr(np, "row_stack")


def test_every_field_is_aligned_as_a_card_demands(monkeypatch):
    launches = []
    monkeypatch.setattr(resident, "run", lambda *launch: launches.extend(launch))
    make_env("battle:terran_5_vs_5").resident("cpu").reset(np.arange(2))
    records = {each.dtype for each in launches if isinstance(each, resident.Records)}
    fields = [(record, *field) for record in records for field in (record.fields or {}).values()]
    assert len(fields) > 50
    for record, kind, offset in fields:
        assert offset % kind.base.itemsize == record.itemsize % kind.base.itemsize == 0


def test_a_launch_is_a_call_that_the_driver_s_bindings_accept(monkeypatch):
    """They convert every argument before they look for a driver."""
    card, rule = cuda.Card(HOPPER, 132), object()
    card._functions[rule] = card._driver.CUfunction(0)
    calls = []
    monkeypatch.setattr(card, "_call", lambda *call: calls.append(call))
    for count in (1, 1057, 10**6):
        card.launch(rule, count, [cuda.DeviceArray(2**46, (count, 3), np.dtype("f4")), -1], 0)
        name, _, grid, _, _, block, *_ = calls[-1]
        assert 0 <= grid * block - count < block <= 32
    if not torch.cuda.is_available():
        with pytest.raises(Exception, match=r"libcuda|NVIDIA driver"):
            getattr(card._driver, name)(*calls[-1][1:])


def test_an_array_is_passed_as_numba_lays_it_out():
    array = np.zeros((2, 3, 5), np.float32)
    words = cuda.parameters([cuda.DeviceArray(4096, array.shape, array.dtype), 7])
    assert words == [0, 0, array.size, array.itemsize, 4096, *array.shape, *array.strides, 7]


@pytest.mark.parametrize("action", [0, -1, 99])
def test_an_action_that_is_not_available_is_refused(action):
    battles = make_env("battle:3m").resident("cpu")
    battles.reset(np.arange(2))
    battles.step(torch.tensor([[1, 1, 1], [1, action, 1]]), torch.ones(2, dtype=torch.bool))
    with pytest.raises(marl.UserError, match="battle 1"):
        battles.check()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", MAPS)
def test_a_card_plays_the_episodes_of_the_cpu(name):
    assert_same_episodes(name, "cuda", count=64)
