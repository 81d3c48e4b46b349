from marl.envs import make_env
from tests.envs.outside.playing import play
from tests.envs.outside.toys import Skirmish


def test_summing_a_reward_that_is_already_the_teams_changes_nothing_and_warns():
    env = make_env(Skirmish, {"team_reward": "sum"})
    assert play(env, [0])[1].reward.tolist() == [3]
    assert any(note.startswith("Warning") and "team_reward=sum" in note for note in env.notes)
    assert not any("team_reward" in note for note in make_env(Skirmish).notes)
