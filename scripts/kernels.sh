#!/usr/bin/env bash
# Compiles the CUDA kernels, and fails on register spills. Run it as ./dev kernels. It needs no GPU.
set -euo pipefail
cd "$(dirname "$0")/.."

for source in server/kernels/cuda/*.cu; do
  targets=(80 90)
  [[ $source != */fused_conv.cu ]] || targets=(90a)
  for target in "${targets[@]}"; do
    echo "$source, sm_$target"
    .cache/nvcc/bin/nvcc -ccbin .cache/nvcc/bin/x86_64-conda-linux-gnu-g++ \
      -std=c++20 -O3 -I. --cubin -o /dev/null \
      --options-file server/kernels/cuda/nvcc.flags -gencode "arch=compute_$target,code=sm_$target" \
      --Werror all-warnings --resource-usage "$source" 2>&1 |
      { grep -Ev 'Compiling entry|Function properties|Compile time|gmem' || true; } | sort | uniq -c
  done
done
echo "kernels: no spills"
