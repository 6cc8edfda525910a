#!/usr/bin/env bash
# Tests batches, failed writes, proxies and large files with the client and the analytic prior.
# usage: batch_test.sh BIN_DIRECTORY TOOLS_DIRECTORY
set -euo pipefail

bin=$1
tools=$2
root=$(cd "$(dirname "$0")/../.." && pwd)
# shellcheck source=tests/e2e/support.sh
source "$root/tests/e2e/support.sh"

TMPDIR=/nonexistent start_server recon-fake-model-server --model analytic
mkdir -p inputs/nested masks/nested
for name in a.jpg 'b "2".png' c.avif d.gif nested/e.png; do
  "$tools/vips" flatten "$root/tests/e2e/scene.svg" flat.v
  if [[ $name == *.gif ]]; then echo GIF89a >"inputs/$name"; else "$tools/vips" copy flat.v "inputs/$name"; fi
done

echo "A batch reports what it skips, and its JSON names each file"
recon denoise inputs -o restored --json >results.json 2>messages
expect 0 "inputs/d.gif: the format .gif is not supported" cat messages
expect 0 "inputs/nested: it is a directory" cat messages
expect 0 '[("inputs/a.jpg", "restored/a.jpg"), ' "$tools/python" -c '
import json
results = [json.loads(line) for line in open("results.json")]
assert all(open(result["output"], "rb").read() for result in results) and len(results) == 3
print(str(sorted((result["input"], result["output"]) for result in results)).replace("\x27", "\""))'

echo "--skip-existing processes only the inputs that have no output"
echo edited >restored/a.jpg
[[ $(recon denoise inputs -o restored --recursive --skip-existing) == restored/nested/e.png:* ]] ||
  fail "--skip-existing ran other files"
expect 0 edited cat restored/a.jpg

echo "A terminal shows one bar for the batch"
expect 0 "4/4 files" "$tools/python" -c 'import pty, sys; pty.spawn(sys.argv[1:])' \
  "$bin/recon" denoise inputs -o terminal-output --recursive --server "$address" </dev/null

echo "Masks are matched to inputs by name"
recon degrade inputs/a.jpg -o unused.png --box 5,5,6,6 --mask-out masks/a.png
recon degrade inputs/a.jpg -o unused.png --box 30,30,6,6 --mask-out masks/nested/e.png
expect 2 "2 of 4 files failed" recon inpaint inputs -o filled --recursive --mask masks --seed 1
recon inpaint inputs/nested/e.png -o expected.png --box 30,30,6,6 --seed 1
cmp expected.png filled/nested/e.png

echo "A failed write exits with 1, preserves the existing file and leaves no temporary file"
recon_with_file_limit() (
  ulimit -f 1
  recon "$@"
)
mkdir limited && echo old >limited/a.npy
expect 1 "limited/a.npy: File too large" recon_with_file_limit denoise inputs/a.jpg -o limited/a.npy
expect 1 "1 of 1 files failed" recon_with_file_limit denoise inputs/a.jpg -o limited --format npy
[[ $(ls -A limited) == a.npy && $(<limited/a.npy) == old ]] || fail "a failed write changed the directory"

echo "Plaintext calls ignore proxies"
# The metrics port is not a proxy, so a call through it would fail.
for variable in grpc_proxy https_proxy http_proxy; do
  proxy=("$variable=${metrics_url%/metrics}")
  env -i "${proxy[@]}" "$bin/recon" health --server "$address"
  env -i "${proxy[@]}" "$bin/recon" health --server "dns:///localhost:${address##*:}"
done
env -i "${proxy[@]}" "$root/.cache/python/bin/python" "$root/examples/restore.py" \
  inputs/a.jpg example.png --gaussian 1 --server "$address"

echo "A 35-megapixel WebP needs no temporary directory"
"$tools/vips" black 'large.webp[effort=0]' 7000 5000 --bands 3
recon inpaint large.webp -o large.jpg --box 10,10,4,4
expect 0 7000x5000 "$tools/vipsheader" large.jpg
