#!/usr/bin/env bash
# Builds recon-gpu against PyTorch's LibTorch, and copies it into .cache/gpu-kit with the libraries
# and wheels that tests/gpu/run.sh needs. Run it as ./dev gpu-kit. It needs no GPU.
set -euo pipefail
cd "$(dirname "$0")/../.."
build=$PWD/build/gpu kit=$PWD/.cache/gpu-kit environment=$PWD/.cache/env
torch=$(echo "$PWD"/.cache/gpu-torch/lib/python*/site-packages/torch)

# These headers must precede the environment's LibTorch, but PyTorch's copy of Protobuf must not.
mkdir -p "$build/include"
ln -sf -t "$build/include" "$torch"/include/{ATen,c10,torch}
libraries=("-Domp_LIBRARY=$torch/lib/libgomp.so.1")
for name in c10 c10_cuda torch torch_cpu torch_cuda; do
  libraries+=("-D${name}_LIBRARY=$torch/lib/lib$name.so")
done
cmake -S . -B "$build" -G Ninja --log-level=WARNING --toolchain cmake/environment.cmake \
  -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS="-I$build/include -w" -DCMAKE_SKIP_BUILD_RPATH=ON \
  "${libraries[@]}"
cmake --build "$build" --parallel "$(nproc)" --target recon-gpu

rm -rf "$kit" "$build/kit-libraries"
mkdir -p "$kit/bin" "$build/kit-libraries"
x86_64-conda-linux-gnu-strip -o "$kit/bin/recon-gpu" "$build/bin/recon-gpu"
# Every library that the program loads from the environment, as opposed to PyTorch or the system.
/lib64/ld-linux-x86-64.so.2 --inhibit-rpath '' --list \
  --library-path "$torch/lib:$torch/../nvidia/cu13/lib:$environment/lib" "$kit/bin/recon-gpu" |
  awk -v prefix="$environment/" 'index($3, prefix) == 1 { print $3 }' |
  while read -r library; do
    x86_64-conda-linux-gnu-strip -o "$build/kit-libraries/${library##*/}" "$library"
  done
# OpenCV also loads LAPACK's library under this name, which the loader does not list separately.
ln -sf liblapack.so.3 "$build/kit-libraries/libcblas.so.3"
tar -czf "$kit/libraries.tar.gz" -C "$build" kit-libraries
python -m pip download --quiet --no-deps --dest "$kit/wheels" \
  --requirement <(grep -E '^(deepinv|diffusers)=' benchmarks/peers/requirements.txt) \
  importlib_metadata==8.7.0 natsort==8.4.0
