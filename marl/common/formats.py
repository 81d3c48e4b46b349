"""The format of stored files, and the steps that bring an earlier one up to date.

Every reader upgrades what it has read, in memory, and then loads it strictly. So a default may
change and a key may be renamed, as long as a step here says what older files meant.

A setting that an earlier format lacks takes the value that gives the run its old meaning. A
config.yaml of format 1 is recognised by its keys. In any other `--config` file, the preset fills
the gaps.

A command asks for other settings than a stored run's if it gives one differently, or omits one in
run.json's `changed` that now differs. A run without run.json must be given whatever differs from
today's.
"""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Literal

from marl.common import format_1_learners as learners
from marl.common.errors import UserError

FORMAT = 2
"""Of config.yaml, run.json, policies, checkpoints, replay parts, trajectories and data sets."""

UNRECORDED = "unrecorded"
"""The revision of a user's code in a format that kept no hash of it."""

Tree = dict[str, Any]
Section = Literal[
    "settings",  # the run's and the algorithm's; a policy has only those of its network
    "options",  # the environment's, without "env."; in configs, policies and trajectories
    "spec",  # in run.json and policies
    "state",  # `Runner.state_dict()`, in a checkpoint
    "replay",  # one part, as `Replay.state_dict()` gave it
    "record",  # this and the rest are whole files
    "policy",
    "checkpoint",
    "trajectory",
]
Trained = Mapping[str, Mapping[str, tuple[int, ...]]]
"""For each optimiser in `Algorithm.parts()`, the names and shapes of its parameters."""


@dataclass(frozen=True)
class Stored:
    """One file: the sections that it has, and what else a change may need to know."""

    sections: Mapping[Section, Tree]
    env: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    """For a checkpoint and its replay: the run's, `alg` and `env` included."""
    trained: Trained = field(default_factory=dict)


@dataclass(frozen=True)
class Added:
    """The earlier format lacked this dotted key, and meant `value`.

    It is added only where its parent exists, and `beside`, a key of the same section, does too.
    `value` may be a function of the section.
    """

    section: Section
    key: str
    value: Any
    beside: str = ""
    env: str | tuple[str, ...] = ""
    """Only for environments whose name starts like this."""

    def apply(self, tree: Tree, file: Stored) -> None:
        parent, name = _locate(tree, self.key)
        applies = file.env.startswith(self.env) and (not self.beside or _has(tree, self.beside))
        if applies and parent is not None and name not in parent:
            parent[name] = self.value(tree) if callable(self.value) else deepcopy(self.value)


@dataclass(frozen=True)
class Renamed:
    """The dotted key `old` is now `new`, or is dropped if that is None."""

    section: Section
    old: str
    new: str | None
    env: str | tuple[str, ...] = ""

    def apply(self, tree: Tree, file: Stored) -> None:
        parent, name = _locate(tree, self.old)
        if file.env.startswith(self.env) and parent is not None and name in parent:
            value = parent.pop(name)
            if self.new is not None:
                *path, name = self.new.split(".")
                for part in path:
                    tree = tree.setdefault(part, {})
                tree[name] = value


@dataclass(frozen=True)
class Rewritten:
    """Any other change: `apply(section, file)` edits the section in place."""

    section: Section
    apply: Callable[[Tree, Stored], None]


Change = Added | Renamed | Rewritten

# From format 1 to format 2.

OUTSIDE = ("py:", "pettingzoo:", "gym:", "vmas:")
_COPIED = OUTSIDE[:3]  # stepped one copy at a time


def _first_revisions(env: str, alg: str = "") -> dict[str, str]:
    """What the release that wrote format 1 ran with."""
    rules = {"battle": {"battle": "3"}, "sport": {"sports": "1"}, "py": {"env_code": UNRECORDED}}
    mixer = {"mixer_code": UNRECORDED} if alg.startswith("py:") else {}
    return rules.get(env.partition(":")[0], {}) | {"learner": "1"} | mixer


