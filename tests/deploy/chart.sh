#!/usr/bin/env bash
# A real kube-apiserver, on loopback, must accept the chart at the restricted pod security level.
# Run it as ./dev deploy-check. usage: chart.sh BIN_DIRECTORY
#
# With RECON_CRDS, a directory of the definitions of KEDA, the Prometheus Operator and the Gateway API,
# their objects are checked too.
set -euo pipefail

bin=$1
root=$(cd "$(dirname "$0")/../.." && pwd)
chart=$root/deploy/helm/recon
# shellcheck source=tests/e2e/support.sh
source "$root/tests/e2e/support.sh"

helm lint --strict --quiet "$chart"
expect 1 "access.insecure" helm template "$chart" --set access.tokenSecret=
for value in graceSeconds=60s maxWaitSeconds=10m keda.targetSeconds=1m replicas=two gracSeconds=60 \
  access.insecur=true resources.limit.cpu=2; do
  expect 1 "schema" helm template "$chart" --set "$value"
done
expect 1 "schema" helm template "$chart" --set-string access.insecure=false
expect 0 "terminationGracePeriodSeconds: 105" helm template "$chart" --set-string graceSeconds=90
expect 0 "egress: []" helm template "$chart"
[[ $(helm template "$chart") != *initContainers* ]] || fail "the built-in model has an init container"
for value in model.name=general model.lpips=true; do
  expect 0 "initContainers" helm template "$chart" --set "$value"
  expect 0 '"port":443' helm template "$chart" --set "$value"
  expect 1 "must hold the model" helm template "$chart" --set "$value,model.download=false"
done
proxies='networkPolicy.proxies[0].podSelector.matchLabels.app=proxy'
ingress=$proxies,ingress.enabled=true,ingress.host=recon.example.org,ingress.tlsSecret=public
gateway="$proxies,gateway.enabled=true,gateway.parentRefs[0].name=public,gateway.caConfigMap=ca"
expect 1 "networkPolicy.proxies" helm template "$chart" --set ingress.enabled=true
expect 1 "ingress.tlsSecret" helm template "$chart" --set "$ingress,ingress.tlsSecret="
expect 1 "access.tokenSecret" helm template "$chart" --set "$gateway,access.insecure=true,access.tokenSecret="
expect 0 '"app":"proxy"' helm template "$chart" --set "$ingress"
expect 0 "kind: BackendTLSPolicy" helm template "$chart" --set "$gateway"
expect 0 'serviceAccountName: "recon"' helm template recon "$chart" --set serviceAccount.create=true
docker-compose --file "$root/docker/compose.yaml" config --quiet

openssl genrsa -out accounts.key 2048
token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >tokens.csv
etcd --listen-client-urls unix://etcd:0 --advertise-client-urls unix://etcd:0 \
  --listen-peer-urls unix://peers:0 2>etcd.log &
child_pids+=($!)
disown
port=$((20000 + $$ % 10000))
kube-apiserver --etcd-servers unix://etcd:0 --bind-address 127.0.0.1 --secure-port "$port" \
  --advertise-address 127.0.0.1 --endpoint-reconciler-type none --cert-dir . \
  --token-auth-file tokens.csv --authorization-mode RBAC --service-account-issuer recon \
  --service-account-key-file accounts.key --service-account-signing-key-file accounts.key 2>api.log &
child_pids+=($!)
disown
run_kubectl() {
  KUBECONFIG=/dev/null kubectl --server "https://127.0.0.1:$port" --cache-dir cache --token "$token" \
    --certificate-authority apiserver.crt --namespace strict --warnings-as-errors "$@"
}
wait_until run_kubectl get --raw /readyz
run_kubectl create namespace strict
run_kubectl label namespace strict pod-security.kubernetes.io/{enforce,warn}=restricted
for account in default recon; do run_kubectl create serviceaccount $account --save-config; done
expect 1 "violates PodSecurity" run_kubectl run unrestricted --image none

custom_values=monitoring.dashboard=true,serviceAccount.create=true,$ingress
if [[ -n ${RECON_CRDS:-} ]]; then
  run_kubectl create --filename "$RECON_CRDS"
  run_kubectl wait --for condition=established crd --all
  custom_values+=,monitoring.serviceMonitor=true,monitoring.alerts=true,monitoring.labels.release=p,keda.enabled=true,$gateway
fi
help=$("$bin/recon-server" --help)
for values in replicas=2 "gpu.enabled=true,model.name=general,access.clientCaSecret=clients,$custom_values" \
  access.insecure=true,access.tlsSecret=,access.tokenSecret=,model.download=false,model.existingClaim=m; do
  helm template recon "$chart" --namespace strict --set "$values" >objects.yaml
  run_kubectl apply --dry-run=server --validate=strict --filename objects.yaml
  # Pod security is enforced on pods, and no controller is running to create them.
  yq 'select(.kind == "Deployment") | .spec.template + {"apiVersion": "v1", "kind": "Pod"}
    | .metadata.name = "recon"' objects.yaml | run_kubectl create --dry-run=server --filename -
  while read -r variable; do
    [[ $help == *"Env:$variable)"* ]] || fail "recon-server does not read $variable"
  done < <(grep -o 'RECON_[A-Z_]*' objects.yaml)
done
echo "chart: accepted"
