seeds: [1]
episodes: 12
cases:
  - env: atari:Pong
    play: random
  - env: atari:Pong
    alg: iql
    method: "`dqn`"
columns: [final, best, steps, cpu_seconds]