def _record_revisions(record: Tree, file: Stored) -> None:
    versions, revisions = _tree(record, "versions"), _first_revisions(file.env)
    revisions |= {name: str(versions[name]) for name in ("battle", "sports") if name in versions}
    if "mixer_file" in versions:
        revisions["mixer_code"] = f"file {versions.pop('mixer_file')}"
    record.setdefault("revisions", revisions)


def _state_revisions(content: Tree, file: Stored) -> None:
    content.setdefault("revisions", _first_revisions(file.env, file.settings.get("alg", "")))


def _learner_state(state: Tree, file: Stored) -> None:
    learners.upgrade_best(state["best"], file.settings)
    learners.upgrade_algorithm(state["algorithm"], file.settings, file.trained)


def _policy_weights(policy: Tree, file: Stored) -> None:
    policy["weights"] = learners.upgrade_weights(_tree(policy, "weights"))


def _everyone_learned(options: Tree, file: Stored) -> None:
    if file.env.startswith(OUTSIDE) and options.get("team") is None:
        options["team"] = ["all"]


def _success_was_assumed(settings: Tree, file: Stored) -> None:
    options = _tree(settings, "env")
    if settings.get("her") and options.get("ends_on_success", False) is None:
        options["ends_on_success"] = "unless_seen"


def _attention_was_linear(settings: Tree, file: Stored) -> None:
    if settings.get("alg") in ("qatten", "dmaq_qatten"):
        _tree(settings, "mixer").update(nonlinear=False, query_bias=False)


def _qmix_was_unbounded(settings: Tree, file: Stored) -> None:
    if settings.get("alg") in ("qmix", "cwqmix", "owqmix"):
        _tree(settings, "mixer").setdefault("max_slope", None)


# To add a setting, option, spec field or piece of state, add a line such as one of these:
#   Added("settings", "reuse", 1, beside="buffer_episodes"),  every learner with replay
#   Added("settings", "dropout", 0.0, beside="hidden"),  of the network, so policies get it too
#   Added("options", "sight", 9.0, env="battle:"),
#   Added("spec", "agent_names", []),
#   Renamed("state", "algorithm.tally.steps", "algorithm.tally.transitions"),
_TO_FORMAT_2: list[Change] = [
    # Settings
    Added("settings", "agent", None, beside="hidden"),
    Added("settings", "callbacks", {}, beside="n_envs"),
    Added("settings", "dataset", None, beside="n_envs"),
    Added("settings", "held_out", {}, beside="n_envs"),
    Added("settings", "model", None, beside="n_envs"),
    Added("settings", "keep_every", None, beside="n_envs"),
    Added("settings", "static", False, beside="n_envs"),
    Added("settings", "cuda_graphs", True, beside="n_envs"),
    Added("settings", "simulate_on", "device", beside="n_envs"),
    Added("settings", "teammate_actions", False, beside="hidden"),
    Added("settings", "priority", 0.0, beside="buffer_episodes"),
    Added("settings", "priority_beta", 0.4, beside="buffer_episodes"),
    Added("settings", "image_encoder", "small", beside="hidden"),
    Added("settings", "bfloat16", False, beside="hidden"),
    Added("settings", "clip_rewards", False, beside="normalise_rewards"),
    Added("settings", "weight_decay", 0.0, beside="double_q"),
    Added("settings", "weight_decay", 0.0, beside="gae_lambda"),
    Added("settings", "dueling", False, beside="hidden"),
    Added("settings", "optimiser", "adam", beside="gae_lambda"),
    Added("settings", "central_weight", 1.0, beside="central_hidden"),
    Added("settings", "policy_tau", 1.0, beside="critic_head_start"),
    Added("settings", "shaping", 0.0, beside="critic_head_start"),
    Added("settings", "soft_choices", False, beside="gumbel_temperature"),
    Added("settings", "policy_gain", 0.01, beside="gae_lambda"),
    Rewritten("settings", _attention_was_linear),
    Rewritten("settings", _qmix_was_unbounded),
    # Options
    Added("options", "win_rule", "all", env=OUTSIDE),
    Added("options", "images", "grids", env=_COPIED),
    Added("options", "state_size", "small", env=_COPIED),
    Added("options", "rebuild", False, env=_COPIED),
    Added("options", "action_format", "auto", env=_COPIED),
    Added("options", "obs_last_action", False, env="battle:"),
    Added("options", "obs_timestep_number", False, env="battle:"),
    Added("options", "state_timestep_number", False, env="battle:"),
    Added("options", "prob_obs_enemy", 1.0, env="battle:"),
    Added("options", "action_mask", True, env="battle:"),
    Added("options", "sight_range", None, env=("battle:", "smac:", "smacv2:")),
    Rewritten("options", _everyone_learned),
    Rewritten("settings", _success_was_assumed),
    # Specs
    Rewritten("spec", lambda spec, _: learners.entities_from_targets(spec)),
    Added("spec", "own_rewards", False),
    Added("spec", "stacked_frames", False),
    Added("spec", "has_potential", True, env="sport:soccer"),
    Added("spec", "has_potential", False),
    # Checkpoints and replay
    Rewritten("state", _learner_state),
    Added("state", "stopped_within", 0),
    Added("state", "callbacks", []),
    Added("state", "source", {}),
    Rewritten("checkpoint", _state_revisions),
    # Records, policies and trajectories
    Rewritten("record", _record_revisions),
    Added("record", "unit", "steps"),
    Added("record", "stopped_by_callback", False),
    Added("record", "centralised_execution", False),
    Added("policy", "interface", None),
    Added("policy", "changed", None),
    Rewritten("policy", _state_revisions),
    Rewritten("policy", _policy_weights),
    Added("trajectory", "frames", []),
]

