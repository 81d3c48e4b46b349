"""Making runs that mean the same look the same, before they are compared by their settings."""

from collections import Counter
from collections.abc import Mapping

from marl.analysis.runs import OWN_FORMAT, Run, split
from marl.analysis.text import plugin_title
from marl.common.formats import UNRECORDED
from marl.common.user_code.names import Name, tidy

_MEANT_WHEN_ABSENT = ("schedule_steps", "stop_at_", "env.map.", "env.kwargs.", "version.")


def harmonise(runs: list[Run]) -> None:
    for run in runs:
        run.name = run.alg
    own = [run for run in runs if run.format == OWN_FORMAT]
    for run, env in _one_spelling(own, {run: run.env for run in own}, "env").items():
        run.env = env
    algs = _one_spelling(own, {run: run.alg for run in own}, "alg", "mixer")
    for run, name in _shortened(algs).items():
        run.name = name
    for key in "agent", "mixer":
        named = {run: str(run.settings[key]) for run in own if run.settings.get(key)}
        for run, name in _shortened(_one_spelling(own, named, key)).items():
            run.settings[key] = name
    for run in own:
        for key, value in run.settings.items():
            if key.startswith("env.") and isinstance(value, str):
                run.settings[key] = tidy(value)
    kinds = split(own, lambda run: (run.env, run.name, run.values(["preset", "agent", "mixer"])))
    for alike in kinds.values():
        _drop_later_keys(alike)


def file_and_name(reference: str) -> str:
    """What two paths to one plug-in share: "py:toy:Toy"."""
    name = Name.of(reference)
    return name.spelt(name.path.name.removesuffix(".py")) if name.path else reference


def _one_spelling(runs: list[Run], names: Mapping[Run, str], *kinds: str) -> dict[Run, str]:
    """Paths from different working folders name one file if its code is the same."""

    def identity(run: Run) -> tuple[str, ...]:
        code = [value for key, value in run.revisions.items() if key.startswith(kinds)]
        if Name.of(names[run]).is_code and code and UNRECORDED not in code:
            return file_and_name(names[run]), *code
        return (tidy(names[run]),)

    spelled: dict[Run, str] = {}
    for same in split((run for run in runs if run in names), identity).values():
        shortest = min((tidy(names[run]) for run in same), key=lambda name: (len(name), name))
        spelled |= dict.fromkeys(same, shortest)
    return spelled


def _shortened(names: Mapping[Run, str]) -> dict[Run, str]:
    """A plug-in goes by its class's name, unless another has that too."""
    uses = Counter(map(plugin_title, set(names.values())))
    return {
        run: plugin_title(name) if uses[plugin_title(name)] == 1 else name
        for run, name in names.items()
    }


def _drop_later_keys(alike: list[Run]) -> None:
    """A key that older runs lack, and that the others left alone, says nothing about them."""
    counts = Counter(key for run in alike for key in run.settings)
    for key in (key for key, number in counts.items() if number < len(alike)):
        if not key.startswith(_MEANT_WHEN_ABSENT):
            usual = [run for run in alike if key in run.settings and key not in run.changed]
            if len({run.values([key]) for run in usual}) == 1:
                for run in usual:
                    del run.settings[key]
