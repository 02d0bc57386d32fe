# The linters. `./dev` installs them in .deps/lint.
name: gnomon-lint
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang=22
  - clang-tools=22
  - mypy=1.20
  - python=3.12
  - ruff=0.16
