# Python, nanobind and the reference implementations. `./dev` installs it in .deps/test.
name: gnomon-test
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - nanobind=2
  - numpy=2
  - pytorch-cpu
