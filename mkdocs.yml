site_name: svymi
site_description: Multiple imputation for complex surveys
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
strict: true
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.highlight
  - pymdownx.snippets:
      check_paths: true
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members_order: source
            merge_init_into_class: true
            inherited_members: true
            heading_level: 3
            filters: ["!^_"]
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How to:
      - raw-file.md
      - skip-patterns.md
      - designs.md
      - manuscript.md
      - survival.md
      - sensitivity.md
      - nhanes.md
      - namcs.md
      - agency.md
      - existing-code.md
      - r-stata.md
      - extend.md
  - Methods:
      - imputation.md
      - congeniality.md
      - estimation.md
      - he.md
      - kim.md
      - graham.md
  - Reference:
      - results.md
      - saving.md
      - limits.md
      - validation.md
      - performance.md
      - api.md
