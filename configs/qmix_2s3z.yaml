# marl train --config configs/qmix_2s3z.yaml
# Flags and --set override this file, which overrides the preset. docs/settings.md lists every key.
env: battle:2s3z  # smac:2s3z plays StarCraft II instead of the built-in simulator
alg: qmix
preset: fast
seed: 0
steps: 300_000
stop_at_win_rate: 0.95
eval_episodes: 64
mixer:
  embed: 16
