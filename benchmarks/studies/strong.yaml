# The preset was tuned with seeds 0 and 1 on 5m_vs_6m, 6h_vs_8z, corridor, 3s5z_vs_3s6z, 3s_vs_5z and
# protoss_5_vs_5. A run stops once 500 fresh episodes confirm its mark, and is judged on 500
# more. The first of many tests to pass is a lucky one, so marks lie above the aims.
# QMIX's seed 12 on 27m_vs_30m had `cpu_seconds: 2700`, for as many steps on a slower processor.
seeds: [10, 11, 12]
keep: true
cpu_seconds: 1800
settings: {preset: strong}
columns: [final, steps, cpu_seconds]
cases:
  - table: hard
    env: [battle:5m_vs_6m, battle:MMM2, battle:6h_vs_8z, battle:corridor, battle:3s5z_vs_3s6z,
      battle:3s_vs_5z, battle:27m_vs_30m]
    alg: [qmix, mappo]
    settings: {stop_at_win_rate: 0.99}
  - table: hard  # These are won within the preset's first few evaluations.
    env: [battle:2c_vs_64zg, battle:bane_vs_bane]
    alg: [qmix, mappo]
    settings: {stop_at_win_rate: 0.99, eval_every: 10000}
  - {table: hard, env: "battle:protoss_5_vs_5", alg: [qmix, mappo], settings: {stop_at_win_rate: 0.88}}
  - {table: hard, env: "battle:terran_5_vs_5", alg: [qmix, mappo], settings: {stop_at_win_rate: 0.83}}
  - {table: hard, env: "battle:zerg_5_vs_5", alg: [qmix, mappo], settings: {stop_at_win_rate: 0.64}}
  - table: others
    env: [battle:3m, battle:8m, battle:2s3z, battle:3s5z, battle:1c3s5z, battle:MMM, battle:2m_vs_1z,
      battle:2s_vs_1sc, battle:3s_vs_3z, battle:3s_vs_4z, battle:so_many_baneling,
      battle:8m_vs_9m, battle:10m_vs_11m, battle:25m]
    alg: qmix
    seeds: [10]
    settings: {stop_at_win_rate: 0.99}
