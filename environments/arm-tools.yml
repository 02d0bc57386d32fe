# The cross compiler and the emulator. `./dev test-arm` installs them in .deps/arm-tools.
name: gnomon-arm-tools
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_impl_linux-aarch64=14
  - sysroot_linux-aarch64=2.28
  - qemu-execve-aarch64
