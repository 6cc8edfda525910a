#!/usr/bin/env bash
# A real Prometheus scrapes a server under load. Every query in the chart must return data.
# Run it as ./dev deploy-check. usage: monitoring.sh BIN_DIRECTORY
set -euo pipefail

bin=$1
root=$(cd "$(dirname "$0")/../.." && pwd)
chart=$root/deploy/helm/recon
# shellcheck source=tests/e2e/support.sh
source "$root/tests/e2e/support.sh"

promtool test rules "$root/tests/deploy/alerts_test.yaml"
cp "$root/docker/prometheus.yaml" "$chart/files/alerts.yaml" .
promtool check config prometheus.yaml

start_server recon-fake-model-server --model small --max-queue 4
target=${metrics_url#http://}
sed -i "s/15s/1s/; s/\"recon:9464\"\]/\"${target%/*}\"], labels: {namespace: default}/" prometheus.yaml
port=$((10000 + $$ % 10000))
prometheus --config.file prometheus.yaml --web.listen-address "127.0.0.1:$port" 2>prometheus.log &
child_pids+=($!)
disown
wait_until grep -q "ready to receive" prometheus.log
url=http://127.0.0.1:$port/api/v1/query
# count_series QUERY: prints the number of series whose value is not NaN, and fails if it is 0.
count_series() {
  curl --silent --fail --noproxy '*' "$url" --data-urlencode "query=$1" |
    jq --exit-status '[.data.result[].value[1] | select(. != "NaN")] | length | select(. > 0)'
}
wait_until count_series recon_build_info
"$bin/recon-soak" "${address##*:}" --jobs 150 --clients 8 --health-ms 10000 >/dev/null
fetch_metrics | promtool check metrics

{
  jq --raw-output '.panels[].targets[].expr' "$chart/files/dashboard.json" |
    sed 's/[$]job/recon/g; s/[$]__rate_interval/1m/g'
  # Without its threshold, an alert has a value whether it fires or not.
  yq --no-doc '.groups[].rules[].expr' alerts.yaml | sed -E 's/ [<>] [0-9.]+$//'
  helm template recon "$chart" --set keda.enabled=true |
    yq --no-doc 'select(.kind == "ScaledObject") | .spec.triggers[].metadata.query'
} >queries
while read -r query; do
  count_series "$query" >/dev/null || fail "no data for $query"
done <queries
echo "monitoring: all $(wc -l <queries) queries have data"
