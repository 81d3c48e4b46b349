# marl sweep configs/reference.yaml
#
# The baselines of docs/reference.md that have their default preset. No preset was tuned on these
# seeds.
seed: [10, 11, 12]
out: results/reference-again
grids:
  - env: battle:3m
    alg: [iql, vdn, qmix, qatten, dmaq, owqmix, mappo, ensemble_qmix, averaged_qmix, res_qmix]
    steps: 600000
  - env: battle:3m
    alg: qmix
    priority: 0.6
    steps: 600000
  - env: battle:3m
    alg: qtran_base
    steps: 1200000
  - env: battle:2s3z
    alg: [iql, vdn, qmix, qatten, dmaq, owqmix, mappo]
    steps: 1000000
  - env: battle:2s3z
    alg: qtran_base
    steps: 2000000
  - env: battle:5m_vs_6m
    alg: [vdn, qmix, dmaq, mappo]
    steps: 2000000
  - env: battle:protoss_5_vs_5
    alg: [qmix, mappo]
    steps: 2000000
  - env: game:bit_flip
    alg: qmix
    her: [0, 4]
    steps: 100000
  - env: game:rendezvous
    env.sparse: true
    alg: qmix
    her: [0, 4]
    steps: 100000
  - env: game:secret
    alg: qmix
    agent: tarmac
    steps: 10000
    eval_every: 500
  - env: sport:soccer
    env.opponent: random
    alg: maddpg
    steps: 3000000
