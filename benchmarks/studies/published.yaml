# Tasks and set-ups that others have published figures for.
#
# StarCraft II's curves are read from the plots in ablation_study/ of hijkzzz/pymarl2 at 8ccac7c, and
# the figure for 2s3z is from its README.
#
# EPyMARL's figures for foraging and RWARE are summed over agents, from Papoudakis et al. (2021) as
# reprinted in Wira_FYP_Final_Report.pdf, pull request 57 of uoe-agents/epymarl. That paper's spread
# has another reward, so those figures are single runs of EPyMARL on simple_spread_v3, as means over
# agents: xmy86/Unity_epymarl at 4510867 for QMIX, and haohao9555/epymarl at 0c0b3b3 for MAPPO.
seeds: [10, 11, 12]
keep: true
columns: {smac: [final, rise, steps, starcraft], outside: [final, steps]}
cases:
  - &papers
    table: smac
    env: battle:2s3z
    alg: qmix
    settings: {preset: pymarl2, steps: 1000000}
    starcraft: {10000000: 1.0}
  - <<: *papers
    env: battle:5m_vs_6m
    settings: {preset: pymarl2, steps: 2000000}
    starcraft: {500000: 0.15, 1000000: 0.45, 2000000: 0.68}
  - <<: *papers
    env: battle:6h_vs_8z
    settings: {preset: pymarl2, steps: 2000000, td_lambda: 0.3, epsilon_anneal: 500000}
    starcraft: {500000: 0, 1000000: 0, 2000000: 0.28}

  - table: outside
    env: gym:lbforaging:Foraging-8x8-2p-2f-coop-v3
    task: Foraging 8x8-2p-2f-coop
    alg: qmix
    settings: {env.team_reward: sum}
    notes: {EPyMARL: 0.96 within 2M steps}
  - table: outside
    env: gym:rware:rware-tiny-4ag-v2
    task: RWARE tiny-4ag
    alg: mappo
    settings: {env.team_reward: sum, steps: 2000000, eval_every: 50000, eval_episodes: 16}
    episodes: 100
    notes: {EPyMARL: 49.4 within 40M}
  - &spread
    table: outside
    env: pettingzoo:mpe2.simple_spread_v4
    task: "`simple_spread_v4`"
    alg: mappo
    notes: {EPyMARL: "-17.8 at 1M, -12.4 at 20M"}
  - {<<: *spread, alg: qmix, seeds: [1, 2, 3], notes: {EPyMARL: "-14.9 at 1M, -13.3 at 2M"}}
