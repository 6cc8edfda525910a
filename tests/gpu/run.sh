#!/usr/bin/env bash
# Checks the engine on the LibTorch of python3's PyTorch 2.11, and times it beside PyTorch.
#
#   tests/gpu/run.sh [check] [sanitize] [jobs] [peers]     Default: all four.
#
# It needs the directory that ./dev gpu-kit builds, but no compiler and no network.
set -euo pipefail
cd "$(dirname "$0")/../.."
kit=$PWD/.cache/gpu-kit
if [[ ! -d $kit ]]; then
  echo "no .cache/gpu-kit: run ./dev gpu-kit where there is a network, and bring it here" >&2
  exit 1
fi

packages=$(python3 -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
mkdir -p build
tar -xzf "$kit/libraries.tar.gz" -C build
export LD_LIBRARY_PATH=$PWD/build/kit-libraries:$packages/torch/lib:$packages/nvidia/cu13/lib:${LD_LIBRARY_PATH:-}

(($# > 0)) || set -- check sanitize jobs peers
for stage in "$@"; do
  echo "== $stage, at $SECONDS s"
  case $stage in
    check | jobs)
      for kernels in cudnn fused; do "$kit/bin/recon-gpu" "$stage" $kernels; done
      ;;
    sanitize)
      if nvidia-smi >/dev/null 2>&1; then
        for kernels in cudnn fused; do
          compute-sanitizer --error-exitcode 1 "$kit/bin/recon-gpu" brief $kernels | tail -n 20
        done
      else
        echo "no GPU to sanitize"
      fi
      ;;
    peers)
      python3 -m pip install --quiet --no-index --no-deps --upgrade --target build/gpu-peers \
        "$kit"/wheels/*.whl
      PYTHONPATH=build/gpu-peers python3 benchmarks/peers/gpu_bench.py "$kit/bin/recon-gpu"
      ;;
    *) echo "no stage $stage; there are check, sanitize, jobs and peers" >&2 && exit 2 ;;
  esac
done
echo "== done, at $SECONDS s"
