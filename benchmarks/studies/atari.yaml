seeds: [1]
episodes: 12
cases:
  - env: atari:Pong
    play: random
  - env: atari:Pong
    alg: iql
    method: "`dqn`"
  - env: atari:Pong
    alg: iql
    settings: {preset: paper, env.repeat_action_probability: 0.0}
    method: "`dqn`, `paper`, no sticky actions"
    notes: {CleanRL's DQN: 20.25}
columns: [final, best, steps, cpu_seconds]
