#!/usr/bin/env bash
# Fails if an include points the wrong way; docs/architecture.md has the rule. ./dev lint runs it.
set -euo pipefail
cd "$(dirname "$0")/.."

failed=0
# forbid PATTERN PATHSPEC...: no file there may include a header that starts so.
forbid() {
  if git grep --untracked -nE "^#include [<\"]($1)" -- "${@:2}"; then failed=1; fi
}

# Of the server, a directory sees only itself and those that server/CMakeLists.txt lists before it.
mapfile -t directories < <(sed -n 's/^add_subdirectory(\(.*\))$/\1/p' server/CMakeLists.txt)
for ((i = 1; i < ${#directories[@]}; ++i)); do
  earlier=("${directories[@]:0:i}")
  forbid "server/${directories[i]}/" "${earlier[@]/#/server/}"
done
forbid 'server/model/' server/operators
forbid 'ATen|c10|torch|server/(tensor|model|pipeline)/' server/scheduling

forbid 'grpc|prometheus|common/(access|grpc_status)' server ':!server/'{app,monitoring,rpc}
forbid 'google/protobuf|recon/' server ':!server/rpc'
forbid 'server/|ATen|c10|torch' client common
forbid 'client/' server common
forbid 'client/cli/|CLI/' client ':!client/cli'
forbid 'benchmarks/|tests/' server client common
forbid 'opencv' client common
forbid 'vips' server client

((failed == 0)) || echo "includes: the lines above point the wrong way" >&2
exit "$failed"