STEPS: dict[int, list[Change]] = {1: _TO_FORMAT_2}
"""What takes each format to the next, in order."""

_FORMAT_1_KEYS = frozenset(
    {"env", "alg", "preset", "steps", "schedule_steps", "n_envs", "eval_every", "eval_episodes"}
    | {"init_from", "stop_at_win_rate", "stop_at_return", "confirm_episodes"}
    | {"checkpoint_seconds", "threads", "device", "tensorboard", "wandb_project"}
)


def is_recorded(settings: Mapping[str, Any]) -> bool:
    """Whether these are a run's config.yaml, wherever it now lies, and not a hand-written file."""
    return settings.keys() >= _FORMAT_1_KEYS


def format_of(content: Any, source: object) -> int:
    """The format that a file names. A UserError names `source` if it cannot be read."""
    version = content.get("format") if isinstance(content, Mapping) else None
    if type(version) is not int or version < 1:
        raise UserError(f"{source} was not written by marl: it names no format.")
    if version > FORMAT:
        raise UserError(f"{source} has format {version}, from a newer marl. Upgrade to read it.")
    return version


def upgrade_settings(content: Mapping[str, Any], source: object = "config.yaml") -> Tree:
    """Return a config.yaml in today's format. A hand-written file, which has none, is unchanged."""
    settings = deepcopy(dict(content))
    if is_recorded(settings):
        settings.setdefault("format", 1)  # the only one that did not name itself
    if "format" not in settings:
        return settings
    env = _tree(settings, "env")
    return _upgraded(settings, source, Stored({"settings": settings, "options": env}, _name(env)))


def upgrade_record(content: Any, source: object = "run.json") -> Tree:
    """Return a run.json in today's format."""
    version, record = format_of(content, source), deepcopy(dict(content))
    env, changed = str(record.get("env")), _tree(record, "changed")
    for change in _changes_since(version):
        if isinstance(change, Renamed) and env.startswith(change.env):
            prefix = {"settings": "", "options": "env."}.get(change.section)
            if prefix is not None and prefix + change.old in changed:
                value = changed.pop(prefix + change.old)
                changed |= {prefix + change.new: value} if change.new else {}
    spec: dict[Section, Tree] = {"spec": record["spec"]} if _tree(record, "spec") else {}
    return _upgraded(record, source, Stored({"record": record, **spec}, env))


