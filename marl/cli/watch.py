"""`marl watch`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from marl.cli.common import AgentOption, SetOption, parse_env_options
from marl.common.errors import UserError


def command(
    policy: Annotated[
        str, Argument(help="As for `marl evaluate`, or a .trajectory.json to replay.")
    ],
    out: Annotated[Path, Option(help="The GIF. The trajectory goes beside it.")] = Path(
        "watch.gif"
    ),
    env: Annotated[str | None, Option(help="Where to play. [default: where it trained]")] = None,
    assignments: SetOption = None,
    episodes: Annotated[int, Option(help="How many to record.")] = 1,
    seed: Annotated[int, Option(help="Determines the episodes.")] = 0,
    fps: Annotated[float, Option(help="Frames a second, up to 50.")] = 10,
    agent: AgentOption = None,
) -> None:
    """Record episodes as a GIF, or replay recorded ones exactly."""
    settings = {"env": parse_env_options(assignments)}
    replaying = policy.lower().endswith(".json")
    if replaying and (episodes != 1 or seed != 0):
        raise UserError("A trajectory fixes its episodes. Leave out --episodes and --seed.")

    from marl.tools.watch import outcome, record, replay, trajectory_path

    out = out.expanduser()
    if replaying:
        played = replay(Path(policy).expanduser(), out, fps, env, settings["env"])
    else:
        played = record(policy, out, env, settings, episodes, seed, fps, agent)
    for number, episode in enumerate(played, start=1):
        print(f"Episode {number}: {len(episode.rewards)} steps, {outcome(episode)}")
    print(f"Replayed exactly. Wrote {out}" if replaying else f"Wrote {out}, {trajectory_path(out)}")
