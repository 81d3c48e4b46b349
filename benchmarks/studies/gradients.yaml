columns: [final, best, steps, cpu_seconds]
cases:
  - env: battle:3m
    alg: [coma, ia2c, maa2c]
  - env: battle:2s3z
    alg: facmac
  - env: gym:lbforaging:Foraging-8x8-2p-3f-v3
    task: lbforaging 8x8-2p-3f
    play: random
    episodes: 200
  - env: gym:lbforaging:Foraging-8x8-2p-3f-v3
    task: lbforaging 8x8-2p-3f
    alg: [coma, ia2c, maa2c]
    settings: {steps: 100000, eval_every: 20000}
    episodes: 200
  - env: mamujoco:Reacher-2x1
    alg: [facmac, maddpg]
    settings: {steps: 30000, eval_every: 10000}
    episodes: 200