def upgrade_policy(policy: Tree, source: object) -> Tree:
    """Bring the content of a policy file to today's format, in place."""
    env = _tree(policy, "env")
    sections: dict[Section, Tree] = {
        "policy": policy,
        "settings": _tree(policy, "network"),
        "options": env,
        "spec": _tree(policy, "spec"),
    }
    return _upgraded(policy, source, Stored(sections, _name(env)))


def upgrade_checkpoint(checkpoint: Tree, source: object, trained: Trained) -> Tree:
    """Bring the content of state.safetensors to today's format, in place."""
    named = {**_tree(checkpoint, "settings"), "format": format_of(checkpoint, source)}
    settings = checkpoint["settings"] = upgrade_settings(named, source)
    sections: dict[Section, Tree] = {"checkpoint": checkpoint, "state": _tree(checkpoint, "runner")}
    file = Stored(sections, _name(_tree(settings, "env")), settings, trained)
    return _upgraded(checkpoint, source, file)


def upgrade_replay(part: Tree, source: object, settings: Tree) -> Tree:
    """Bring a part of replay to today's format, in place. A checkpoint may hold several formats."""
    return _upgraded(part, source, Stored({"replay": part}, _name(settings["env"]), settings))


def upgrade_trajectory(trajectory: Any, source: object) -> Tree:
    """Bring the content of a trajectory to today's format, in place."""
    format_of(trajectory, source)
    options = _tree(trajectory, "options")
    file = Stored({"trajectory": trajectory, "options": options}, str(trajectory.get("env")))
    return _upgraded(trajectory, source, file)


def upgrade_dataset(header: Any, source: object) -> Tree:
    """Bring what a file of recorded episodes says of itself to today's format, in place."""
    format_of(header, source)
    env = _tree(header, "env")
    return _upgraded(
        header, source, Stored({"options": env, "spec": _tree(header, "spec")}, _name(env))
    )


def check_fields(stored: Any, expected: Any, source: object, prefix: str = "") -> None:
    """Raise a UserError unless `stored` has just the keys of `expected`, at every depth.

    An empty mapping in `expected` stands for one whose keys are data.
    """
    if not isinstance(expected, Mapping) or not expected:
        return
    found = {str(k): v for k, v in stored.items()} if isinstance(stored, Mapping) else {}
    wanted = {str(key): value for key, value in expected.items()}
    for key in found.keys() ^ wanted.keys():
        fault = "lacks" if key in wanted else "has the unknown field"
        raise UserError(f"{source} {fault} {prefix}{key}. It was edited, or is from a newer marl.")
    for key, value in wanted.items():
        check_fields(found[key], value, source, f"{prefix}{key}.")


def _upgraded(content: Tree, source: object, file: Stored) -> Tree:
    for change in _changes_since(format_of(content, source)):
        if change.section in file.sections:
            change.apply(file.sections[change.section], file)
    content["format"] = FORMAT
    return content


def _changes_since(version: int) -> list[Change]:
    return [change for earlier in range(version, FORMAT) for change in STEPS[earlier]]


def _locate(tree: Tree, dotted: str) -> tuple[Tree | None, str]:
    """The mapping that holds, or would hold, a dotted key, and the key's last part."""
    *path, name = dotted.split(".")
    node: Any = tree
    for part in path:
        node = node.get(part) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else None, name


def _has(tree: Tree, dotted: str) -> bool:
    parent, name = _locate(tree, dotted)
    return name in (parent or {})


def _tree(content: Tree, key: str) -> Tree:
    """A section, or a stand-in where it is absent or damaged, which strict loading reports."""
    return content[key] if isinstance(content.get(key), dict) else {}


def _name(env: Tree) -> str:
    return str(env.get("name"))
