# marl sweep configs/sweep.yaml
#
# Keys are those of `marl train --config`. A list is an axis of the grid.
env: [battle:3m, battle:2s3z]
alg: [vdn, qmix, qplex]
seeds: 3
steps: 200000
out: results/mixers
