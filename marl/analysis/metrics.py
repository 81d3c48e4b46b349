"""What other programs call a return, a win rate and an episode's length."""

import re
from collections import defaultdict
from collections.abc import Iterable

MAIN = ("win_rate", "return", "train_win_rate", "train_return")
"""The metrics that are shown unasked."""
UNNAMED = "value"

_SPELLINGS = {
    "win_rate": "win_rates eval_win_rate test_win_rate test_battle_won_mean winrate",
    "return": "returns eval_return test_return test_return_mean mean_episode_return mean_return "
    "episode_return episode_rewards episodes_rewards",
    "length": "eval_length test_ep_length_mean mean_episode_length",
    # PyMARL's, MAPPO's, HARL's and CleanRL's names, which do not say that they are of training.
    "train_win_rate": "battle_won_mean incre_win_rate",
    "train_return": "return_mean average_episode_rewards charts_episodic_return",
    "train_length": "ep_length_mean charts_episodic_length",
}
_METRICS = {other: name for name, others in _SPELLINGS.items() for other in others.split()}

_TESTING = {"eval", "evaluation", "evaluator", "test"}
_TRAINING = {"train", "training", "rollout", "collection", "actor"}
_WHOLE = {"ep", "episode", "episodes", "episodic", "total", "return", "returns"}
_FILLING = {"mean", "avg", "average", "aver", "results", "team"}
_KINDS = {
    "return": r"((returns?|rewards?|rew) ?)+",
    "win_rate": r"win rates?|winrate|battle won",
    "length": r"len|length",
}


def key_of(title: str) -> str:
    """Turn "Win Rate (%)" or "winRate" into "win_rate"."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).lower())
    return "_".join(word for word in words if word not in ("percent", "pct"))


def metric_name(name: str) -> str:
    """Our name for a metric. Those of training episodes never merge with evaluation's."""
    return _METRICS.get(name, name)


def meaning(title: str) -> str | None:
    """Our name for a free title such as "rollout/ep_rew_mean", if we have one."""
    key = key_of(title)
    if key in _METRICS:
        return _METRICS[key]
    words = key.split("_")
    told = _TESTING | _TRAINING | _FILLING | _WHOLE - {"return", "returns"}
    rest = " ".join(word for word in words if word not in told)
    for name, pattern in _KINDS.items():
        if len(rest) < 40 and re.fullmatch(pattern, rest):
            return f"train_{name}" if _TRAINING & {*words} and not _TESTING & {*words} else name
    return None


def name_metrics(titles: Iterable[str]) -> dict[str, str]:
    """Name one run's metrics. Of titles with one meaning, only the most explicit gets our name."""
    names = {title: key_of(title) for title in titles}
    rivals = defaultdict(list)
    for title in names:
        if name := meaning(title):
            rivals[name].append(title)

    def explicitness(title: str) -> tuple[bool, bool, bool]:
        words = set(key_of(title).split("_"))
        return bool(words & _TESTING), key_of(title) in rivals, bool(words & _WHOLE)

    for name, some in rivals.items():
        best, *others = sorted(some, key=explicitness, reverse=True)
        if not others or explicitness(best) > explicitness(others[0]):
            names |= {other: f"other_{name}" for other in others if names[other] == name}
            names[best] = name
    return names


def spellings(metric: str) -> list[str]:
    """The names under which runs may hold what `--metric` asks for, the likeliest first."""
    key = key_of(metric)
    return [metric_name(metric), key, f"eval_{metric}", f"eval_{key}", f"test_{key}_mean"]
