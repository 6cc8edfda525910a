#!/usr/bin/env bash
# Run it as ./dev soak [--jobs N] [--clients N]. Load-tests a small model on loopback, and exits
# after the last job.
# usage: run.sh BIN_DIRECTORY ARGUMENT...
set -euo pipefail

bin=$1
# shellcheck source=tests/e2e/support.sh
source "$(dirname "$0")/../e2e/support.sh"

start_server recon-fake-model-server --model small --max-queue 32
"$bin/recon-soak" "${address##*:}" "${@:2}" &
soak_pid=$!
child_pids+=("$soak_pid")
memory_samples=()
while kill -0 "$soak_pid" 2>/dev/null; do
  memory_samples+=("$(sum_metric process_resident_memory_bytes)")
  sleep 1
done
wait "$soak_pid" || fail "recon-soak failed; last server warnings and errors: $(grep -v '"info"' server.log | tail -n 40)"

wait_until has_metric "recon_open_calls 0"
for gauge in queue_depth jobs_running queued_work_seconds reserved_memory_bytes; do
  (($(sum_metric "recon_$gauge") == 0)) || fail "recon_$gauge is not 0"
done
fetch_metrics | grep -E '^recon_(requests|jobs|refusals|previews_dropped)_total.* [1-9]'
requests=$(sum_metric recon_requests_total) refusals=$(sum_metric recon_refusals_total)
((requests == $(sum_metric recon_jobs_total))) || fail "recon_requests_total differs from recon_jobs_total"
((refusals == $(grep -c job_refused server.log))) || fail "recon_refusals_total differs from the job_refused event count"
((requests - refusals == $(grep -c job_ended server.log))) || fail "the admitted request count differs from the job_ended event count"
((requests - refusals == $(grep -c job_admitted server.log))) || fail "the admitted request count differs from the job_admitted event count"
(($(sum_metric 'recon_jobs_total{outcome="failed"') == 0)) || fail "recon_jobs_total has failed jobs"

midpoint_bytes=${memory_samples[${#memory_samples[@]} / 2]}
peak_bytes=$(printf '%s\n' "${memory_samples[@]:${#memory_samples[@]}/2}" | sort -n | tail -n 1)
echo "memory: $((midpoint_bytes >> 20)) MiB at mid-run, and at most $((peak_bytes >> 20)) MiB after it, over ${#memory_samples[@]} s"
((100 * peak_bytes <= 105 * midpoint_bytes)) || fail "resident memory grew by more than 5% in the second half of the run"
kill -TERM "$server_pid"
wait "$server_pid" || fail "the server exited with $?: $(tail -n 40 server.log)"
echo "soak: passed"
