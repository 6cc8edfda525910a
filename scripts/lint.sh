#!/usr/bin/env bash
# Run it as ./dev lint [FILE.cc...], or ./dev format. Naming files limits clang-tidy to them.
set -euo pipefail
cd "$(dirname "$0")/.."

list_sources() { git ls-files --cached --others --exclude-standard "$@"; }
mapfile -t clang_format_sources < <(list_sources '*.cc' '*.h' '*.cu' '*.cuh' '*.js')
mapfile -t python < <(list_sources '*.py')
mapfile -t shell < <(list_sources '*.sh' dev .ci/run)

if [[ ${1:-} == --format ]]; then
  clang-format -i "${clang_format_sources[@]}"
  ruff check --no-cache --quiet --fix-only "${python[@]}"
  ruff format --no-cache --quiet "${python[@]}"
  buf format --write proto
  exit
fi

clang-format --dry-run --Werror "${clang_format_sources[@]}"
ruff check --no-cache --quiet "${python[@]}"
ruff format --no-cache --quiet --check "${python[@]}"
for path in benchmarks/client_overhead.py benchmarks/peers models/training; do
  mypy --cache-dir "build/mypy/$path" --ignore-missing-imports --disallow-untyped-defs "$path"
done
# Protobuf's generated stubs use Mapping without type arguments.
.cache/python/bin/mypy --cache-dir build/mypy/client --strict --allow-any-generics \
  client/python/hatch_build.py client/python/src/recon/*.py examples/restore.py tests/python/type_inference.py
shellcheck --external-sources "${shell[@]}"
scripts/includes.sh
buf lint proto
buf format --diff --exit-code proto

# clang can use neither GCC's precompiled headers nor all its flags.
mkdir -p build/tidy
sed -E 's/ -Winvalid-pch -include [^ ]*cmake_pch.hxx//; s/ -f(openmp|no-tree-pre|no-split-loops)//g' build/compile_commands.json \
  >build/tidy/compile_commands.json
# A CPU build omits kernels/cuda, so clang-tidy infers those files' flags from a nearby file.
cuda=.cache/nvcc/targets/x86_64-linux
if (($# > 0)); then printf '%s\n' "$@"; else list_sources '*.cc'; fi |
  xargs -P "$(nproc)" -n 1 clang-tidy -p build/tidy --quiet \
    --extra-arg=-Wthread-safety --extra-arg=-Wno-missing-designated-field-initializers \
    --extra-arg="-isystem$PWD/$cuda/include" --extra-arg=-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE
list_sources '*.cu' | xargs -P "$(nproc)" -I{} clang-tidy --quiet {} -- -x cuda -std=c++20 -I. \
  --cuda-path=$cuda --cuda-device-only --cuda-gpu-arch=sm_90a -nocudalib -Wno-unknown-cuda-version \
  -isystem $cuda/include/cccl --target=x86_64-conda-linux-gnu --gcc-toolchain=.cache/nvcc \
  --sysroot=.cache/env/x86_64-conda-linux-gnu/sysroot
echo "lint: clean"
