"""Old files are upgraded to all that today's code stores, and then loaded strictly."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import marl
from marl.common import formats
from marl.common.files import read_yaml
from marl.common.formats import Added, Renamed, Rewritten
from marl.common.settings import flattened
from marl.runs.planning import plan_run
from marl.store.folder import RunFolder
from marl.store.storage import read_state, write_state
from marl.store.trajectory import Trajectory
from marl.tools.watch import replay
from tests.runs.helpers import contents

V1 = Path(__file__).parent / "v1"
REFERENCE = Path(__file__).parents[2] / "results" / "reference"
KEPT = sorted({file.parents[1]: file for file in REFERENCE.glob("*/*/*/config.yaml")}.values())


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(V1 / "vdn_2s3z", tmp_path / "run")


def extend(run, **arguments):
    steps = json.loads((run / "run.json").read_text())["steps"] + 1
    return marl.train(config=run / "config.yaml", out=run, steps=steps, **arguments)


@pytest.mark.parametrize("config", sorted(V1.glob("*/config.yaml")), ids=lambda f: f.parent.name)
def test_an_upgraded_run_has_every_setting_option_and_spec_field(config, tmp_path, monkeypatch):
    """If this fails, add a line to marl/common/formats.py."""
    monkeypatch.chdir(V1)
    folder, plan = RunFolder(config.parent), plan_run({}, config, tmp_path)
    assert flattened(folder.stored_settings()) == flattened(plan.settings())
    assert folder.stored_record()["spec"] == json.loads(json.dumps(plan.spec.to_dict()))


def test_the_config_of_every_kept_result_repeats_its_settings(tmp_path):
    assert len(KEPT) > 20
    for config in KEPT:
        planned = plan_run({}, config, tmp_path).settings()
        assert planned == RunFolder(config.parent).stored_settings(), config


def test_a_recording_replays_as_it_was_recorded(tmp_path):
    """The battle's rules have changed, so its recording is refused: see test_watch.py."""
    file = V1 / "qmix_her.trajectory.json"
    episodes = replay(file, tmp_path / "again.gif")
    assert episodes[0].checksum == json.loads(file.read_text())["episodes"][0]["checksum"]


def test_one_line_reaches_every_file_that_it_concerns(monkeypatch):
    lines = [
        Added("settings", "dropout", 0.5, beside="hidden"),
        Added("settings", "reuse", lambda old: old["batch_size"], beside="buffer_episodes"),
        Added("settings", "other_family", 1, beside="epochs"),
        Added("options", "fog", 9, env="battle:"),
        Added("options", "other_task", 9, env=formats.OUTSIDE),
        Added("spec", "actions.names", []),
        Added("trajectory", "frames", []),
        Renamed("settings", "hidden", "agent.width"),
        Renamed("state", "algorithm.tally.episodes", "algorithm.tally.played"),
        Rewritten("replay", lambda part, file: part.update(alg=file.settings["alg"])),
    ]
    monkeypatch.setitem(formats.STEPS, 1, lines)
    folder = RunFolder(V1 / "vdn_2s3z")
    policy = formats.upgrade_policy(read_state(folder.best_policy), "")
    state = formats.upgrade_checkpoint(read_state(folder.checkpoint / "state.safetensors"), "", {})
    part = read_state(next(folder.checkpoint.glob("replay-*")))
    settings, record = folder.stored_settings(), folder.stored_record()

    assert state["settings"] == settings == formats.upgrade_settings(settings)
    assert settings.keys() - read_yaml(folder.config) == {"format", "dropout", "reuse", "agent"}
    assert (settings["reuse"], settings["agent"]) == (4, {"width": 8})
    assert policy["network"]["dropout"] == 0.5 and "reuse" not in policy["network"]
    options = Trajectory.load(V1 / "vdn_2s3z.trajectory.json").options
    assert policy["env"] == settings["env"] == {"name": "battle:2s3z", **options}
    assert options["fog"] == 9 and "other_task" not in options
    assert policy["spec"]["actions"]["names"] == record["spec"]["actions"]["names"] == []
    assert record["changed"]["agent.width"] == 8
    assert state["runner"]["algorithm"]["tally"]["played"] == 8
    assert formats.upgrade_replay(part, "", settings)["alg"] == "vdn"
    assert formats.upgrade_settings({"hidden": 8}) == {"hidden": 8}  # written by hand


def test_the_checkpoint_step_is_told_the_trained_parameters(run, monkeypatch):
    seen = []

    def note(state, file):
        seen.append(file.trained["optimiser"])

    monkeypatch.setitem(formats.STEPS, 1, [Rewritten("state", note), *formats.STEPS[1]])
    extend(run, quiet=True)
    weights = read_state(run / "checkpoint/state.safetensors")["runner"]["algorithm"]["online"]
    assert seen[0] and all(
        weights[k.removeprefix("online.")].shape == v for k, v in seen[0].items()
    )


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda state: state["algorithm"]["tally"].pop("updates"), "lacks algorithm.tally.updates"),
        (lambda state: state["algorithm"]["tally"].update(x=1), "unknown field algorithm.tally.x"),
        (lambda state: state["algorithm"].update(extra={}), "unknown field algorithm.extra"),
        (lambda state: state["history"].pop("rows"), "lacks history.rows"),
    ],
)
def test_state_with_a_missing_or_unknown_field_is_refused(run, edit, message):
    extend(run, quiet=True)
    state = read_state(file := run / "checkpoint" / "state.safetensors")
    edit(state["runner"])
    write_state(file, state)
    before = contents(run)
    with pytest.raises(marl.UserError, match=message):
        extend(run, quiet=True)
    assert contents(run) == before


@pytest.mark.parametrize(
    ("section", "key"), [("network", "sort_units"), ("spec", "unit_dim"), ("network", "dropout")]
)
def test_a_policy_with_a_missing_or_unknown_field_is_refused(run, section, key):
    policy = formats.upgrade_policy(read_state(file := run / "best.safetensors"), file)
    if policy[section].pop(key, None) is None:
        policy[section][key] = 0.1
    write_state(file, policy)
    with pytest.raises(marl.UserError, match="from a newer marl"):
        marl.load_policy(run)


def test_a_config_of_a_newer_format_is_refused(tmp_path):
    (file := tmp_path / "config.yaml").write_text("format: 99\nenv: game:two_step\nalg: vdn\n")
    with pytest.raises(marl.UserError, match="format 99, from a newer marl"):
        plan_run({}, file)


def test_a_run_from_before_a_fix_goes_on_with_a_notice(run, monkeypatch, capsys, caplog):
    assert RunFolder(run).stored_record()["revisions"] == {"battle": "3", "learner": "1"}
    monkeypatch.setattr("marl.envs.battle.engine.REVISION", "99")
    marl.evaluate(run, episodes=1)
    assert "the battle revision was 3 and is 99" in caplog.text

    for _ in range(2):
        extend(run)
        assert RunFolder(run).stored_record()["revisions"]["battle"] == "3, then 99"
    assert " ".join(capsys.readouterr().err.split()).count("revision was 3 and is 99") == 1


def test_upgrading_needs_no_torch():
    code = "import sys, marl.common.formats; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
