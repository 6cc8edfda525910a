#!/usr/bin/env bash
# Tests TLS, mutual TLS, tokens and their rotation with recon, grpcurl and the Python example.
# usage: access_test.sh BIN_DIRECTORY TOOLS_DIRECTORY
set -euo pipefail

bin=$1
tools=$2
root=$(cd "$(dirname "$0")/../.." && pwd)
# shellcheck source=tests/e2e/support.sh
source "$root/tests/e2e/support.sh"

# create_certificate NAME [CA_NAME]
create_certificate() {
  "$tools/openssl" req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "/CN=$1" \
    -keyout "$1.key" -out "$1.pem" -addext subjectAltName=IP:127.0.0.1 \
    ${2:+-CA "$2.pem" -CAkey "$2.key"} 2>/dev/null
}
create_certificate ca && create_certificate next-ca
create_certificate server ca && create_certificate client ca && create_certificate next-client next-ca
echo first-secret-token >tokens
cp tokens token
cp ca.pem clients.pem
"$tools/vips" flatten "$root/tests/e2e/scene.svg" input.png
tls=(--tls-cert server.pem --tls-key server.key)

echo "The server does not start with an insecure configuration or invalid credential files"
expect 1 "pass --insecure" env RECON_INSECURE=false "$bin/recon-fake-model-server" --listen 192.0.2.1:1 "${tls[@]}"
expect 1 "cannot read absent.pem" "$bin/recon-fake-model-server" --tls-cert absent.pem --tls-key server.key
expect 1 "is not a PEM file" "$bin/recon-fake-model-server" --tls-cert tokens --tls-key server.key
expect 1 "is not the key of" "$bin/recon-fake-model-server" --tls-cert server.pem --tls-key client.key
expect 1 "holds no token" "$bin/recon-fake-model-server" --token-file /dev/null
expect 2 "HOST:PORT is required" env RECON_LISTEN=50051 "$bin/recon-fake-model-server"

echo "TLS and a token"
RECON_TOKEN_FILE=tokens start_server recon-fake-model-server --model analytic "${tls[@]}"
credentials=(--tls-ca ca.pem --token-file token)
recon denoise input.png -o out.png "${credentials[@]}"
expect 1 "a token is required" recon info --tls-ca ca.pem
expect 3 "without TLS" recon info
expect 3 "certificates" recon info --tls --token-file token
expect 0 analytic env RECON_CLIENT_TLS_CA=ca.pem RECON_CLIENT_TOKEN_FILE=token RECON_SERVER="$address" "$bin/recon" info
expect 0 '"analytic"' "$tools/grpcurl" -cacert ca.pem -H "authorization: Bearer $(cat token)" \
  "$address" recon.v1.Reconstructor/GetServerInfo
expect 67 google.rpc.ErrorInfo "$tools/grpcurl" -cacert ca.pem -H "authorization: Bearer $(cat token)" \
  "$address" recon.v1.Reconstructor/Reconstruct

echo "The Python example gets previews, and a result of over 4 MiB"
"$tools/vips" gaussnoise noise.v 4200 1100
"$tools/vips" bandfold noise.v folded.v --factor 3
"$tools/vips" colourspace folded.v large.png rgb16 --source-space srgb
expect 0 "restored.step-6.jpg" "$root/.cache/python/bin/python" "$root/examples/restore.py" \
  large.png restored.png --gaussian 0.5 --server "$address" --ca ca.pem --token-file token
(($(stat --format %s restored.png) > 4 << 20)) || fail "restored.png must exceed gRPC's 4 MiB message limit"
expect 0 "1400x1100" "$tools/vipsheader" restored.png

echo "The token and the certificate are rotated without a restart"
echo second-secret-token >tokens
expect 1 "not one of this server's" recon denoise input.png -o out.png "${credentials[@]}"
cp tokens token
mv server.key previous.key
create_certificate server next-ca
mv server.key next.key
mv previous.key server.key
wait_until grep "is not the key of" server.log
expect 0 analytic recon info "${credentials[@]}"
mv next.key server.key
wait_until recon info --tls-ca next-ca.pem --token-file token
expect 3 "certificates" recon info "${credentials[@]}"

echo "Mutual TLS, and rotation of the client CA"
start_server recon-fake-model-server --model analytic "${tls[@]}" --tls-client-ca clients.pem
get_info_as() { recon info --tls-ca next-ca.pem --tls-cert "$1.pem" --tls-key "$1.key"; }
expect 0 analytic get_info_as client
expect 3 "certificates" get_info_as next-client
expect 3 "certificates" recon info --tls-ca next-ca.pem
cp next-ca.pem clients.pem
wait_until get_info_as next-client
expect 3 "certificates" get_info_as client

echo "The log is JSON and contains no token"
"$tools/python" -m json.tool --json-lines server.log >/dev/null
expect 0 '"outcome":"UNAUTHENTICATED"' grep job_id server.log
expect 0 '"peer":"ipv4:127.0.0.1:' grep job_refused server.log
expect 1 "" grep secret server.log
