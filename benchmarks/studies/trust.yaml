cases:
  - &halves
    env: game:matrix
    task: Two halves
    alg: [happo, hatrpo]
    settings: &game
      env.payoff: [[[[0, 0], [0, 1]], [[0, 0], [0, 0]]], [[[0, 0], [0, 0]], [[1, 0], [0, 0]]]]
      steps: 4000
      agent_id: false
    episodes: 10
  - <<: *halves
    alg: mappo
    method: "`mappo`, without agents' numbers"
  - <<: *halves
    alg: mappo
    settings: {<<: *game, agent_id: true}
  - env: battle:3m
    alg: [happo, trpo, hatrpo]
    settings: {steps: 100000}
  - env: battle:2s3z
    alg: mat
    settings: {steps: 300000}
  - env: mamujoco:Reacher-2x1
    play: zero
    episodes: 200
  - env: mamujoco:Reacher-2x1
    alg: [happo, trpo, hatrpo, mat]
    settings: {steps: 60000}
    episodes: 200
