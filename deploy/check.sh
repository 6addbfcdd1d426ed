#!/usr/bin/env bash
# Checks the chart, the kustomize folders, the alerts and the dashboard, with no cluster.
# Needs helm, kubectl, promtool and jq.
set -euo pipefail
cd "$(dirname "$0")"
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

render() { helm template oarsman chart --namespace kube-system "$@"; }

# Each takes a text to expect, and flags for helm.
renders() {
  render "${@:2}" >"$scratch/out"
  grep -qF -- "$1" "$scratch/out" || { echo "${*:2} does not render $1" >&2; exit 1; }
}
refuses() {
  if render "${@:2}" >"$scratch/out" 2>&1 || ! grep -qF -- "$1" "$scratch/out"; then
    echo "${*:2} is not refused with $1" >&2
    exit 1
  fi
}

for folder in assist static-pod shadow replace managed-by; do
  kubectl kustomize "$folder" >/dev/null
done

for mode in assist shadow replace managed-by; do
  values=mode=$mode,podMonitor.enabled=true,prometheusRule.enabled=true,dashboard.enabled=true
  helm lint --strict --quiet chart --set "$values"
  render --set "$values" --show-only templates/prometheus-rule.yaml | sed '1,/^spec:/d' >"$scratch/$mode.yaml"
  promtool check rules "$scratch/$mode.yaml"
done

renders '[oarsman-job-oarsman-job-a49273d8]' --set mode=managed-by
renders '[oarsman-job-example-com-batch-v2-d410227c]' --set mode=managed-by,managedBy.name=example.com/Batch_v2
renders '[oarsman-assist-daemonset]' --set mode=assist
renders '[oarsman-cronjob]' --set 'mode=replace,controllers={deployment,cronjob},cronTimeZone=UTC'
refuses cronTimeZone --set 'mode=replace,controllers={cronjob}'
renders --cron-time-zone=Asia/Tokyo --set 'controllers={cronjob},cronTimeZone=Asia/Tokyo'
renders --upstream=off --set mode=replace,upstream=off
renders --upstream=off --set mode=replace --values <(echo 'upstream: off')
policy=mode=managed-by,managedBy.policy.enabled=true
for version in admissionregistration.k8s.io/{v1alpha1,v1beta1,v1}; do
  renders "apiVersion: $version" --set "$policy" --api-versions "$version/MutatingAdmissionPolicy"
done
refuses 'does not serve MutatingAdmissionPolicy' --set "$policy"
policy=(--set claimSizePolicy.enabled=true --api-versions admissionregistration.k8s.io/v1/MutatingAdmissionPolicy)
renders 'metadata.name: "shop"' "${policy[@]}" --set mode=replace,watchNamespace=shop
refuses 'nothing would grow the claims' "${policy[@]}"
renders daemonsets --set 'controllers={daemonset}'
refuses 'static pod' --set 'mode=replace,controllers={job,daemonset}'
refuses mode --set mode=replaec
refuses controllers --set 'controllers={jobs}'
refuses enable --set podMonitor.enable=true
refuses managedBy --set managedBy.name=oarsman
refuses "upstream's own name" --set managedBy.name=kubernetes.io/job-controller
refuses leases.prefix --set 'extraArgs={--leader-elect-resource-name=mine}'
refuses loopback --set mode=replace,metrics.loopback=true,podMonitor.enabled=true

promtool check rules chart/files/alerts.yaml
promtool test rules monitoring/alerts_test.yaml

# promtool parses rules, so each of the dashboard's queries becomes one.
jq '[.panels[].targets[]?.expr | gsub("\\$__rate_interval"; "5m")]
  | {groups: [{name: "dashboard", rules: to_entries | map({record: "query_\(.key)", expr: .value})}]}' \
  chart/files/dashboard.json >"$scratch/dashboard.json"
promtool check rules "$scratch/dashboard.json"
