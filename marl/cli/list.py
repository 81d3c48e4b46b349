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
    """List environments, and algorithms with their presets and the tasks that they suit."""
    from marl.algorithms import find_recipe
    from marl.algorithms.guide import GUIDE, aliases
    from marl.envs import BUILT_IN, task_names
    from marl.networks.agents import AGENTS

    print("Built-in environments (battle: is the simulator, not StarCraft II)")
    for family in BUILT_IN:
        names = " ".join(f"{family}:{task}" for task in task_names(family))
        print(textwrap.fill(names, 100, initial_indent="  ", subsequent_indent="  "))
    print("\nOther environments")
    for form, example in OUTSIDE.items():
        print(f"  {form:<28}{example}")
    print("\nAlgorithms, by the task that they suit")
    for row in GUIDE:
        print(f"\n  {row.suits}\n  Actions: {row.actions}. Learning from {row.learns_from}.")
        for name in row.names:
            recipe = find_recipe(name)
            print(f"    {', '.join([name, *aliases(name)]):<19}{recipe.summary}")
            print(f"    {'':<21}presets: {', '.join(recipe.presets)}")
    print(f"\n    {'py:FILE:CLASS':<19}Your own algorithm or mixer")
    print(f"\nOther agent networks, as --set agent=NAME: {', '.join(AGENTS)}, py:FILE:CLASS")
