site_name: fastsmooth
theme:
  name: material
  font: false
nav:
  - index.md
  - examples.md
  - groups.md
  - gam.md
  - plots.md
  - other-curves.md
  - reading.md
  - How it works:
      - methods/automatic.md
      - methods/smoothing-spline.md
      - methods/splines.md
      - methods/local-fits.md
      - methods/losses.md
      - methods/bands.md
      - methods/reading.md
      - methods/gam.md
      - methods/mars.md
      - methods/pca.md
  - accuracy.md
  - performance.md
  - dask.md
  - integrations.md
  - moving-over.md
  - reference.md
  - architecture.md
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.snippets:
      check_paths: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options:
              warnings: false
            filters: ["!^_", "^__call__$"]
            members_order: source
            separate_signature: true
            show_root_heading: true
            show_source: false
