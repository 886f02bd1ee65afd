# `make docs` builds the manual into site/. Any warning, such as a broken link or anchor, fails that build.
site_name: d2fab
strict: true
use_directory_urls: false  # so that the pages also open straight from the disk

theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from another host
  navigation_depth: 2
extra_css: [site.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: /example-*.md

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true  # the theme has no colours for code
      pygments_style: friendly
  - pymdownx.superfences
  - toc:
      permalink: true

hooks: [tools/site_hooks.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false  # read the source, and do not wait for torch
            docstring_style: google
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            extensions: [tools/site_examples.py]
            filters: ["!^_", "!^extra_repr$"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_signature_annotations: true
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Tutorial:
      - install.md
      - tutorial.md
  - How-to guides:
      - geometry.md
      - materials.md
      - data.md
      - warnings.md
      - tolerance.md
      - sweeps.md
      - printing.md
      - accessories.md
      - lithography.md
      - slm.md
      - objects.md
      - scans.md
      - bench.md
      - importing.md
      - elements.md
      - spots.md
      - pictures.md
      - modes.md
      - imaging.md
      - hybrid.md
      - spectra.md
      - coherence.md
      - linear-maps.md
      - unitary.md
      - python.md
      - machines.md
      - extending.md
  - Reference:
      - design-file.md
      - reference.md
      - commands.md
      - api.md
      - build-folder.md
      - rebuilding.md
      - exports.md
      - tables.md
      - glossary.md
      - changelog.md
  - Explanations:
      - physics.md
      - maxwell.md
      - maxwell-checks.md
      - training.md
      - results.md
      - study.md
      - speed.md
      - architecture.md
