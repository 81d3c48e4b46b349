# marl sweep configs/sweep_ablations.yaml
#
# Each entry of `grids` is a grid of its own, on top of the keys above it.
alg: qmix
seeds: 5
out: results/ablations
grids:
  - env: battle:3m
    steps: 100000
    lr: [3e-4, 1e-3, 3e-3]
  - env: game:rendezvous
    env.sparse: true
    steps: 200000
    her: [0, 4]
