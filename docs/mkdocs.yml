# The site is built from the project's root, so that the same links work there and in plain Markdown:
#     mkdocs build --strict -f docs/mkdocs.yml --site-dir ../jaxrec-site
site_name: jaxrec
docs_dir: ..
site_dir: ../../jaxrec-site
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: |
  /*
  !/README.md
  !/CHANGELOG.md
  !/docs/
  !/examples/
  !/experiments/
  !/notebooks/
  !/css/
  !/img/
  !/js/
  !/search/
  __pycache__/
validation:
  anchors: warn
nav:
  - jaxrec: README.md
  - Tutorial: docs/tutorial.md
  - Terms: docs/terms.md
  - Data: docs/data.md
  - Simulators: docs/simulators.md
  - Real data: docs/real-data.md
  - Standard worlds: docs/worlds.md
  - Learners: docs/learners.md
  - Sweeps and runs: docs/sweeps.md
  - Reports: docs/reports.md
  - Using a policy: docs/policies.md
  - Extending: docs/extending.md
  - Settings: docs/settings.md
  - API reference: docs/api.md
  - TD decomposition: docs/td-decomposition.md
  - RecoGym: docs/recogym.md
  - Speed: docs/speed.md
  - Architecture: docs/architecture.md
  - Changelog: CHANGELOG.md
