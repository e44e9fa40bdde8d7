site_name: fastsmooth
theme:
  name: material
  font: false
  features:
    - navigation.sections
nav:
  - Guide:
      - Start here: index.md
      - curves.md
      - other-curves.md
      - groups.md
      - gam.md
      - tables.md
      - reading.md
      - plots.md
      - examples.md
      - hard-data.md
      - dask.md
      - integrations.md
      - moving-over.md
  - Reference:
      - fits.md
      - accuracy.md
      - performance.md
      - Methods:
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
          - theory.md
      - Every public name: reference.md
  - Internals:
      - architecture.md
      - internals/smoothing-spline.md
      - internals/splines.md
      - internals/local-fits.md
      - internals/losses.md
      - internals/gam.md
      - internals/mars.md
      - internals/pca.md
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.snippets:
      check_paths: true
validation:
  anchors: warn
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
