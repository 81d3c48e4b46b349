keep: true
columns: [final, steps]
cases:
  - &reacher {env: "mamujoco:Reacher-2x1", episodes: 200, play: zero}
  - {<<: *reacher, play: null, alg: [mappo, happo, trpo, hatrpo, mat, maddpg], settings: {steps: 120000}}
  - {<<: *reacher, play: null, alg: facmac, settings: {steps: 80000}}
  - &cheetah {env: "mamujoco:HalfCheetah-2x3", episodes: 10, play: zero}
  - {<<: *cheetah, play: null, alg: [mappo, happo], settings: {steps: 200000}}
  - {<<: *cheetah, play: null, alg: [maddpg, facmac], settings: {steps: 100000}}
