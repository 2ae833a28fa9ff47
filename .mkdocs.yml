# The manual as a site: `pip install -e ".[docs]"`, then `mkdocs serve -f .mkdocs.yml`.
site_name: mdpspec
site_description: Write a Markov decision process in a small file; get the optimal policy with a proved error bound.
site_dir: dist/site
strict: true
validation:
  omitted_files: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

extra_css: [style.css]

markdown_extensions:
  - md_in_html
  - pymdownx.highlight: { pygments_lang_class: true }
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [tests/manual/cached_properties.py]
            heading_level: 3
            filters: ["!^_"]
            inherited_members: true
            line_length: 72
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/installing.md
      - tutorials/first-models.md
      - tutorials/textbook.md
      - tutorials/learning.md
      - tutorials/gallery.md
  - Guides:
      - guides/recipes.md
      - guides/time.md
      - guides/constraints.md
      - guides/opponents.md
      - guides/hidden.md
      - guides/risk.md
      - guides/choice.md
      - guides/results.md
      - guides/deploying.md
      - guides/sweeps.md
      - guides/comparing.md
      - guides/verify.md
      - guides/classroom.md
      - guides/parallel.md
      - guides/python.md
      - guides/ecosystem.md
      - PRISM and Storm: guides/prism.md
      - guides/editor.md
  - Reference:
      - reference/language.md
      - reference/tables.md
      - reference/commands.md
      - reference/python.md
      - reference/errors.md
      - reference/limits.md
      - reference/glossary.md
      - reference/changelog.md
  - Background:
      - background/mathematics.md
      - background/objectives.md
      - background/bounds.md
      - background/performance.md
      - background/alternatives.md
      - background/architecture.md
