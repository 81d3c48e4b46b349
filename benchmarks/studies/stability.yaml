# Whether the preset `general` ends near its peak. QMIX's case is spread, in published.yaml.
# The batteries' own rule returns about -260.
columns: [final, best, steps]
cases:
  - env: py:tests/inputs/microgrid.py:Microgrid
    task: Batteries
    alg: maddpg
