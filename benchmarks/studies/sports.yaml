# MADDPG's defaults on the ball games.
columns: [final, best, steps_to_target, cpu_seconds]
cases:
  - env: sport:soccer
    alg: maddpg
    seeds: [1, 2, 3, 4, 5]
    target: {win_rate: 0.8}
    notes: {Target: 80%}
  - env: sport:tennis
    alg: maddpg
    target: {return: 1.0}
    notes: {Target: 1.0}
  - env: sport:soccer
    alg: maddpg
    settings: {shaping: 0}
    method: "`maddpg`, `shaping=0`"
    target: {win_rate: 0.8}
    notes: {Target: 80%}
