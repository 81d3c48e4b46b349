# docs/without-env.md says where the data come from.
env: battle:3m
columns: {"": [final, best], tuning: [before, final, steps]}
cases:
  - alg: [bc, cql, icq]
    task: 1,000 episodes, observations rebuilt
    settings: {dataset: results/data/3m_real.h5}
  - alg: qmix
    task: 1,000 episodes, observations rebuilt
    method: "`qmix`, `dueling=false`"
    settings: {dataset: results/data/3m_real.h5, dueling: false}
  - alg: cql
    task: 1,000 episodes, observations rebuilt
    method: "`cql`, `mixer=qmix`"
    settings: {dataset: results/data/3m_real.h5, mixer: qmix}
  - alg: [bc, cql, icq, qmix]
    task: ODIS's file of 2,000
    settings: {dataset: results/data/dataset/3m/medium}
  - &online
    table: tuning
    alg: qmix
    method: "`qmix` afresh"
    settings: {stop_at_win_rate: 0.9, eval_every: 2000}
  - <<: *online
    method: "`qmix` from `icq`"
    after: {alg: icq, dataset: results/data/3m_real.h5, stop_at_win_rate: null, eval_every: 500}
