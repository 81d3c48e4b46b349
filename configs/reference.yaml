# marl sweep configs/reference.yaml
#
# The runs kept in marl/reference; see docs/reference.md. Every algorithm has its default
# preset, and no preset was tuned on these seeds.
seed: [10, 11, 12]
out: results/reference-again
grids:
  - env: battle:3m
    alg: [iql, vdn, qmix, qatten, dmaq, qtran_base, owqmix, mappo]
    seed: [10, 11, 12, 13, 14]
    steps: 400000
  - env: battle:2s3z
    alg: [iql, vdn, qmix, qatten, dmaq, qtran_base, owqmix, mappo]
    steps: 800000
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
  - env: sport:tennis
    alg: maddpg
    steps: 200000
  - env: sport:soccer
    env.opponent: random
    alg: maddpg
    steps: 3500000
  - env: sport:soccer
    env.shaping: 1
    alg: maddpg
    steps: 3500000
