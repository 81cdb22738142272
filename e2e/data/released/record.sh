#!/usr/bin/env bash
# Records what a release stores on a hub and in two members, for the upgrade test.
# Usage: record.sh FLOTILLA DIRECTORY, with kubectl and jq on PATH.
set -euo pipefail
flotilla=$1 out=$2 here=$(dirname "$0")
work=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$work"' EXIT

config() { echo "$work/fleet/kubeconfigs/$1.yaml"; }
on() { kubectl --kubeconfig "$(config "$1")" --cache-dir "$work/cache" "${@:2}"; }
run() { "$flotilla" "$@" --kubeconfig "$(config hub)"; }
# Waits until a command prints some words.
await() {
    for _ in $(seq 120); do
        [[ $("${@:2}" 2>&1) == *"$1"* ]] && return
        sleep 1
    done
    echo "${*:2} never said: $1" >&2
    return 1
}

"$flotilla" up --members 2 --dir "$work/fleet" >"$work/up.log" &
await "The fleet is ready" cat "$work/up.log"
run join cluster2 --mode pull --cluster-kubeconfig "$(config cluster2)" --agent-kubeconfig "$work/agent.yaml"
"$flotilla" agent --cluster-name cluster2 --leader-elect=false \
    --kubeconfig "$work/agent.yaml" --cluster-kubeconfig "$(config cluster2)" &

on hub apply -f "$here/shop.yaml"
await Complete on hub -n shop get rb web-deployment
await data on cluster2 -n shop get pvc -o name
on hub -n shop set image deploy/web app=app:2
on hub -n shop patch pp data --type merge -p '{"spec": {"placement": {"clusterAffinity": {"clusterNames": ["cluster1"]}}}}'
await AwaitingApproval on hub -n shop get rb web-deployment
await shop/data run deletions list
# Long enough for every status, and for the members' records.
sleep 12

# One object to a line. Credentials, and the addresses of this run, are left out.
keep() {
    jq --compact-output '.items[]
        | select(.type != "kubernetes.io/service-account-token")
        | select(.kind != "Secret" or .metadata.namespace != "karmada-cluster")
        | select(.metadata.name != "kube-root-ca.crt")
        | del(.metadata.resourceVersion, .spec.apiEndpoint)'
}
get() { on "$1" get "${@:2}" --show-managed-fields -o json | keep; }
own=$(on hub get crds -o json | jq -r '[.items[].metadata.name] | join(",")')
{
    get hub crds,namespaces
    get hub clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts -A -l app.kubernetes.io/managed-by=flotilla
    get hub validatingadmissionpolicies,validatingadmissionpolicybindings
    get hub "$own" -A
    for namespace in shop karmada-system karmada-cluster; do
        get hub deployments,configmaps,secrets,pvc,controllerrevisions,leases -n "$namespace"
    done
} >"$out/hub.jsonl"
for member in cluster1 cluster2; do
    {
        get "$member" namespaces
        get "$member" deployments,configmaps,secrets,pvc,leases -A -l karmada.io/managed
    } >"$out/$member.jsonl"
done
