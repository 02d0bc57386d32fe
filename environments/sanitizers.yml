# A compiler with libFuzzer and the sanitizers. `./dev` installs it in .deps/sanitizers.
name: gnomon-sanitizers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clangxx=22
  - compiler-rt=22
  - llvm-tools=22
