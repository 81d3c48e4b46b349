cases:
  - env: mamujoco:Reacher-2x1
    play: zero
    episodes: 200
  - env: mamujoco:Reacher-2x1
    alg: [mappo, happo]
    episodes: 200
    notes: {"Published, one agent": "PPO -4.1"}
  - env: mamujoco:Reacher-2x1
    alg: [maddpg, facmac]
    episodes: 200
    notes: {"Published, one agent": "DDPG -3.3"}
  - env: mamujoco:HalfCheetah-2x3
    play: zero
    episodes: 10
  - env: mamujoco:HalfCheetah-2x3
    alg: [mappo, happo]
    episodes: 10
    notes: {"Published, one agent": "PPO 5,784"}
  - env: mamujoco:HalfCheetah-2x3
    alg: [maddpg, facmac]
    episodes: 10
    notes: {"Published, one agent": "DDPG 11,719"}
