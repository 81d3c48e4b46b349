keep: true
columns: [final, steps]
cases:
  - env: battle:3m
    alg: [coma, ia2c, maa2c]
  - env: battle:2s3z
    alg: facmac
  - &foraging
    env: gym:lbforaging:Foraging-8x8-2p-3f-v3
    task: lbforaging 8x8-2p-3f
    play: random
    episodes: 200
  - {<<: *foraging, play: null, alg: [coma, ia2c, maa2c], settings: {steps: 400000, eval_every: 20000}}
