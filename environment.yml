# What building gnomon needs, with CMake or pip. `./dev` installs it in .deps/build.
name: gnomon
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=14
  - sysroot_linux-64=2.28
  - cmake>=3.25
  - ninja
  - pkg-config
  - python=3.12
  - pip
  - cli11=2
  - fmt=12
  - gtest=1.17
  - icu
  - libboost-headers=1.91
  - libcurl
  - libhwy=1.4
  - libsqlite>=3.53,<4
  - libutf8proc=2.11
  - libxml2-devel>=2.14
  - libzip
  - onednn 3.13.* omp*
  - oniguruma=6.9.10
  - onnxruntime-cpp 1.24.* *_cpu
  - openssl=3
  - pypdfium2=5
  - simdjson=4
  - simdutf=8
  - xxhash=0.8
  - yaml
  - zlib
