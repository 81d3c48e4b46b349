"""Deciding from trial episodes how an environment is to be read, before any training starts."""

from contextlib import closing, suppress
from dataclasses import replace
from math import prod
from statistics import median
from typing import Any

import numpy as np

from marl.common.errors import RunError, UserError
from marl.envs.outside.copies import Plan, encode_state
from marl.envs.outside.entities import checked_groups
from marl.envs.outside.figures import choose_figures
from marl.envs.outside.goals import DictGoals
from marl.envs.outside.independence import Replays, same, with_independent_copies
from marl.envs.outside.observations import MAX_FEATURES, Image
from marl.envs.outside.options import package_versions
from marl.envs.outside.recipe import Recipe
from marl.envs.outside.rivals import refuse_rivals
from marl.envs.outside.teams import reward_note
from marl.envs.outside.trials import ENDINGS_AT_LIMIT, MAX_PICTURE_BYTES, Trials, no_limit
from marl.envs.outside.wins import TEAM, VERDICTS, resolve_win_key

_FORMATS = {
    "one_hot": "one-hots",
    "array": "an array",
    "tensor": "a tensor",
    "plain": "a list",
}


class Prober:
    """Works out a `Plan`, which depends on the environment and its options alone."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.options = recipe, recipe.options
        self.notes: list[str] = []
        self.choices: dict[str, Any] = {"team": recipe.options.team or ("all",)}

    def probe(self) -> Plan:
        with closing(self._play()) as trials:
            self.trials, self.plan, source = trials, trials.plan, trials.source
            self.notes[:0] = source.notes
            self.revised = set(source.revised)
            self._plan_wins()
            self._plan_rewards()
            self._plan_limit()
            self._plan_encoding()
            with trials.watched():
                self._plan_goals()
            self._plan_state()
            self._change_spec(entities=checked_groups(source.find("entities"), self.plan.spec))
            self._plan_generators()
            win_key, modules = (
                self.choices["win_key"],
                [type(one).__module__ for one in source.layers()],
            )
            plan = replace(
                self.plan,
                choices=self.choices,
                figures=choose_figures(
                    trials.number_keys, self.options.figures, win_key, self.notes
                ),
                step_seconds=median(trials.seconds),
                versions=package_versions(source.kind, *modules),
                revised=frozenset(self.revised),
            )
        # Until an episode has ended, SMAC's reset launches another game.
        replays = Replays(self.recipe, plan, trials.lengths, whole=source.kind == "smac-style")
        plan = with_independent_copies(replays, self.notes)
        if source.kind == "smac-style" and self.options.action_format == "auto":
            plan = _revised_if_lists_differ(replays, plan)
        known = frozenset([*trials.number_keys, *self.options.figures, str(win_key)])
        return replace(plan, notes=tuple(self.notes), known_keys=known)

    def close(self) -> None:
        """For a worker. No copy outlives `probe`."""

    def _play(self) -> Trials:
        """Play the trials, with another form of actions if `step` fails on the usual one."""
        trials = Trials(self.recipe)
        try:
            return _played(trials)
        except RunError:
            if self.options.action_format != "auto" or trials.lengths or not trials.other_formats:
                raise
            for form in trials.other_formats:
                options = self.options.model_copy(update={"action_format": form})
                with suppress(RunError):
                    played = _played(Trials(replace(self.recipe, options=options)))
                    self.choices["action_format"] = form
                    self.notes.append(f"step() is handed {_FORMATS[form]}, as it failed otherwise.")
                    return played
            raise

    def _change_spec(self, **fields: Any) -> None:
        self.plan = replace(self.plan, spec=replace(self.plan.spec, **fields))

    def _plan_wins(self) -> None:
        trials, options = self.trials, self.options
        seen = trials.info_keys
        if options.win_key == "auto":
            seen = seen - {k for k, all_ in trials.wins.items() if any(e.has_share for e in all_)}
        key = resolve_win_key(options.win_key, options.win_rule, seen, self.notes)
        self.choices["win_key"], self.verdicts = key, []
        if key is not None:
            with trials.watched():
                reporters = self._reporters(key)
                flags = [episode.flags(reporters) for episode in trials.wins[key]]
            own = key not in VERDICTS and any(len(one) > 1 for one in flags)
            if options.win_rule == "all" and (own or any(len(set(one)) > 1 for one in flags)):
                self.revised.add("wins")
            self.verdicts = [one for one in flags if len(one) > 1 and key in VERDICTS]
            self.plan = replace(self.plan, win_reporters=reporters)
            self._change_spec(has_wins=True)

    def _reporters(self, key: str) -> frozenset[int]:
        """The agents whose flags make a win. Where only success is told, silence is failure."""
        episodes, agents = self.trials.wins[key], self.trials.layout.agents
        seen = frozenset(slot for one in episodes for slot in one.told)
        if key in VERDICTS or TEAM in seen or not all(all(one.flags()) for one in episodes):
            return seen - {TEAM}
        if 0 < len(seen) < len(agents) and "win_rule" not in self.options.model_fields_set:
            raise UserError(
                f"Only {', '.join(agents[slot] for slot in sorted(seen))} had info[{key!r}] in the "
                "trial episodes, and only when true. If that is the team's win, add --set "
                "env.win_rule=any; if every agent must succeed, env.win_rule=all."
            )
        return frozenset(range(len(agents)))

    def _plan_rewards(self) -> None:
        trials, rule, agents = self.trials, self.options.team_reward, self.trials.layout.agents
        if self.options.team is None and not trials.source.is_cooperative:
            refuse_rivals(agents, trials.payments, self.verdicts)
        if rule == "none" and not trials.per_agent:
            raise UserError(
                f"env.team_reward=none needs a reward for each agent, but {self.recipe.name} "
                "gives one number. Remove the option."
            )
        if trials.per_agent and len(agents) > 1:
            self.notes.append(reward_note(rule))
        elif rule == "sum" and len(agents) > 1:
            self.notes.append(
                "Warning: The team gets one reward, which env.team_reward=sum leaves as it is."
            )
        self._change_spec(has_agent_rewards=trials.per_agent, own_rewards=rule == "none")

    def _plan_limit(self) -> None:
        trials, longest = self.trials, max(self.trials.lengths)
        if trials.limit:
            horizon = max([trials.limit, *(steps for steps, _ in trials.own_endings)])
        elif longest in trials.timeouts or min(trials.lengths) == longest:
            horizon = longest
        else:
            raise no_limit(self.recipe.name, "no trial episode ran into one")
        self.notes.append(f"Episodes last at most {horizon} steps.")
        self.plan = replace(self.plan, limit_is_observed=trials.limit is None)
        self._change_spec(horizon=horizon)
        if self.options.limit_is_timeout is not None:
            return
        # An ending that agents cannot see coming is no part of their task (Pardo et al., 2018).
        reached = sum(length >= horizon for length in trials.lengths)
        always = ENDINGS_AT_LIMIT <= reached == trials.own_endings.count((horizon, True))
        self.choices["limit_is_timeout"] = hidden = always and not trials.shows_the_time(horizon)
        if hidden:
            self.notes.append(
                "Episodes are reported as terminated at a limit that the observations do not "
                "show, so that counts as a time-out. Otherwise set env.limit_is_timeout=false."
            )

    def _plan_encoding(self) -> None:
        trials, layout, options = self.trials, self.trials.layout, self.options
        if options.image_size and options.images != "grids" and not layout.image:
            raise UserError("Remove env.image_size: no agent observes just an image.")
        if not trials.had_a_choice and "'binary'" in repr(self.plan.interface):
            raise UserError(
                "The masks left no agent any choice. As in Gymnasium, a MultiBinary mask holds "
                "0 or 1 to fix a switch, and 2 to leave it free."
            )
        if True in trials.masked and layout.actions.spec.choices:
            masks = "sometimes" if False in trials.masked else "always"
            self.plan = replace(self.plan, interface=self.plan.interface | {"masks": masks})
        if len({encoder.size for encoder in layout.encoders}) > 1:
            self.notes.append(f"Shorter observations are padded with zeros to {layout.obs_dim}.")
        if layout.image:
            encoder = layout.encoders[0]
            while not isinstance(encoder, Image):
                (encoder,) = encoder.parts.values()
            self.notes.append(
                f"Observations of shape {encoder.shape} are kept as {layout.image} byte images."
            )
        elif options.images == "auto" and trials.has_grids():
            self.notes.append("Grids are read as features. If they are pictures: env.images=grids.")

    def _plan_goals(self) -> None:
        reader, steps = self.trials.goal_reader, self.trials.goal_steps
        if isinstance(self.options.ends_on_success, bool) and not isinstance(reader, DictGoals):
            raise UserError(
                "env.ends_on_success is for observations with achieved_goal and desired_goal. "
                "Remove it. With your own marl.Goals, set their attribute ends_on_success."
            )
        if not reader:
            return
        if self.options.team_reward == "none":
            self.notes.append("No hindsight replay: it recomputes only the team's reward.")
            return
        if isinstance(reader, DictGoals):
            try:
                computed = [float(reader.reward(got[None], goal)[0]) for got, goal, _ in steps]
            except Exception as error:
                self.notes.append(f"No hindsight replay: compute_reward gave {error!r:.90}.")
                return
            for reward, paid in zip(computed, self.trials.goal_rewards, strict=True):
                if not np.isclose(reward, paid, rtol=1e-3, atol=1e-4):
                    self.notes.append(
                        f"No hindsight replay: compute_reward gave {reward:g} "
                        f"where step() gave {paid:g}."
                    )
                    return
            self.plan = replace(self.plan, ends_on_success=self._ends_on_success(reader))
        self._change_spec(goal_dim=len(steps[-1][1]))

    def _ends_on_success(self, goals: DictGoals) -> bool | None:
        wanted, steps = self.options.ends_on_success, self.trials.goal_steps
        if isinstance(wanted, bool):
            return wanted
        if callable(ask := self.trials.source.find("compute_terminated")):
            goal = goals.split(steps[-1][1])[0]
            return bool(np.all(ask(goal, goal, {})))
        endings = [ended for got, goal, ended in steps if goals.success(got[None], goal)[0]]
        if endings or wanted:
            return all(endings)
        self.notes.append("No trial episode reached its goal, so --her needs env.ends_on_success.")
        return None

    def _plan_state(self) -> None:
        trials, wanted, spec = self.trials, self.options.state, self.plan.spec
        state, no_state, is_image = trials.state, trials.no_state, False
        if wanted == "own" and state is None:
            raise UserError(f"env.state is own, but {no_state}.")
        if spec.goal_dim and isinstance(trials.goal_reader, DictGoals):
            if wanted == "own":
                raise UserError(
                    "Hindsight replay cannot find the goal in state(): unset env.state."
                )
            state, no_state = None, "hindsight replay must find the goal in it"
        if state is None:
            what = (
                "small copies of the agents' images" if spec.image else "the agents' observations"
            )
            if no_state and spec.n_agents > 1:
                self.notes.append(f"The state is {what}, concatenated: {no_state}.")
        elif spec.image or spec.goal_dim or not trials.state_is_obs:
            is_image = trials.pictures.in_state(state)
            side = self.options.state_size or self.options.image_size
            size = encode_state(state, is_image, side).size
            if is_image and not side:
                _refuse_a_large_state(state.shape, spec.horizon)
            if size < state.size:
                self.notes.append(f"The state image {state.shape} is shrunk to {size} numbers.")
            self._change_spec(state_dim=size, state_is_obs=False)
            self.plan = replace(self.plan, state_shape=state.shape, state_is_image=is_image)
        has_pictures = is_image or (spec.image and state is None)
        if isinstance(self.options.state_size, int) and not has_pictures:
            raise UserError("Remove env.state_size: the state is not made of pictures.")

    def _plan_generators(self) -> None:
        if self.trials.uses_globals:
            self.notes.append("It uses a global random generator, which is seeded at every step.")
        if strays := self.trials.stray_generators():
            self.plan = replace(self.plan, stray_generators=strays)
            names = ", ".join(strays[:3]) + ", ..." * (len(strays) > 3)
            self.notes.append(f"reset() does not seed {names}, so that is done for each episode.")


def _refuse_a_large_state(shape: tuple[int, ...], horizon: int) -> None:
    if prod(shape) > MAX_FEATURES or 4 * prod(shape) * horizon > MAX_PICTURE_BYTES:
        raise UserError(
            f"The state is a picture of shape {shape}, too large to keep whole unasked. Give its "
            "longest side, as in --set env.state_size=32, or do without it: env.state=observations."
        )


def _played(trials: Trials) -> Trials:
    try:
        trials.open()
        trials.play()
    except BaseException:
        trials.close()
        raise
    return trials


def _revised_if_lists_differ(replays: Replays, plan: Plan) -> Plan:
    """Under the first revision, SMAC-style classes were handed a list."""
    with suppress(UserError, RunError):  # then it has no results under that revision
        if not same(replays.alone(), replays.alone(action_format="plain")):
            return replace(plan, revised=plan.revised | {"actions"})
    return plan
