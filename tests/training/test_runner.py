import numba

import marl
from marl.training import clock


def test_the_untrained_network_is_never_the_best_nor_reaches_a_target(tmp_path):
    """Its luck is the best that this game has, and a short run learns a safer, poorer action."""
    settings = {"eval_episodes": 1, "warmup_episodes": 200, "eval_every": 100, "n_envs": 100}
    options = {"settings": settings | {"lr": 0.03}, "steps": 600, "seed": 2, "quiet": True}

    run = marl.train("game:qtran", "qmix", out=tmp_path / "plain", **options)
    stopped = marl.train("game:qtran", "qmix", out=tmp_path / "target", stop_at_return=8, **options)

    untrained, trained = run.episodes_rewards[:3, 0], run.episodes_rewards[3:, 0]
    assert (untrained == 8).all() and trained.max() < 8
    assert marl.evaluate(run, episodes=1).returns == [trained.max()]
    assert not stopped.reached_target and stopped.steps == 600


def test_the_clock_stands_still_while_numba_compiles(monkeypatch):
    ticks = iter(range(1000))
    with monkeypatch.context() as patch:
        patch.setattr(clock, "time", type("Ticks", (), {"monotonic": lambda: next(ticks)}))
        patch.setattr(clock._compiling, "seconds", 0.0)
        start = clock.now()
        assert numba.njit(lambda: 1)() == 1
        assert clock.now() - start == next(ticks) - 1 - clock._compiling.seconds
        assert clock._compiling.seconds >= 1
