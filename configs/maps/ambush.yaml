# A map for the built-in simulator:  marl train --env battle:configs/maps/ambush.yaml --alg qmix
# Points are [x, y] on a 32 x 32 map, with x to the east and y to the north.
terrain: octagon
episode_limit: 120
enemy_script: hunt
allies:
  - {unit: marine, count: 5, at: [16, 16]}
  - {unit: marauder, count: 1, at: [16, 16]}
  - {unit: medivac, count: 1, at: [16, 16]}
enemies:
  - {unit: zergling, count: 6, at: [8, 22]}
  - {unit: hydralisk, count: 2, at: [24, 10]}
