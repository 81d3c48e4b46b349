# docs/without-env.md says where the data come from.
env: battle:3m
columns: [final, best]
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
