# What compiles and packs the library. requirements.txt has what runs it.
channels: [conda-forge]
dependencies:
  - absl-py=2.5.0
  - bazel=7.7.1 # 8 does not install from conda-forge, and 9 has no built-in Python rules
  - buildifier=8.5.1
  - cuda-cuobjdump=13.0.85
  - cuda-nvcc=13.0.88
  - cuda-nvdisasm=13.0.85
  - cuda-version=13.0
  - cutlass=4.3.5
  - dlpack=1.3
  - gxx_linux-64=12 # code from gcc 13 needs a newer libstdc++ than Debian 12 has
  - libcurand-dev=10.4.0.35
  - pip
  - pybind11=3.1.0
  - pyproject-metadata=0.12.1
  - python=3.15
  - sysroot_linux-64=2.28 # the oldest glibc that the wheel supports
  - wheel=0.48.0
