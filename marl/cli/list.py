"""`marl list`."""

import textwrap

OUTSIDE = {
    "smac:MAP, smacv2:SCENARIO": "StarCraft II itself, with the simulator's map names",
    "pettingzoo:MODULE": "such as pettingzoo:mpe2.simple_spread_v4",
    "gym:[MODULE:]ID": "such as gym:CartPole-v1 or gym:lbforaging:Foraging-8x8-2p-3f-v3",
    "vmas:SCENARIO": "such as vmas:football",
    "mamujoco:ROBOT-SPLIT": "such as mamujoco:HalfCheetah-2x3 or mamujoco:Reacher-2x1",
    "atari:GAME": "such as atari:Pong, for a team of one",
    "py:FILE_OR_MODULE:FACTORY": "your own",
}


def command() -> None:
    """List environments, algorithms and their presets."""
    from marl.algorithms import ALGORITHMS, ALIASES, find_recipe
    from marl.envs import BUILT_IN, task_names

    print("Built-in environments (battle: is the simulator, not StarCraft II)")
    for family in BUILT_IN:
        names = " ".join(f"{family}:{task}" for task in task_names(family))
        print(textwrap.fill(names, 100, initial_indent="  ", subsequent_indent="  "))
    print("\nOther environments")
    for form, example in OUTSIDE.items():
        print(f"  {form:<28}{example}")
    print("\nAlgorithms")
    for name in ALGORITHMS:
        recipe = find_recipe(name)
        label = ", ".join([name, *(alias for alias, target in ALIASES.items() if target == name)])
        print(f"  {label:<20}{recipe.summary}")
        print(f"  {'':<22}{', '.join(recipe.action_kinds)}; presets: {', '.join(recipe.presets)}")
    print(f"  {'py:FILE:CLASS':<20}Your own algorithm or mixer")
