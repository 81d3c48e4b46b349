"""Settings, presets and first policies that must mean the same beside every algorithm."""

import shutil
from pathlib import Path

import pytest
import torch

import marl
from marl.runs.planning import plan_run
from tests.runs.helpers import small_run

STORED = Path(__file__).parents[1] / "formats" / "v1"


def built(tmp_path, env, alg, **settings):
    plan = plan_run({"env": env, "alg": alg, **settings}, out=tmp_path / "run")
    with plan.make_env() as made:
        return plan.recipe.build(plan.config, made.task, torch.device("cpu"))


def test_an_algorithm_keeps_its_own_rules_under_strong(tmp_path):
    def config(alg, env="battle:3m"):
        return plan_run({"env": env, "alg": alg, "preset": "strong"}, out=tmp_path).config

    assert (config("cql").td_lambda, config("cql").dueling) == (0, False)
    assert not config("trpo").recurrent and not config("hatrpo", "game:qtran").recurrent


@pytest.mark.parametrize("alg", ["qmix", "mappo"])
def test_a_hard_battle_gets_the_learner_of_strong_by_default(tmp_path, alg):
    def is_strong(name):
        default, strong = (
            plan_run({"env": f"battle:{name}", "alg": alg} | preset, out=tmp_path).config
            for preset in ({}, {"preset": "strong"})
        )
        return default == strong

    assert list(map(is_strong, ["3m", "5m_vs_6m", "protoss_5_vs_5"])) == [False, True, True]


def test_strong_evaluates_long_games_as_seldom_as_the_default_does(tmp_path):
    pytest.importorskip("ale_py")
    run = plan_run({"env": "atari:Pong", "alg": "dqn", "preset": "strong"}, out=tmp_path).run
    assert (run.eval_every, run.eval_episodes) == (50_000, 4)


def test_continuous_actions_have_no_dueling_head(tmp_path):
    with pytest.raises(marl.UserError, match="dueling=false"):
        built(tmp_path, "sport:tennis", "masac", dueling=True)


def test_facmac_refuses_the_width_of_a_critic_that_it_does_not_build(tmp_path):
    with pytest.raises(marl.UserError, match="critic_hidden would do nothing"):
        built(tmp_path, "battle:3m", "facmac", critic_hidden=128)


def test_facmac_refuses_a_policy_whose_outputs_mean_something_else(tmp_path):
    source = str(STORED / "masac_tennis" / "best.safetensors")
    facmac = built(tmp_path, "sport:tennis", "facmac", init_from=source)
    with pytest.raises(marl.UserError, match="outputs mean something else"):
        facmac.adopt(marl.load_policy(source))


def test_a_released_policy_is_fine_tuned_with_its_plain_head(tmp_path):
    source = shutil.copy(STORED / "qmix_zerg" / "best.safetensors", tmp_path)
    before = marl.load_policy(source)
    settings = {"hidden": before.network.config.hidden}
    run = small_run(tmp_path / "run", "qmix", "battle:zerg_5_vs_5", 150, settings, init_from=source)
    after = marl.load_policy(run.path / "final.safetensors")
    assert after.state_dict().keys() == before.state_dict().keys()
    assert not all(map(torch.equal, before.parameters(), after.parameters()))
