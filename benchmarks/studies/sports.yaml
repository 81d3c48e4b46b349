# MADDPG's defaults on the ball games (tennis for twice as many steps), and untrained teams.
columns: {"": [final, steps_to_target, steps], scripts: [final]}
cases:
  - env: sport:soccer
    alg: maddpg
    seeds: [1, 2, 3, 4, 5]
    keep: true
    target: {win_rate: 0.8}
    notes: {Target: 80%}
  - env: sport:tennis
    alg: maddpg
    settings: {steps: 800000}
    keep: true
    target: {return: 1.0}
    notes: {Target: 1.0}
  - env: sport:soccer
    alg: maddpg
    settings: {shaping: 0}
    method: "`maddpg`, `shaping=0`"
    target: {win_rate: 0.8}
    notes: {Target: 80%}

  - &script {table: scripts, env: "sport:tennis", play: [random, heuristic], episodes: 1000}
  - {<<: *script, env: "sport:soccer"}
  - {<<: *script, env: "sport:soccer", settings: {env.opponent: random}, task: "The same, `env.opponent=random`"}
  - {<<: *script, env: "sport:half_field"}
  - {<<: *script, env: "sport:half_field", settings: {env.keeper: true}, task: "The same, `env.keeper=true`"}
