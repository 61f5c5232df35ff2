site_name: gramian
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

nav:
  - index.md
  - install.md
  - Fit and predict:
      - fitting.md
      - data.md
      - models.md
      - plotting.md
      - saving.md
      - scikit-learn.md
  - Forecast, map, optimise and simulate:
      - forecasting.md
      - kriging.md
      - bayesian-optimisation.md
      - sampling.md
      - recipes.md
  - Build your own model:
      - kernels.md
      - likelihoods.md
      - groups.md
      - outputs.md
      - functions.md
  - Scale up:
      - solvers.md
      - large-data.md
      - dask.md
  - Factor a matrix:
      - matrices.md
      - why-cholesky-fails.md
  - Judge the results:
      - accuracy.md
      - performance.md
      - benchmarks.md
  - Understand the methods:
      - how-a-fit-works.md
      - how-the-solvers-work.md
      - why-variance-is-nonnegative.md
  - Reference:
      - api.md
      - Changelog: changelog.md
      - contributing.md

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
