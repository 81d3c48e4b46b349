"""A run outlives the release that began it.

The earlier release is simulated: it trains with other presets, and what it could not have known
is then removed from every file that it wrote.
"""

import json
import shutil
from contextlib import contextmanager
from dataclasses import replace

import pytest
import yaml

import marl
from marl.algorithms.q_learning import recipes
from marl.analysis import run_plot
from marl.common.settings import flattened, merged
from marl.runs.planning import plan_run
from marl.store.storage import read_state, write_state
from marl.sweeps import child
from tests.runs.helpers import contents, outcome, small_run

# Today's preset for battles gives each of these another value.
BASE = {"td_lambda": 0.0, "layer_norm": False, "sort_units": False, "mixer": {"embed": 32}}
LATER_SETTINGS = [*flattened(BASE), "env.step_mul"]
LATER_FIELDS = ["unit_dim", "targets.teammate_width"]
GAME = {"env": "game:two_step", "alg": "qmix"}


@pytest.fixture(autouse=True)
def quickly(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(run_plot, "draw_run", lambda *arguments: b"")


@contextmanager
def presets_with(**values):
    def retuned(preset):
        return lambda spec: merged(preset(spec), values)

    presets = {name: retuned(preset) for name, preset in recipes.qmix.presets.items()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recipes, "qmix", replace(recipes.qmix, presets=presets))
        yield


def remove(values, dotted_keys):
    for dotted in dotted_keys:
        *sections, key = dotted.split(".")
        (values[sections[0]] if sections else values).pop(key, None)


@contextmanager
def editing(path):
    read, write = {
        ".yaml": (lambda: yaml.safe_load(path.read_text()), yaml.safe_dump),
        ".json": (lambda: json.loads(path.read_text()), json.dumps),
        ".safetensors": (lambda: read_state(path), None),
    }[path.suffix]
    yield (content := read())
    path.write_text(write(content)) if write else write_state(path, content)


@pytest.fixture
def whole(tmp_path):
    """The earlier release's run, with nothing removed."""
    with presets_with(**BASE):
        return small_run(tmp_path / "whole").path


@pytest.fixture
def old(whole, tmp_path):
    folder = shutil.copytree(whole, tmp_path / "old")
    with editing(folder / "config.yaml") as settings:
        remove(settings, LATER_SETTINGS)
    with editing(folder / "checkpoint" / "state.safetensors") as state:
        remove(state["settings"], LATER_SETTINGS)
    with editing(folder / "run.json") as record:
        remove(record["spec"], LATER_FIELDS)
    for file in folder.glob("*.safetensors"):
        with editing(file) as policy:
            remove(policy["spec"], LATER_FIELDS)
            remove(policy["network"], ["layer_norm", "sort_units"])
            remove(policy["env"], ["step_mul"])
    return folder


def test_the_simulated_settings_are_base_values_that_todays_preset_replaces():
    plan = plan_run({"env": "battle:3m", "alg": "qmix"})
    base, today = flattened(plan.recipe.config().model_dump()), flattened(plan.settings())
    assert all(base[key] == value != today[key] for key, value in flattened(BASE).items())
    assert plan.spec.unit_dim and plan.spec.targets.teammate_width


@pytest.mark.parametrize("by", ["command", "config"])
def test_a_run_without_later_settings_and_fields_continues_bit_for_bit(old, whole, by):
    with presets_with(**BASE):
        small_run(whole, steps=600)
    if by == "command":
        small_run(old, steps=600)
    else:
        marl.train(config=old / "config.yaml", out=old, steps=600, quiet=True)

    assert outcome(old) == outcome(whole)
    assert (old / "config.yaml").read_text() == (whole / "config.yaml").read_text()


def test_a_recorded_config_repeats_its_run_wherever_it_lies(old, whole, tmp_path, capsys):
    file = shutil.copy(old / "config.yaml", tmp_path / "sent by a friend.yaml")
    assert outcome(marl.train(config=file).path) == outcome(whole)
    assert "lacks layer_norm, sort_units, td_lambda, mixer.embed" in capsys.readouterr().err


def test_a_hand_written_config_or_another_algorithm_takes_the_preset(old, tmp_path):
    (tmp_path / "mine.yaml").write_text("env: battle:3m\nalg: qmix\npreset: fast\nseed: 0\n")
    preset = plan_run({"env": "battle:3m", "alg": "qmix"}).config
    assert plan_run({}, tmp_path / "mine.yaml").config == preset

    vdn = small_run(tmp_path / "vdn", "vdn", steps=1).path
    assert plan_run({"alg": "qmix"}, vdn / "config.yaml").config.mixer == preset.mixer


def test_an_old_policy_plays_as_it_did_and_starts_a_new_run(old, whole, tmp_path):
    assert marl.evaluate(old, episodes=4) == marl.evaluate(whole, episodes=4)
    tuned = small_run(tmp_path / "tuned", steps=1, init_from=old)
    assert not marl.load_policy(tuned).network.config.layer_norm


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"td_lambda": 0.8}, r"td_lambda is 0\.0 there and 0\.8 here"),
        ({"mixer.embed": 16}, r"mixer\.embed is 32 there and 16 here"),
        ({"env.step_mul": 4}, r"env\.step_mul is 8 there and 4 here"),
    ],
)
def test_a_later_setting_cannot_be_turned_on_in_an_old_run(old, given, message):
    before = contents(old)
    with pytest.raises(marl.UserError, match=message):
        small_run(old, steps=600, settings=given)
    assert contents(old) == before


