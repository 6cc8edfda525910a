#!/usr/bin/env bash
# Times every command, solver and operator through the client, and splits the time into the network
# and the rest. Run it as ./dev sweep [PATTERN], which keeps the rows whose name matches.
# usage: sweep.sh BIN_DIRECTORY SAMPLES_DIRECTORY [PATTERN]
set -euo pipefail

bin=$1 samples=$2 pattern=${3:-.}
root=$(cd "$(dirname "$0")/.." && pwd)
# shellcheck source=tests/e2e/support.sh
source "$root/tests/e2e/support.sh"

# The network time per pixel at the GPU target: a 12-megapixel deblur of six steps in 5 s.
gpu_seconds_per_pixel=6e-8

read_network_counters() { fetch_metrics | awk '/^recon_network_seconds_total/ { s = $2 } /^recon_network_pixels_total/ { p = $2 } END { print s, p }'; }

# time_command NAME ARGUMENT...: runs recon and prints a row with these durations, in seconds:
#   network  the network calls
#   solver   the rest of the job's time slices, which would run on a GPU if there were one
#   host     the remainder: the client, file I/O, degradation estimation and initial estimates
time_command() {
  local name="$size $1" counters_before start output end
  [[ $name =~ $pattern ]] || return 0
  counters_before=$(read_network_counters) start=$EPOCHREALTIME
  output=$(recon "${@:2}" 2>errors) || fail "$name: $(cat errors)"
  end=$EPOCHREALTIME
  { grep -o '"run_seconds":[0-9.e-]*' <<<"$output" || true; } |
    awk -F: -v name="$name" -v times="$start $end $counters_before $(read_network_counters)" -v gpu="$gpu_seconds_per_pixel" '
      { run_time += $2 }
      END {
        split(times, t, " "); network = t[5] - t[3]; pixels = t[6] - t[4]
        solver = run_time > network ? run_time - network : 0; host = t[2] - t[1] - network - solver
        printf "%-40s %9.3f %8.3f %8.3f", name, network, solver, host
        if (pixels) printf " %6.1f%% %6.0f%%", 100 * (solver + host) / (network + solver + host), 100 * host / (host + pixels * gpu)
        print ""
      }'
}

# make_test_image WIDTH HEIGHT OUTPUT: tiles a sample image, because upscaling would blur it.
make_test_image() {
  vips replicate "$samples/rocket.jpg" tiled.v $(($1 / 640 + 2)) $(($2 / 427 + 2))
  vips crop tiled.v "$3" 200 100 "$1" "$2"
}

# sweep_size WIDTH HEIGHT FORMAT [STEPS]: STEPS overrides the default step counts.
sweep_size() {
  size=$1x$2
  local format=$3 steps=(${4:+--steps "$4"}) box_side=$(($1 < 400 ? $1 / 4 : 100)) solver
  local output_flags=(-o "out.$format" --json --seed 1) box=(--box "$(($1 / 3)),$(($2 / 3)),$box_side,$box_side")
  make_test_image "$1" "$2" "clean.$format"
  degrade_image() { recon degrade "clean.$format" --seed 1 -o "$@" >/dev/null; }
  degrade_image "gaussian.$format" --gaussian 1.5 --noise 0.01
  degrade_image "motion.$format" --motion "$(($1 < 400 ? 15 : 101)),20" --noise 0.01
  degrade_image "noisy.$format" --noise 0.05
  degrade_image "small.$format" --factor 4
  degrade_image "sparse.$format" --drop 0.5 --mask-out sparse-mask.png
  vips thumbnail "$root/scripts/demo/scratches.svg" scratches.png "$1" --height "$2" --size force

  time_command deblur deblur "gaussian.$format" --gaussian 1.5 "${output_flags[@]}" "${steps[@]}"
  time_command "deblur, previews" deblur "gaussian.$format" --gaussian 1.5 --previews previews "${output_flags[@]}" "${steps[@]}"
  time_command "deblur, long kernel" deblur "motion.$format" --motion "$(($1 < 400 ? 15 : 101)),20" "${output_flags[@]}" "${steps[@]}"
  (($1 < 64)) || time_command "deblur, blind" deblur "gaussian.$format" "${output_flags[@]}" "${steps[@]}"
  time_command "deblur, region" deblur "gaussian.$format" --gaussian 1.5 --region "${box[1]}" "${output_flags[@]}"
  time_command upscale upscale "small.$format" --factor 4 "${output_flags[@]}" "${steps[@]}"
  time_command denoise denoise "noisy.$format" "${output_flags[@]}"
  time_command "denoise, to PNG" denoise "noisy.$format" -o out.png --json
  time_command "inpaint, box" inpaint "clean.$format" "${box[@]}" "${output_flags[@]}"
  time_command "inpaint, scratches" inpaint "clean.$format" --mask scratches.png "${output_flags[@]}" "${steps[@]}"
  time_command "inpaint, pixels" inpaint "sparse.$format" --mask sparse-mask.png "${output_flags[@]}" "${steps[@]}"
  for solver in diffpir dps score-ald sdedit; do
    local solver_flags=(--solver "$solver" --steps 2 "${output_flags[@]}")
    time_command "$solver, blur" deblur "gaussian.$format" --gaussian 1.5 --noise 0.01 "${solver_flags[@]}"
    time_command "$solver, downscale" upscale "small.$format" --factor 4 --noise 0.01 "${solver_flags[@]}"
    time_command "$solver, noise" denoise "noisy.$format" --noise 0.05 "${solver_flags[@]}"
    time_command "$solver, pixels" inpaint "sparse.$format" --mask sparse-mask.png "${solver_flags[@]}"
  done
  time_command degrade degrade "clean.$format" --gaussian 1.5 --noise 0.01 "${output_flags[@]}"
  time_command score score "gaussian.$format" "clean.$format"
  if (($1 < 2000)); then
    rm -rf batch && mkdir batch && for i in {1..8}; do cp "noisy.$format" "batch/$i.$format"; done
    time_command "denoise, 8 files" denoise batch -o results --json
  fi
}

printf '%-40s %9s %8s %8s %7s %7s\n' seconds network solver host rest "on GPU"
start_server recon-server
size=-
time_command info info
time_command sample sample -o out.png --steps 20 --json
sweep_size 32 32 png
mkdir study && cp clean.png study/
size=32x32 time_command compare compare study -o report --steps 5
sweep_size 256 256 png
sweep_size 1000 1000 jpg
sweep_size 4000 3000 jpg 2
