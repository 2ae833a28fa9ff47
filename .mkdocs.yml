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

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Home: index.md
  - Tutorials:
      - Installing: installing.md
      - First models: tutorial.md
      - Sutton and Barto: textbook.md
      - Training a learner: learning.md
  - How-to guides:
      - Modelling recipes: recipes.md
      - Continuous time: time.md
      - Constraints and trade-offs: constraints.md
      - Opponents and uncertain probabilities: opponents.md
      - Hidden states: hidden.md
      - Risk: risk.md
      - Logit choice and estimation: choice.md
      - Plots, reports and simulation: results.md
      - Putting a policy to work: deploying.md
      - Sweeps: sweeps.md
      - Comparing strategies: comparing.md
      - Checking a model: verify.md
      - Long runs and clusters: parallel.md
      - Python: python.md
      - Gymnasium, QuantEcon and arrays: ecosystem.md
      - PRISM and Storm: prism.md
      - Editors and formatting: editor.md
  - Reference:
      - The language: language.md
      - Tables: tables.md
      - Commands: commands.md
      - Python reference: reference.md
      - Errors and warnings: errors.md
      - Limits: limits.md
      - Glossary: glossary.md
      - Changelog: changelog.md
  - Explanation:
      - Objectives: objectives.md
      - Error bounds: bounds.md
      - Performance: performance.md
      - Other tools: alternatives.md
  - For contributors:
      - Architecture: architecture.md