@pytest.mark.parametrize("change", [{"horizon": 7}, {"targets": None}, {"targets": {"width": 1}}])
def test_a_stored_field_that_differs_is_still_a_changed_environment(old, change):
    with editing(old / "run.json") as record:
        record["spec"] = merged(record["spec"], change)
    with pytest.raises(marl.UserError, match="environment has changed"):
        small_run(old, steps=600)


def test_files_with_settings_of_a_newer_release_say_so(whole):
    with editing(whole / "config.yaml") as settings, editing(whole / "best.safetensors") as policy:
        settings["dropout"] = policy["network"]["dropout"] = 0.1
    for use in marl.evaluate, small_run:
        with pytest.raises(marl.UserError, match="from a newer marl"):
            use(whole)


EARLIER = {"lr": 0.01, "steps": 100, "n_envs": 10, "eval_every": 100, "mixer": {"embed": 4}}


def train(out=None, **settings):
    return marl.train(settings=GAME | settings, out=out, quiet=True).path


@pytest.mark.parametrize("out", [None, "named"])
@pytest.mark.parametrize("given", [{}, {"lr": 0.01}, {"lr": 0.003}, {"preset": "pymarl2"}])
def test_the_same_command_continues_with_the_stored_values(tmp_path, out, given):
    """The rates are the earlier default, which had no tag, and today's, which had one."""
    with presets_with(**EARLIER):
        unbroken = train(tmp_path / "unbroken", steps=200, schedule_steps=100, **given)
        folder = train(out, **given)
    before, changed = contents(folder), json.loads((folder / "run.json").read_text())["changed"]

    assert train(out, **given) == folder and contents(folder) == before
    assert train(out, steps=200, **given) == folder
    assert marl.train(config=folder / "config.yaml", out=out, quiet=True).path == folder
    assert outcome(folder) == outcome(unbroken)
    assert json.loads((folder / "run.json").read_text())["changed"] == changed


def test_a_command_that_todays_preset_would_refuse_continues():
    with presets_with(**EARLIER):
        folder = train(window=1)
    with presets_with(recurrent=True):
        assert train(window=1) == folder


def test_a_setting_that_is_given_differently_or_left_out_is_refused():
    with presets_with(**EARLIER):
        folder = train("named", gamma=0.5)
    with pytest.raises(marl.UserError, match=r"lr is 0\.01 there and 0\.003 here\."):
        train(folder, gamma=0.5, lr=0.003)
    with pytest.raises(marl.UserError, match=r"gamma is 0\.5 there and 0\.99 here\."):
        train(folder)


def test_todays_default_gets_its_own_folder_beside_a_run_with_the_earlier_one():
    with presets_with(**EARLIER):
        first = train()
    second = train(lr=0.003, steps=1)
    assert (first.parent.name, second.parent.name) == ("qmix", "qmix-lr=0.003")
    assert (train(), train(lr=0.003)) == (first, second)


def test_a_renamed_folder_is_not_taken_for_the_commands_run():
    folder = train(steps=1)
    folder.parent.rename(folder.parent.with_name("qmix-first-try"))
    assert plan_run(GAME).out == folder


def test_the_same_sweep_finds_its_runs_finished_and_extends_them(tmp_path):
    runs = [GAME | {"lr": lr, "seed": seed} for seed in (0, 1) for lr in (0.01, 0.003)]
    with presets_with(**EARLIER):
        folders = [train(child.check(run, tmp_path).out, **run) for run in runs]
    before = contents(tmp_path / "game-two_step")

    sweep = {"settings": {"lr": [0.01, 0.003]}, "seeds": 2, "out": tmp_path, "workers": 1}
    marl.sweep(**GAME, **sweep, quiet=True)
    assert contents(tmp_path / "game-two_step") == before

    marl.sweep(**GAME, **sweep, steps=200, quiet=True)
    assert sorted(tmp_path.glob("*/*/seed-*")) == sorted(folders)
    for folder in folders:
        settings = yaml.safe_load((folder / "config.yaml").read_text())
        assert (settings["steps"], settings["n_envs"], settings["mixer"]["embed"]) == (200, 10, 4)


@pytest.mark.parametrize("left", ["everything but run.json", "only config.yaml"])
def test_a_folder_without_its_record_hands_down_no_setting(left):
    """A kill during the first save leaves such a folder, and so does copying a config."""
    given = {"gamma": 0.5, "init_from": str(train("source", steps=1))}
    folder = train("named", steps=1, **given)
    changed = json.loads((folder / "run.json").read_text())["changed"]
    (folder / "run.json").unlink()
    if left == "only config.yaml":
        shutil.rmtree(folder / "checkpoint")
        for file in set(folder.iterdir()) - {folder / "config.yaml"}:
            file.unlink()

    with pytest.raises(marl.UserError, match=r"gamma is 0\.5 there and 0\.99 here\."):
        train(folder, init_from=given["init_from"])
    plan = plan_run(GAME | given | {"steps": 500}, out=folder)
    assert (plan.changed, plan.run.schedule_steps) == (changed, 1)
