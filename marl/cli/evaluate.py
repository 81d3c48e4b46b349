"""`marl evaluate`."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument, Option

from marl.cli.common import (
    AgentOption,
    JsonOption,
    SetOption,
    parse_env_options,
    print_json,
    stdout_reserved,
)


def command(
    policy: Annotated[
        str, Argument(help="A run folder, a policy file, a PyMARL agent.th, random or heuristic.")
    ],
    env: Annotated[str | None, Option(help="Where to play. [default: where it trained]")] = None,
    assignments: SetOption = None,
    episodes: Annotated[int, Option(help="How many to play.")] = 100,
    seed: Annotated[int, Option(help="Determines the episodes.")] = 0,
    agent: AgentOption = None,
    as_json: JsonOption = False,
) -> None:
    """Play a policy greedily on fresh episodes."""
    settings = {"env": parse_env_options(assignments)}
    with stdout_reserved():
        from marl.envs import describe_env
        from marl.tools.evaluate import evaluate

        result = evaluate(policy, env, settings=settings, episodes=episodes, seed=seed, agent=agent)
    if as_json:
        print_json(asdict(result))
        return
    lines = {} if result.win_rate is None else {"win rate": f"{result.win_rate:.1%}"}
    means = {"return": result.mean_return, "length": result.mean_length, **result.stats}
    lines |= {f"mean {name.replace('_', ' ')}": f"{value:.3f}" for name, value in means.items()}
    if result.discarded:
        lines["crashed and replayed"] = str(result.discarded)
    print(f"{policy} on {describe_env(result.env)}, {episodes} episodes")
    for name, value in lines.items():
        print(f"  {name:<21} {value}")
