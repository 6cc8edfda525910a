#!/usr/bin/env bash
# Starts a server, degrades two images, restores them, and joins the results into a strip.
# Run it as ./dev demo, which provides the programs, the sample images and vips.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
output_directory=$root/build/demo
PATH=$root/build/bin:$PATH
rm -rf "$output_directory"
mkdir -p "$output_directory"
cd "$output_directory"

exec {server_output}< <(exec recon-server --log-level warning \
  --listen 127.0.0.1:0 --metrics-listen 127.0.0.1:0)
server_pid=$!
trap 'kill "$server_pid" 2>/dev/null || true' EXIT
read -r ready <&"$server_output" # On failure, the server has already printed the error.
echo "recon-server: $ready"
read -r _ _ RECON_SERVER _ <<<"$ready"
export RECON_SERVER

# restore_image NAME COMMAND ARGUMENT...: restores NAME-before.png and adds a row to the strip.
cells=()
restore_image() {
  local name=$1 previews image
  recon "$2" "$name-before.png" -o "$name-after.png" --previews "$name-previews" --seed 1 "${@:3}"
  echo "  before: $(recon score "$name-before.png" "$name-original.png")"
  echo "  after:  $(recon score "$name-after.png" "$name-original.png")"
  previews=("$name-previews"/*.jpg)
  for image in "$name-before.png" "${previews[0]}" "${previews[${#previews[@]} / 3]}" "$name-after.png"; do
    cells+=("cell-${#cells[@]}.v")
    vips thumbnail "$image" "${cells[-1]}" 256
  done
}

echo "Camera shake with no kernel given, 512x512 (photo: NASA, public domain)"
cp "$root/.cache/samples/astronaut.png" shake-original.png
recon degrade shake-original.png -o shake-before.png --kernel "$root/scripts/demo/shake.txt" \
  --noise 0.01 --seed 1 >/dev/null
restore_image shake deblur --kernel-out shake-kernel.csv

echo "Scratches, 300x300 (photo: Stefan van der Walt, CC0)"
vips crop "$root/.cache/samples/chelsea.png" scratch-original.png 90 0 300 300
vips thumbnail "$root/scripts/demo/scratches.svg" scratch-mask.png 300
recon degrade scratch-original.png -o scratch-before.png --mask scratch-mask.png >/dev/null
restore_image scratch inpaint --mask scratch-mask.png

vips arrayjoin "${cells[*]}" strip.png --across 4 --shim 4 --background 255
rm ./*.v
echo "Before, two previews and after: $output_directory/strip.png"
