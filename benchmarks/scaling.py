"""How QMIX's time and memory grow with the size of the team, and with the length of a run."""

from common import hardware, print_table, run_trial

TEAMS = (5, 10, 20, 50)
STEPS = 30_000


def main() -> None:
    print(f"Built-in simulator, `fast` preset, whole processes, {hardware()}\n")
    tasks = [(f"battle:protoss_{n}_vs_{n}", STEPS) for n in TEAMS]
    tasks += [("battle:3m", 100_000), ("battle:3m", 1_000_000)]
    trials = [run_trial(env, "qmix", 0, {"steps": steps}, 3600, 1) for env, steps in tasks]
    rows = [[t.env, f"{t.steps:,}", f"{t.cpu_seconds:.0f}", f"{t.peak_mb:.0f}"] for t in trials]
    print_table(["Task", "Steps", "CPU seconds", "Peak MB"], rows)


if __name__ == "__main__":
    main()
