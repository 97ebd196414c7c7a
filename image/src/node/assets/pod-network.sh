#!/bin/bash
# The whole pod network of an assembled node: its own pod range becomes the CNI configuration,
# and every other node's becomes a route.
set -euo pipefail

readonly ALL_PODS=10.244.0.0/16
readonly CONFIG=/etc/cni/net.d/10-pods.conflist

serve_own_range() {
  local range=$1
  local masquerade=(POSTROUTING -t nat -s "$range" ! -d "$ALL_PODS"
    -m addrtype ! --dst-type LOCAL -j MASQUERADE)
  iptables -C "${masquerade[@]}" 2>/dev/null || iptables -A "${masquerade[@]}"
  # Written in place: containerd misses a file that is renamed into the folder.
  cat >"$CONFIG" <<EOF
{
  "cniVersion": "0.4.0",
  "name": "pods",
  "plugins": [
    {
      "type": "ptp",
      "ipam": {
        "type": "host-local",
        "dataDir": "/run/ipam",
        "routes": [{ "dst": "0.0.0.0/0" }],
        "ranges": [[{ "subnet": "$range" }]]
      }
    },
    { "type": "portmap", "capabilities": { "portMappings": true } }
  ]
}
EOF
}

readonly FIELDS='{.metadata.name} {.spec.podCIDR} {.status.addresses[?(@.type=="InternalIP")].address}'
# Acting only on news keeps this script from committing rules while the lab times commits.
declare -A known
while read -r node range address; do
  [[ -n $address && ${known[$node]:-} != "$range $address" ]] || continue
  known[$node]="$range $address"
  if [[ $node != "$HOSTNAME" ]]; then
    ip route replace "$range" via "$address"
  else
    serve_own_range "$range"
  fi
done < <(kubectl --kubeconfig /etc/kubernetes/kubelet.conf get nodes --watch -o jsonpath="$FIELDS"'{"\n"}')
