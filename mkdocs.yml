site_name: marl
site_description: Cooperative multi-agent reinforcement learning
hooks: [docs/site_hooks.py]
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: material
  font: false  # the theme's own would come from another host
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
            show_signature_annotations: true
            merge_init_into_class: true
            members_order: source
            filters: ["!^_"]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - Train and evaluate: training.md
      - Win hard maps: hard-maps.md
      - Run many seeds: sweeps.md
      - Make tables and figures: comparing.md
      - Bring an environment: own-environment.md
      - Write a method: own-method.md
      - Learn from sparse goals: hindsight.md
      - Learn without the environment: without-env.md
      - Watch and deploy: watch-and-export.md
      - Use a GPU: gpu.md
      - Use StarCraft II: starcraft.md
      - Come from PyMARL: from-pymarl.md
  - Reference:
      - Algorithms:
          - Overview: algorithms.md
          - Mixers: mixers.md
          - Actor-critics: actor-critic.md
          - PPO and its relatives: ppo.md
      - Environments:
          - Overview: environments.md
          - Simulator: simulator.md
          - Games: games.md
          - Sports: sports.md
      - Settings: settings.md
      - Python API: api.md
      - Run folder: run-folder.md
      - Your code and secrets: your-code.md
      - Others' result files: result-files.md
      - Reference results: reference.md
      - Fidelity: fidelity.md
      - Performance: performance.md
      - Architecture: architecture.md
