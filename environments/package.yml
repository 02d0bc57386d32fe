# What `./dev package` needs. It puts the wheel's own version of Python in place of this one.
name: gnomon-package
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - nanobind=2
  - numpy=2
  - patchelf
  - pyelftools
  - scikit-build-core
  - wheel
