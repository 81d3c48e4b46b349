"""`marl check`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from marl.cli.common import JsonOption, SetOption, parse_env_options, print_json, stdout_reserved

if TYPE_CHECKING:
    from marl.tools.check import Range, Report


def command(
    env: Annotated[str, Argument(help="An environment, such as py:my_env.py:make_env.")],
    assignments: SetOption = None,
    episodes: Annotated[int, Option(help="How many to play.")] = 8,
    seed: Annotated[int, Option(help="Determines the episodes.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Play an environment at random, describe it, and name any fault in it."""
    options = parse_env_options(assignments)
    with stdout_reserved():
        from marl.envs import describe_env
        from marl.tools.check import check

        report = check(env, options, episodes, seed)
    if as_json:
        print_json({"env": env, **asdict(report)})
        return
    print(f"{describe_env(env)}, {report.episodes} random episodes")
    for name, value in _lines(report).items():
        print(f"  {name:<16}{value}")
    for note in report.notes:
        print(note)
    for warning in report.warnings:
        print(f"Warning: {warning}")
    print("No faults found.")


def _lines(report: "Report") -> dict[str, str]:
    from marl.algorithms import recommended
    from marl.tools.check import REPLAY_EPISODES

    spec, actions = report.spec, report.spec.actions
    roles = len(set(spec.roles))
    sizes = [" x ".join(map(str, actions.choices))] if actions.choices else []
    sizes += [f"{actions.n_continuous} numbers"] if actions.n_continuous else []
    seen = "image {} x {} x {}".format(*spec.image) if spec.image else f"{spec.obs_dim} features"
    wins = "no win signal" if report.won is None else f"{report.won} won"
    lines = {
        "agents": f"{spec.n_agents}" + (f", in {roles} roles" if roles > 1 else ""),
        "observation": f"{seen}, {_span(report.observations)}",
        "state": f"{spec.state_dim} features" + " (the observations)" * spec.state_is_obs,
        "actions": f"{actions.kind.replace('_', '-')}, {' and '.join(sizes)}",
        "goal": f"{spec.goal_dim} features; --her is available" if spec.goal_dim else "",
        "reward per step": _span(report.rewards),
        "return": _span(report.returns),
        "episode length": f"{_span(report.lengths)}; the limit is {spec.horizon}",
        "endings": f"{report.terminated} terminated, {report.timed_out} timed out, {wins}",
        "figures": ", ".join(f"{name} {value:.4g}" for name, value in report.stats.items()),
        "speed": f"{report.steps_per_second:,.0f} steps/s",
        "replay size": f"{report.replay_bytes_per_step:,} bytes a step; up to "
        f"{report.replay_bytes / 1e6:,.1f} MB for {REPLAY_EPISODES:,} episodes",
        "algorithms": ", ".join(report.algorithms),
        "try first": f"--alg {recommended(spec)}",
        "versions": ", ".join(f"{name} {version}" for name, version in report.versions.items()),
    }
    return {name: value for name, value in lines.items() if value}


def _span(values: "Range") -> str:
    return f"{values.min:.4g} to {values.max:.4g} (mean {values.mean:.4g})"
