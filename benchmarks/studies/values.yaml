# QMIX's variants and prioritised replay beside QMIX, and TarMAC with and without messages.
seeds: [1, 2, 3]
columns:
  chain: [value_estimate]
  gaps: [final, value_estimate, value_earned]
  messages: [final, steps]
cases:
  - env: game:chain
    task: "`game:chain`, 8 actions, `td_lambda=0`"
    alg: [qmix, ensemble_qmix, averaged_qmix, res_qmix]
    settings: {env.actions: 8, td_lambda: 0, steps: 10000, eval_every: 500}
    curves: [value_estimate, value_earned]
    table: chain
  - env: battle:3m
    alg: [qmix, ensemble_qmix, averaged_qmix, res_qmix]
    settings: {steps: 100000, eval_every: 5000}
    curves: [value_estimate, value_earned]
    table: gaps
  - env: battle:3m
    alg: qmix
    method: "`qmix`, `priority=0.6`"
    settings: {steps: 100000, eval_every: 5000, priority: 0.6}
    curves: [value_estimate, value_earned]
    table: gaps
  - &spread
    env: pettingzoo:mpe2.simple_spread_v4
    task: MPE spread
    alg: [qmix, ensemble_qmix, averaged_qmix, res_qmix]
    settings: &brief {steps: 50000, eval_every: 5000, epsilon_anneal: 25000, eval_episodes: 16}
    episodes: 100
    curves: [value_estimate, value_earned]
    table: gaps
  - <<: *spread
    alg: qmix
    method: "`qmix`, `priority=0.6`, on whole episodes"
    settings: {<<: *brief, priority: 0.6, window: null, batch_size: 16}
  - env: pettingzoo:mpe2.simple_spread_v4
    task: MPE spread
    play: random
    episodes: 100
    table: gaps

  - env: game:secret
    alg: qmix
    settings: {agent: tarmac, steps: 5000}
    table: messages
  - env: game:secret
    alg: qmix
    method: "`qmix`, `tarmac`, messages cut"
    settings: {agent: tarmac, agent.messages: false, steps: 5000}
    table: messages
  - env: pettingzoo:mpe2.simple_spread_v4
    task: MPE spread
    alg: qmix
    settings: {steps: 30000, eval_every: 5000, epsilon_anneal: 15000, eval_episodes: 16, agent: tarmac}
    episodes: 100
    table: messages
