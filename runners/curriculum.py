"""Train one entity agent on ever larger teams, each stage starting from the last one's policy.

python runners/curriculum.py                  # 3m, 8m and 8m_vs_9m, in the built-in simulator
python runners/curriculum.py protoss_5_vs_5 protoss_10_vs_10 --win-rate 0.6
"""

import argparse

import marl


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("maps", nargs="*", default=["3m", "8m", "8m_vs_9m"])
    parser.add_argument("--alg", default="qmix")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, help="the most for a stage; by default, the preset's")
    parser.add_argument("--win-rate", type=float, default=0.9, help="at which a stage is passed")
    args = parser.parse_args()

    policy = None
    try:
        for name in args.maps:
            env = f"battle:{name}"
            if policy is not None:
                before = marl.evaluate(policy, env, episodes=200)
                print(f"{name}: it wins {before.win_rate:.0%} before any training here.")
            run = marl.train(
                env,
                args.alg,
                seed=args.seed,
                steps=args.steps,
                preset="strong",
                settings={"agent": "hpn"},
                stop_at_win_rate=args.win_rate,
                init_from=policy,
            )
            policy = run.path
            after = marl.evaluate(policy, episodes=200)
            print(f"{name}: {after.win_rate:.0%} after {run.steps:,} steps, in {run.path}.")
    except marl.UserError as error:
        parser.error(str(error))
    print("Those are win rates over 200 fresh battles in the built-in simulator.")


if __name__ == "__main__":
    main()
