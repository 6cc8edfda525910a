# Everything that builds, tests and lints recon. ./dev installs it, and adds the CPU or the CUDA
# build of LibTorch to suit the machine.
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build
  - gxx_linux-64=16.2
  - sysroot_linux-64=2.28
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - pkg-config=0.29
  # Engine
  - libtorch=2.10
  - libabseil=20260107
  - libhwy=1.4
  - libopencv=4.13.*=headless*
  # Service
  - libgrpc=1.80
  - libprotobuf=6.33
  - prometheus-cpp=1.3
  - libvips=8.18
  - glib=2.90
  - libheif=1.19.*=lgpl*
  - libjpeg-turbo=3.2
  - libwebp-base=1.6
  - lcms2=2.19
  - pugixml=1.15
  - zlib=1.3
  - libcurl=8.23
  - libzip=1.12
  - openssl=3.6
  - nlohmann_json=3.12
  - cli11=2.7
  - cpp-httplib=0.43
  # For libvips. The other build links LZO, which is under the GPL.
  - libarchive=3.8.*=lgpl*
  # Tests and linters
  # libabseil-tests, which has the status matchers, does not resolve with a later GoogleTest.
  - gtest=1.17
  - libabseil-tests=20260107
  - grpcurl=1.9
  - clang-tools=22.1
  - clang-22=22.1
  - shellcheck=0.11
  - ruff=0.16
  - mypy=1
  - buf=1
