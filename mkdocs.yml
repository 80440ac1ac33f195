site_name: margent
site_description: Fast structured prediction, from the CRF to the structured SVM
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Quick start: index.md
  - Tutorials:
      - tutorials/entities.md
      - tutorials/treebank.md
      - tutorials/recording.md
      - tutorials/encoder.md
  - ideas.md
  - choosing.md
  - Models:
      - tagging.md
      - text.md
      - few-labels.md
      - partial-labels.md
      - pytorch.md
      - classifiers.md
      - graphs.md
      - unsupervised.md
      - recordings.md
  - Training:
      - mathematics.md
      - relaxation.md
      - training.md
      - large-data.md
      - plots.md
  - deployment.md
  - Reference:
      - command-line.md
      - formats.md
      - limits.md
      - api.md
      - migration.md
      - performance.md
      - performance-few-labels.md
      - performance-unsupervised.md
      - architecture.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_unknown_params: false
              warn_missing_types: false
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false
