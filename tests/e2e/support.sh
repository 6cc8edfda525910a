# shellcheck shell=bash
# Helpers for scripts that run the programs. Set $bin before sourcing this file, which changes to a
# new temporary directory.

work_directory=$(mktemp -d)
child_pids=()
trap 'kill -KILL "${child_pids[@]}" 2>/dev/null || true; rm -rf "$work_directory"' EXIT
cd "$work_directory" || exit

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# expect CODE TEXT COMMAND...: fails unless COMMAND exits with CODE and its output contains TEXT.
expect() {
  local code=0 output
  output=$("${@:3}" 2>&1) || code=$?
  [[ $code == "$1" && $output == *"$2"* ]] || fail "${*:3}: expected $1 and '$2', got $code and '$output'"
}

# wait_until COMMAND...: retries COMMAND until it succeeds, for up to 60 s.
wait_until() {
  for _ in $(seq 600); do
    "$@" >/dev/null 2>&1 && return
    sleep 0.1
  done
  fail "timed out after 60 s waiting for the command to succeed: $*"
}

# start_server PROGRAM ARGUMENT...: sets $server_pid, $address and $metrics_url.
# The log is appended to server.log.
start_server() {
  local output ready
  exec {output}< <(RECON_LISTEN=127.0.0.1:0 RECON_METRICS_LISTEN=127.0.0.1:0 \
    exec "${bin:?}/$1" "${@:2}" 2>>server.log)
  server_pid=$!
  child_pids+=("$server_pid")
  read -r ready <&"$output" || fail "the server did not start: $(tail -n 5 server.log)"
  read -r _ _ address _ <<<"$ready"
  metrics_url=${ready##* }
}

# Runs the client without environment variables, to check that it needs no activated environment.
recon() { env -i "$bin/recon" "$@" --server "$address"; }
fetch_metrics() { curl --silent --fail --noproxy '*' "$metrics_url"; }
has_metric() { [[ $(fetch_metrics) == *"$1"* ]]; }
# sum_metric PREFIX: prints the sum of the series that start with PREFIX.
sum_metric() { fetch_metrics | awk -v prefix="$1" 'index($0, prefix) == 1 { sum += $NF } END { printf "%.0f", sum }'; }
