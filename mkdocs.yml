site_name: gramian
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

nav:
  - index.md
  - install.md
  - scikit-learn.md
  - Modelling:
      - fitting.md
      - models.md
      - kernels.md
      - functions.md
      - likelihoods.md
      - outputs.md
      - groups.md
      - sampling.md
      - plotting.md
      - saving.md
  - Examples:
      - forecasting.md
      - kriging.md
      - bayesian-optimisation.md
  - Large data:
      - solvers.md
      - vecchia.md
      - inducing.md
      - dask.md
  - Matrices:
      - matrices.md
      - why-cholesky-fails.md
      - why-variance-is-nonnegative.md
  - Methods:
      - how-a-fit-works.md
      - how-the-solvers-work.md
  - Evidence:
      - accuracy.md
      - performance.md
      - benchmarks.md
  - api.md
  - contributing.md
  - Changelog: changelog.md

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - pymdownx.snippets:
      check_paths: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
