#!/usr/bin/env bash
# Run it as ./dev failover. Kills one of two replicas behind HAProxy on loopback while 20 jobs are
# in progress. The results must equal those of an uninterrupted run.
# usage: failover.sh BIN_DIRECTORY [PROGRAM ARGUMENT...]
set -euo pipefail

bin=$1
program=("${@:2}")
# The jobs must be slow enough to be interrupted.
((${#program[@]} > 0)) || program=(recon-server --model general --threads 1)
root=$(cd "$(dirname "$0")/../.." && pwd)
# shellcheck source=tests/e2e/support.sh
source "$root/tests/e2e/support.sh"
command -v haproxy >/dev/null || fail "haproxy is not on PATH"

vips thumbnail "$root/tests/e2e/scene.svg" scene.png 32
vips flatten scene.png input.png
tasks=("deblur --gaussian 1 --solver diffpir --steps 40" "inpaint --box 8,8,9,7 --steps 14"
  "deblur --gaussian 1 --solver dps --steps 20" "upscale --factor 2 --steps 12")

# submit_jobs DIRECTORY
submit_jobs() {
  mkdir "$1"
  client_pids=()
  for i in {1..20}; do
    # shellcheck disable=SC2086
    recon ${tasks[i % 4]} input.png -o "$1/$i.png" --seed "$i" >>"$1.log" 2>&1 &
    client_pids+=($!)
  done
  child_pids+=("${client_pids[@]}")
}
wait_for_jobs() { for pid in "${client_pids[@]}"; do wait "$pid" || fail "a job failed: $(cat "$1.log")"; done; }
has_jobs_in_progress() { (($(sum_metric recon_steps_total) >= 90 && $(sum_metric recon_jobs_running) > 0)); }

start_server "${program[@]}" --max-queue 32
secondary_address=$address secondary_metrics_url=$metrics_url
submit_jobs baseline
wait_for_jobs baseline

for signal in TERM KILL; do
  start_server "${program[@]}" --grace 0.1
  cat >haproxy.cfg <<END
defaults
  mode http
  timeout connect 1s
  timeout client 10s
  timeout server 10s
listen recon
  bind $work_directory/$signal.sock proto h2
  balance leastconn
  server primary $address proto h2 check inter 500ms
  server secondary $secondary_address proto h2 check inter 500ms
END
  haproxy -q -db -f haproxy.cfg &
  child_pids+=($!)
  disown
  address=unix:$work_directory/$signal.sock
  wait_until recon health
  submit_jobs "$signal"
  wait_until has_jobs_in_progress
  admitted_count=$(($(sum_metric recon_jobs_running) + $(sum_metric recon_queue_depth)))
  kill "-$signal" "$server_pid"
  wait_for_jobs "$signal"
  diff -r baseline "$signal" || fail "the results differ after SIG$signal"
  metrics_url=$secondary_metrics_url
  echo "SIG$signal with $admitted_count jobs on the replica: all 20 are identical; $(sum_metric recon_resumes_total) resumed so far"
  (($(sum_metric recon_resumes_total) > 0)) || fail "no job was resumed"
done
