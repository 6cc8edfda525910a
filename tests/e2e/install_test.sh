#!/usr/bin/env bash
# Tests that an installation is relocatable, loads its bundled libraries and supports find_package.
# usage: install_test.sh BIN_DIRECTORY TOOLS_DIRECTORY
set -euo pipefail

tools=$2
root=$(cd "$(dirname "$0")/../.." && pwd)
# shellcheck source=tests/e2e/support.sh
source "$root/tests/e2e/support.sh"

"$tools/cmake" --install "$1/.." --prefix "$work_directory/original" >/dev/null
mv original moved
bin=$work_directory/moved/bin
start_server recon-server
"$tools/vips" flatten "$root/tests/e2e/scene.svg" input.png
expect 0 "5 steps" recon deblur input.png -o out.png --gaussian 1
LD_DEBUG=files "$bin/recon" denoise input.png -o mean.png --samples 2 --steps 1 --server "$address" &>loader.log
expect 0 "$work_directory/moved/" grep 'calling init.*libvips' loader.log
external_libraries=$(awk '/\.so/ { print $6 }' "/proc/$server_pid/maps" | sort -u | grep -Ev "^($work_directory/moved|/usr/lib|/lib)" || true)
[[ -z $external_libraries ]] || fail "the server loads libraries from outside the installation: $external_libraries"

echo "Every library has an allowed licence and its text"
notices=moved/share/doc/recon/third-party
expect 0 ": LGPL-2.1-or-later" grep "^libvips 8" $notices/README
expect 1 "" grep -E '^(fftw|lzo|x265) ' $notices/README
expect 1 "" grep fftw_version moved/lib/recon/libfftw3.so.3
for text in cli11/LICENSE nlohmann_json/LICENSE.MIT libfreetype6/FTL.TXT libvips/recipe \
  libgcc/{COPYING3,RUNTIME.LIBRARY.EXCEPTION}; do
  [[ -s $notices/$text ]] || fail "the notice $text is missing"
done
# write_notices ENVIRONMENT LIBRARY
write_notices() {
  "$tools/cmake" -Denvironment="$1" -Dlibraries="$2" -Dnotices="$PWD/notices" -P "$root/cmake/licenses.cmake"
}
mkdir conda-meta && touch libsample.so
expect 1 "the licence is unknown" write_notices "$PWD" libsample.so
for case in 'MIT AND GPL-2.0-only:is not allowed' ':is not allowed' 'GPL-2.0-only OR MIT:no licence text'; do
  printf '{"version": "1", "license": "%s", "extracted_package_dir": "absent", "files": ["lib/libsample.so"]}' \
    "${case%:*}" >conda-meta/sample-1-0.json
  expect 1 "${case#*:}" write_notices "$PWD" libsample.so
done

"$tools/cmake" -S "$root/tests/package" -B consumer -G Ninja -DCMAKE_MAKE_PROGRAM="$tools/ninja" \
  --toolchain "$root/cmake/environment.cmake" -Drecon_ROOT="$work_directory/moved" >/dev/null
"$tools/cmake" --build consumer
consumer/consumer "$address" <input.png >clean.png
expect 0 "70x60" "$tools/vipsheader" clean.png
