#!/usr/bin/env bash
# Run it as ./dev fuzz [SECONDS]; SECONDS is per target. Crash inputs are saved in build/asan/fuzz/.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
mkdir -p "$root"/build/asan/fuzz/{checkpoint,image,kernel,weights}
cd "$root/build/asan/fuzz"

# The seed corpus: a valid file of each format.
tensor="\\x1a\\x18$(printf '\\x00%.0s' {1..24})"
printf '%b' "\\x10\\x01$tensor$tensor" >checkpoint/admm
printf '%b' "\\x08\\x01\\x10\\x03$tensor" >checkpoint/fill
for format in png jpg webp tif avif; do vips thumbnail "$root/tests/e2e/scene.svg" "image/small.$format" 6; done
printf '\x93NUMPY\x01\x00\x3b\x00%s\n0123456789abcdef' \
  "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 2),}" >image/small.npy
cp "$root/scripts/demo/shake.txt" kernel/
printf '0,5;1\r\n2;3e-1\r\n' >kernel/semicolons
cp "$root"/tests/model/fixtures/*.{pt,safetensors} weights/
echo '{"_class_name": "UNet2DModel", "sample_size": 32, "block_out_channels": [32, 64],
  "down_block_types": ["DownBlock2D", "AttnDownBlock2D"], "attention_head_dim": 8,
  "up_block_types": ["AttnUpBlock2D", "UpBlock2D"], "layers_per_block": 1}' >weights/config.json
(cd weights && cmake -E tar xf state.pt && cp ./*/data.pkl pickle)

for target in checkpoint image kernel weights; do
  "../bin/recon-fuzz-$target" "$target" -max_total_time="${1:-60}" -timeout=20 -detect_leaks=0 \
    >"$target.log" 2>&1 || { tail -n 60 "$target.log" && exit 1; }
  echo "$target: $(tail -n 1 "$target.log"), $(grep -o 'cov: [0-9]*' "$target.log" | tail -n 1)"
done
