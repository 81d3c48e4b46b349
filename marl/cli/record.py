"""`marl record`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from marl.cli.common import (
    AgentOption,
    JsonOption,
    SetOption,
    parse_env_options,
    print_json,
    stdout_reserved,
)

if TYPE_CHECKING:
    from marl.tools.record import Recording


def command(
    policy: Annotated[
        str, Argument(help="A run folder, a policy file, a PyMARL agent.th, a rule or random.")
    ],
    out: Annotated[Path, Option(help="The .h5 file to write.")] = Path("episodes.h5"),
    episodes: Annotated[int, Option(help="How many to play.")] = 1000,
    epsilon: Annotated[float, Option(help="Each agent's chance of a random action.")] = 0.0,
    env: Annotated[str | None, Option(help="Where to play. [default: where it trained]")] = None,
    assignments: SetOption = None,
    seed: Annotated[int, Option(help="Determines the episodes.")] = 0,
    agent: AgentOption = None,
    as_json: JsonOption = False,
) -> None:
    """Play a policy, and keep its episodes as a data set for `train --dataset`."""
    settings = {"env": parse_env_options(assignments)}
    with stdout_reserved():
        from marl.tools.record import record

        written = record(
            policy,
            env,
            out=out,
            episodes=episodes,
            epsilon=epsilon,
            settings=settings,
            seed=seed,
            agent=agent,
        )
    show(written, as_json)


def show(found: "Recording", as_json: bool) -> None:
    from marl.analysis.text import printable
    from marl.envs import describe_env

    if as_json:
        print_json(asdict(found))
        return
    spread = ", ".join(f"{name.replace('_', ' ')} {v:.4g}" for name, v in found.returns.items())
    unknown = f"not recorded; {found.share_at_highest:.1%} of episodes have the highest return"
    files = f" in {found.files:,} files" if found.files > 1 else ""
    lines = {
        "task": describe_env(found.env) if found.env else "not recorded, or not one",
        "played by": found.policy and f"{found.policy}, epsilon {found.epsilon}",
        "size": f"{found.episodes:,} episodes, {found.steps:,} steps, "
        f"{found.bytes / 1e6:,.2f} MB{files}",
        "arrays": ", ".join(f"{k} {found.shapes[k]}" for k in ("obs", "state", "avail_actions")),
        "return": f"mean {found.mean_return:.3f}; {spread}",
        "win rate": unknown if found.win_rate is None else f"{found.win_rate:.1%}",
    }
    print(found.path)
    print(*(printable(f"  {name:<10} {text}") for name, text in lines.items() if text), sep="\n")
