"""Record a middling team, learn from its episodes alone, and fine-tune the result by playing."""

import marl

ENV, OUT = "battle:3m", "results/offline"

teacher = marl.train(ENV, "qmix", stop_at_win_rate=0.8, out=f"{OUT}/teacher")
data = marl.record(teacher, episodes=200, epsilon=0.1, out=f"{OUT}/episodes.h5")
print(f"The recording wins {data.win_rate:.0%} of {data.episodes} episodes.")

runs = {
    alg: marl.train(ENV, alg, dataset=data, steps=2000, out=f"{OUT}/{alg}") for alg in ("bc", "cql")
}
runs["tuned"] = marl.train(ENV, "qmix", init_from=runs["cql"], steps="50k", out=f"{OUT}/tuned")
for name, run in runs.items():
    print(f"{name} wins {marl.evaluate(run).win_rate:.0%}.")
