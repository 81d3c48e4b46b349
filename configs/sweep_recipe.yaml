# marl sweep configs/sweep_recipe.yaml
#
# The `fast` preset with one choice changed at a time; see docs/performance.md.
env: battle:2s3z
alg: qmix
seed: [10, 11, 12]
steps: 1000000
stop_at_win_rate: 0.9
out: results/recipe
grids:
  - {}
  - {sort_units: false, agent_id: true}
  - score_targets: false
  - td_lambda: 0.0
  - updates_per_episode: 0.5
  - dueling: false
