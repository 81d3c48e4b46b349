"""Scoring a finished run's final policy on new episodes."""

from pathlib import Path

from marl.analysis.fresh import FreshScore, keep, kept_scores, policy_digest
from marl.common.errors import UserError
from marl.common.formats import UNRECORDED
from marl.common.revisions import describe_changes
from marl.store.folder import RunFolder
from marl.tools.evaluate import play_match
from marl.tools.match import Player, Venue, open_match


def fresh_score(folder: Path, episodes: int) -> FreshScore:
    """Return the run's kept score on so many episodes, having played and kept it if need be."""
    if not (score := kept_scores(folder).get(episodes)):
        keep(folder, score := play_fresh(folder, episodes))
    return score


def play_fresh(folder: Path, episodes: int) -> FreshScore:
    """Play episodes that follow from the run's seed, so that seeds' scores stay independent."""
    run = RunFolder(folder)
    record, digest = run.stored_record(), policy_digest(folder)
    if record.get("status") != "finished" or digest is None:
        raise UserError("It is not a finished run with a final policy.")
    player, seed = Player.of(run.final_policy), record["seed"]
    venue = Venue.of([player], None, None)
    trained = {name: value for name, value in record["revisions"].items() if value != UNRECORDED}
    with open_match(player, venue, episodes, seed) as match:
        if changes := describe_changes(trained, match.revisions):
            raise UserError(f"It would play another task: {', '.join(changes)}.")
        played = play_match(player, venue, match)
    figures = {"return": played.mean_return, "length": played.mean_length}
    figures |= {} if played.win_rate is None else {"win_rate": played.win_rate}
    figures |= {f"eval_{name}": value for name, value in played.stats.items()}
    return FreshScore(
        episodes=episodes, seed=seed, steps=record["steps"], policy=digest, figures=figures
    )
