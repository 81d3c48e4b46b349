"""Train one algorithm on a SMAC map, and test its best policy on fresh battles.

python runners/smac_train.py 2s3z --alg qmix      # the built-in simulator
python runners/smac_train.py 2s3z --real-game     # StarCraft II
"""

import argparse

import marl


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("map", nargs="?", default="3m")
    parser.add_argument("--alg", default="qmix")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, help="by default, the preset's")
    parser.add_argument("--out", help="by default, a folder under results/")
    parser.add_argument("--real-game", action="store_true", help="play StarCraft II itself")
    args = parser.parse_args()

    generated = args.map.startswith(("protoss", "terran", "zerg"))
    family = ("smacv2" if generated else "smac") if args.real_game else "battle"
    try:
        run = marl.train(
            f"{family}:{args.map}", args.alg, seed=args.seed, steps=args.steps, out=args.out
        )
    except marl.UserError as error:
        parser.error(str(error))
    fresh = marl.evaluate(run.path, episodes=200)
    where = "StarCraft II" if args.real_game else "the built-in simulator"
    print(f"The best policy wins {fresh.win_rate:.0%} of 200 fresh battles in {where}.")
    print(f"Curves and policies are in {run.path}.")


if __name__ == "__main__":
    main()
