#!/bin/bash
# Runs at each start of a node: keeps it from sending packets off the machine or changing that.
# The first argument says which half to do, and the others are the program that comes next.
set -euo pipefail

# From the range reserved for documentation.
readonly NO_RESOLVER=192.0.2.53 CONTROL_PLANE=192.0.2.1

# Shows CONTENT at PATH until the node stops, leaving the real file as it is.
mask() {
  local path=$1 content=$2 copy
  copy=$(mktemp -p /run masked.XXXXXX)
  echo "$content" >"$copy"
  chmod 644 "$copy"
  mount --bind "$copy" "$path"
}

# kubelet sets these for the whole machine unless they already read as it wants.
mask_machine_wide_sysctls() {
  local setting
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    [[ ! -e /proc/sys/${setting%=*} ]] || mask "/proc/sys/${setting%=*}" "${setting#*=}"
  done
}

# Docker's resolver forwards from the host what it does not know, so it is never asked. The one name
# that a node must resolve is the control plane's, which answers at a fixed address on the bridge.
resolve_locally() {
  ip route replace unreachable "$NO_RESOLVER"
  mask /etc/resolv.conf "nameserver $NO_RESOLVER"
  # kind's entrypoint would take the gateway instead.
  echo "$NO_RESOLVER host.docker.internal" >>/etc/hosts
  if [[ $HOSTNAME == *-worker* ]]; then
    ip route replace "$CONTROL_PLANE" dev eth0
    echo "$CONTROL_PLANE ${HOSTNAME%-worker*}-control-plane" >>/etc/hosts
  else
    ip address replace "$CONTROL_PLANE/32" dev eth0
  fi
}

# The only rules so far are those that lead to that resolver.
flush_rules() {
  nft flush ruleset
  if grep -qsx nat /proc/net/ip_tables_names; then
    iptables-legacy -t nat -F
    iptables-legacy -t nat -X
  fi
}

# A packet to a dead pod must be routed, tracked and then lost, as on a real network. A blackhole
# route or a firewall drop keeps no conntrack entry, so the next SYN would pick another backend.
route_default_into_sink() {
  local address
  read -r _ _ address _ < <(ip -4 -brief address show dev eth0)
  address=${address%/*}
  ip link add sink0 arp off type veth peer name sink1
  # Kubernetes looks for the node's address on the link of the default route.
  ip address add "$address/32" dev sink0
  ip link set sink1 up
  ip link set sink0 up
  ip route replace default dev sink0 src "$address"
  [[ ! -e /proc/net/if_inet6 ]] || ip -6 route flush default
}

# kube-proxy follows kubelet's choice, and the lab times commits through nf_tables.
select_nft_backend() {
  local command
  for command in iptables ip6tables; do
    update-alternatives --quiet --set "$command" "/usr/sbin/$command-nft"
  done
}

case $1 in
routes)
  route_default_into_sink
  resolve_locally
  ;;
rest)
  mask_machine_wide_sysctls
  flush_rules
  select_nft_backend
  ;;
esac
exec "${@:2}"
