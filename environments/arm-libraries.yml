# linux-aarch64 builds of the libraries that tests/arm links. `./dev test-arm` installs them in
# .deps/arm-libraries, and adds those of arm-debian.txt.
name: gnomon-arm-libraries
channels:
  - conda-forge
  - nodefaults
dependencies:
  - fmt=12
  - icu
  - libcurl
  - libhwy=1.4
  - libsqlite>=3.53,<4
  - libutf8proc=2.11
  - openssl=3
  - simdjson=4
  - zlib
