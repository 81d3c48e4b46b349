"""How QMIX's time and memory grow with the size of the team, and with the length of a run."""

from benchmarks.common import hardware, print_table, run_trial

TEAMS = (5, 10, 20, 50)
STEPS = 50_000  # enough to fill replay at every size


def main() -> None:
    run_trial("battle:protoss_5_vs_5", "qmix", 0, {"steps": 3000}, 3600, 1)  # compiles
    tasks = [(f"battle:protoss_{n}_vs_{n}", STEPS) for n in TEAMS]
    tasks += [("battle:2s3z", 100_000), ("battle:2s3z", 1_000_000)]
    trials = [run_trial(env, "qmix", 0, {"steps": steps}, 3600, 1) for env, steps in tasks]
    print(f"Built-in simulator, `fast` preset, whole processes, {hardware()}\n")
    rows = [[t.env, f"{t.steps:,}", f"{t.wall_seconds:.0f}", f"{t.peak_mb:.0f}"] for t in trials]
    print_table(["Task", "Steps", "Seconds", "Peak MB"], rows)


if __name__ == "__main__":
    main()
