site_name: sb3_explore
theme: readthedocs
nav:
  - Getting started: index.md
  - Bonuses:
      - Choosing a method: choosing.md
      - Attachments: attachments.md
      - The bonuses: bonuses.md
      - Writing a bonus: writing-a-bonus.md
      - Benchmarks: benchmarks.md
  - Agents:
      - Tabular agents: tabular.md
      - Kernel agents: kernel.md
      - LSVI agents: lsvi.md
      - AWR: awr.md
      - An agent of your own: own-agent.md
      - Models and planners: planning.md
  - Envs:
      - Sparse-reward envs: envs.md
      - Hard instances: hard-instances.md
  - Experiments:
      - Studies: studies.md
      - RL Zoo: zoo.md
      - Reproductions: reproductions.md
  - Project:
      - Moving from RLeXplore and rlberry: migration.md
      - Architecture: architecture.md
      - API reference: api.md
      - Contributing: contributing.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: sphinx
            docstring_options: {warnings: false}
            heading_level: 3
            merge_init_into_class: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
