# llama.cpp, a benchmark baseline. `./dev bench` installs it in .deps/llama.
name: gnomon-llama
channels:
  - conda-forge
  - nodefaults
dependencies:
  - llama.cpp=*=cpu*
