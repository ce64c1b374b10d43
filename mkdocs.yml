site_name: fewshot-tf
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, toc.follow]
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
validation:
  links:
    anchors: warn
    unrecognized_links: warn
  nav:
    omitted_files: warn
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            filters: ["!^_"]
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
nav:
  - Start: index.md
  - Your photos:
      - labelling.md
      - classifier.md
      - predicting.md
      - inspection.md
      - multi-label.md
      - upkeep.md
      - pictures.md
      - serving.md
      - phones.md
  - Research:
      - data.md
      - training.md
      - methods.md
      - tutorial.md
      - evaluation.md
      - tuning.md
      - devices.md
      - reproducing.md
  - Measurements:
      - results.md
      - tables.md
      - speed.md
  - Reference:
      - api.md
      - formats.md
