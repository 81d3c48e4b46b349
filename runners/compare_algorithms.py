"""Train VDN, QMIX and QPLEX on 3m in the built-in simulator, and draw the comparison.

Running it again skips the finished runs and continues the others.
"""

import argparse
import time

import marl

NAMES = {"vdn": "VDN", "qmix": "QMIX", "dmaq": "QPLEX"}  # dmaq is its authors' name in code


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--env", default="battle:3m")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--out", default="results/compare_algorithms")
    args = parser.parse_args()

    start = time.monotonic()
    try:
        swept = marl.sweep(
            env=args.env,
            alg=list(NAMES),
            seeds=args.seeds,
            steps=args.steps,
            settings={"eval_every": 4000},
            out=args.out,
        )
    except marl.UserError as error:
        parser.error(str(error))
    except marl.RunError as error:
        raise SystemExit(error) from None
    files = [f"{args.out}/comparison.{kind}" for kind in ("png", "pdf", "tex")]
    print(marl.compare(swept.frame.path.unique(), rename=NAMES, out=files))
    print(f"Wrote {', '.join(files)} after {time.monotonic() - start:.0f} s.")


if __name__ == "__main__":
    main()
