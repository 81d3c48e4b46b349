"""What a path says about a run whose files do not name their task, algorithm or seed."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from marl.analysis.readers.values import names_a_run, seed_of

ALGORITHM = re.compile(
    r"iql|vdn|[oc]?w?qmix|qtran|qatten|qplex|dmaq|coma|maven|facmac|central_v|reinforce|sb3|mat"
    r"|(i|r?ma|ha|pa)?(ppo|a2c|trpo|ddpg|td3|sac|dqn)",
    re.IGNORECASE,
)
_SEED = re.compile(r"(?:^|[-_ ]+)(?:seed[-_ =]?(\d{1,18})|(?:run|trial)[-_ =]?\d+)\b", re.I)
_STAMP = re.compile(
    r"(?:^|[-_ ]+)(?:(?:19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d(?:[-_ T]?[\d:._-]+)?"
    r"|(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{5,40}|\d{9,})$"
)
_GENERIC = re.compile(
    r"((learning|train|training|eval|test)[-_ ]?)?(curves?|progress|logs?|results?|metrics"
    r"|scores?|data|history|outputs?|runs?|returns?|rewards?|win_rates?)?([-_ ]?\d+)?",
    re.IGNORECASE,
)
_CONTAINER = re.compile(r"(tb_?|tensorboard_?)?(logs?)?|results?|runs|csv|events", re.IGNORECASE)
_STARCRAFT = {"smac": "sc2 smac starcraft2", "smacv2": "sc2v2 sc2_v2 smacv2 starcraft2v2"}


@dataclass
class Place:
    env: str
    alg: str
    seed: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    """What keeps runs of other experiments apart, since their settings are not recorded."""


def task_name(family: str, task: str) -> str:
    """The name that this library gives the same task, so that both share a panel."""
    ours = (name for name, others in _STARCRAFT.items() if family.lower() in others.split())
    return f"{next(ours, family)}:{task}" if task else family


def has_algorithm(name: str) -> bool:
    return any(map(ALGORITHM.fullmatch, [name, *re.split(r"[-_+ ]", name)]))


def method_and_seed(name: str) -> tuple[str, int | None]:
    """Take from a run's name what differs between seeds: "qmix_seed3", "PPO_2", "vdn__<date>"."""
    name = _STAMP.sub("", name[:200])
    match = _SEED.search(name.replace("_", " "))
    if match:
        return (name[: match.start()] + name[match.end() :]).strip("-_ "), seed_of(match[1])
    start = re.sub(r"[-_ ]*\d+$", "", name)
    # Only where the number cannot be part of the name, as it is in "protoss_5_vs_5".
    return start if not start or ALGORITHM.fullmatch(start) else name, None


def place_of_file(path: Path) -> Place:
    """`TASK/ALG[_seed3].csv`, or a file of any name in `TASK/ALG[/seed_3]`."""
    path = Path(os.path.abspath(path))
    name, seed = method_and_seed(path.stem)
    folder, generic = path.parent, bool(_GENERIC.fullmatch(name))
    in_a_seed = names_a_run(folder.name) and (generic or not folder.name.isdecimal())
    if in_a_seed and has_algorithm(name):  # TASK/seed_3/ALG.csv
        task = folder.parent
        return Place(task.name, name, method_and_seed(folder.name)[1], {"folder": task.parent})
    numbered = name != path.stem or name[-1:].isdecimal()
    if (
        in_a_seed
        or name.lower() == folder.name.lower()
        or (generic and (numbered or has_algorithm(folder.name) or _among_algorithms(folder)))
        or (generic and ALGORITHM.fullmatch(folder.parent.name))
        or (ALGORITHM.fullmatch(folder.name) and not has_algorithm(name))
    ):
        place = place_of_folder(folder)
        # train.csv and eval.csv, or lr_0.1.csv and lr_0.01.csv, are not two seeds.
        kind = name.rstrip("-_ 0123456789") if generic and not in_a_seed else name
        place.settings["file"] = kind or None
        place.seed = place.seed if seed is None else seed
        return place
    return Place(folder.name, name, seed, {"folder": folder.parent})


def place_of_folder(folder: Path) -> Place:
    """`TASK/ALG` or `ALG/TASK`, with any folders for seeds, dates and logs after or between."""
    parts, names, seed = list(Path(os.path.abspath(folder)).parts), list[str](), None
    while len(names) < 2 and len(parts) > 1:
        name, number = method_and_seed(re.sub(r"(-v\d+)_\d+$", r"\1", parts.pop()))
        seed = number if seed is None else seed
        if not _CONTAINER.fullmatch(name) and name.lower() not in map(str.lower, names):
            names.append(name)
    alg, env = [*names, "unknown", "unknown"][:2]
    if ALGORITHM.fullmatch(env) and not has_algorithm(alg):
        alg, env = env, alg
    return Place(env, alg, seed, {"folder": Path(*parts)})


def _among_algorithms(folder: Path) -> bool:
    with suppress(OSError):
        return any(map(ALGORITHM.fullmatch, os.listdir(folder.parent)))
    return False
