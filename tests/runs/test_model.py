"""`--set model=...` as a user meets it. test_resume.py has its exact resume."""

from dataclasses import replace

import pytest

import marl
from marl.runs.models import check_model
from marl.runs.planning import plan_run
from marl.sweeps.grid import read_sweep
from tests.runs.helpers import small_settings

GAME = {"env": "game:two_step", "alg": "vdn"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "ensamble"}, "Did you mean 'ensemble'"),
        ({"model": True}, "Unknown model True"),
        ({"model.length": 3}, "none is named. Add --set model=ensemble"),
        ({"model": "gan", "model.members": 3}, "Unknown setting 'model.members'"),
        ({"model": "gan", "model.length": 0}, "Invalid model.length=0"),
        ({"model": "gan", "alg": "mappo"}, "mappo keeps none"),
        ({"model": "ensemble", "model.hidden": 4096}, "million weights"),
    ],
)
def test_a_model_that_cannot_serve_is_refused(tmp_path, settings, message):
    with pytest.raises(marl.UserError, match=message):
        plan_run(GAME | settings, root=tmp_path)


def test_images_and_data_sets_are_refused(tmp_path):
    plan = plan_run(GAME | {"model": "gan"}, root=tmp_path)
    with pytest.raises(marl.UserError, match="are images"):
        check_model(replace(plan, spec=replace(plan.spec, image=(1, 1, 3))))
    marl.record("random", GAME["env"], episodes=2, out=tmp_path / "a.h5")
    with pytest.raises(marl.UserError, match="cannot be used with a dataset"):
        plan_run(GAME | {"model": "gan", "dataset": tmp_path / "a.h5"}, root=tmp_path)


def test_a_sweep_s_runs_get_their_own_folders_and_labels_and_keep_their_model(tmp_path):
    axes = {"model": [None, "ensemble", "gan"], "model.warmup": 1, "seeds": 1, "steps": 6}
    runs = [
        marl.train(settings=small_settings("vdn") | run, out=plan.out, quiet=True)
        for run in read_sweep(None, GAME | axes)[0]
        for plan in [plan_run(run, root=tmp_path)]
    ]
    names = ["vdn", "vdn-model=ensemble-model.warmup=1", "vdn-model=gan-model.warmup=1"]
    assert [run.path.parent.name for run in runs] == names
    labels = set(marl.compare(tmp_path).frame.label)
    assert labels == {
        "vdn",
        *(f"vdn (model={name}, model.warmup=1)" for name in ("ensemble", "gan")),
    }

    config = runs[1].path / "config.yaml"
    assert plan_run({}, config, tmp_path / "again").run.model.warmup == 1
    assert plan_run({"model": "gan"}, config, tmp_path / "other").run.model.warmup == 300
    assert plan_run({"model": "None"}, config, tmp_path / "none").run.model is None
    with pytest.raises(marl.UserError, match="holds a run with other settings: model"):
        plan_run(GAME | small_settings("vdn"), out=runs[1].path)
