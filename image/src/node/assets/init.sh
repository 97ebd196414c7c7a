#!/bin/bash
# The init of an assembled node, which has no systemd: it keeps three programs running.
set -euo pipefail

readonly CGROUPS=/sys/fs/cgroup

# kind gives kubelet the cgroup root /kubelet, which must exist with every controller.
prepare_cgroups_v1() {
  local hierarchy file
  for hierarchy in "$CGROUPS"/*/; do mkdir -p "$hierarchy/kubelet"; done
  for file in cpuset.cpus cpuset.mems; do
    cat "$CGROUPS/cpuset/$file" >"$CGROUPS/cpuset/kubelet/$file"
  done
}

prepare_cgroups_v2() {
  local pids pid group controller
  mkdir -p "$CGROUPS/init" "$CGROUPS/kubelet"
  # A cgroup that holds processes cannot hand controllers down. Later `docker exec`s join pid 1's.
  mapfile -t pids <"$CGROUPS/cgroup.procs"
  for pid in "${pids[@]}"; do
    echo "$pid" >"$CGROUPS/init/cgroup.procs" || [[ ! -e /proc/$pid ]]
  done
  for group in "$CGROUPS" "$CGROUPS/kubelet"; do
    for controller in $(<"$group/cgroup.controllers"); do
      echo "+$controller" >"$group/cgroup.subtree_control"
    done
  done
}

# Waits until one of the given files exists.
await() {
  local path
  while :; do
    for path; do [[ ! -e $path ]] || return 0; done
    sleep 0.1
  done
}

# Runs a command again whenever it ends, with its output in /var/log/NAME.log.
supervise() {
  local name=$1
  shift
  while :; do
    "$@" &>>"/var/log/$name.log" || :
    sleep 0.5
  done
}

run_kubelet() {
  await /var/lib/kubelet/config.yaml
  await /var/lib/kubelet/kubeadm-flags.env
  await /etc/kubernetes/{bootstrap-,}kubelet.conf
  await /run/containerd/containerd.sock
  source /var/lib/kubelet/kubeadm-flags.env
  # kubeadm's flags are split into words. The score stays as it is, since lowering it needs
  # CAP_SYS_RESOURCE.
  kubelet $KUBELET_KUBEADM_ARGS \
    --config /var/lib/kubelet/config.yaml \
    --kubeconfig /etc/kubernetes/kubelet.conf \
    --bootstrap-kubeconfig /etc/kubernetes/bootstrap-kubelet.conf \
    --cgroup-driver cgroupfs \
    --oom-score-adj "$(</proc/self/oom_score_adj)"
}

run_pod_network() {
  await /etc/kubernetes/kubelet.conf
  /kind/lab/pod-network
}

mount --make-rshared /
mount -o remount,bind,ro /sys
if [[ -e $CGROUPS/cgroup.controllers ]]; then prepare_cgroups_v2; else prepare_cgroups_v1; fi
[[ -s /etc/machine-id ]] || tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
echo 1 >/proc/sys/net/ipv4/ip_forward

supervise containerd containerd &
supervise kubelet run_kubelet &
supervise pod-network run_pod_network &
# kind waits for these words of systemd's.
echo "Reached target Multi-User System."
wait
