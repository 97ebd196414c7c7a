#!/bin/bash
# Runs in a virtual machine. Starts a node's file system as Docker starts a privileged container,
# and gives its kubelet a static pod. Then prints the container's id and cpu.max, and becomes an
# agent in the node.
set -euo pipefail

readonly LAB=$1 IMAGE=$2 ENTRYPOINT=("${@:3}")
readonly ROOT=/run/node/root CGROUP=/sys/fs/cgroup/node

prepare_files() {
  mkdir -p "$ROOT" /run/node/{upper,work}
  mount -t overlay overlay -o "lowerdir=$IMAGE,upperdir=/run/node/upper,workdir=/run/node/work" "$ROOT"
  # kind makes /var a volume, since overlays cannot be written on an overlay.
  cp -a "$IMAGE/var" /run/node/var
  mount --bind /run/node/var "$ROOT/var"
  cp "$LAB" "$ROOT/lab"
  touch "$ROOT"/etc/{hosts,resolv.conf}
}

# What kind and kubeadm would write. The API server's address leads into the node's sink.
configure_kubelet() {
  mkdir -p "$ROOT/var/lib/kubelet"
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=node \
    -keyout "$ROOT/etc/kubernetes/node.key" -out "$ROOT/etc/kubernetes/node.crt" >&2
  echo "KUBELET_KUBEADM_ARGS=" >"$ROOT/var/lib/kubelet/kubeadm-flags.env"
  cat >"$ROOT/var/lib/kubelet/config.yaml" <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
cgroupRoot: /kubelet
failSwapOn: false
imageGCHighThresholdPercent: 100
evictionHard: { nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0% }
tlsCertFile: /etc/kubernetes/node.crt
tlsPrivateKeyFile: /etc/kubernetes/node.key
staticPodPath: /etc/kubernetes/manifests
EOF
  cat >"$ROOT/etc/kubernetes/kubelet.conf" <<EOF
apiVersion: v1
kind: Config
current-context: node
contexts: [{ name: node, context: { cluster: none, user: node } }]
clusters: [{ name: none, cluster: { server: "https://192.0.2.99:6443" } }]
users: [{ name: node, user: { client-certificate: /etc/kubernetes/node.crt, client-key: /etc/kubernetes/node.key } }]
EOF
  cat >"$ROOT/etc/cni/net.d/10-pods.conflist" <<EOF
{ "cniVersion": "0.4.0", "name": "pods",
  "plugins": [{ "type": "ptp", "ipam": { "type": "host-local", "subnet": "10.244.0.0/24" } }] }
EOF
}

# Of the node's own images, etcd's has a shell.
add_pod() {
  cat >"$ROOT/etc/kubernetes/manifests/spinner.yaml" <<EOF
apiVersion: v1
kind: Pod
metadata: { name: spinner }
spec:
  containers:
    - name: spinner
      image: $(grep -aom1 'registry.k8s.io/etcd:[0-9.]*-[0-9]' "$IMAGE"/var/lib/containerd/*.bolt/meta.db | sed -n 1p)
      imagePullPolicy: Never
      command: [/bin/sh, -c, "echo started; while :; do :; done"]
      resources: { limits: { cpu: 100m, memory: 64Mi } }
EOF
}

# Runs as the first process of the node's namespaces.
boot() {
  hostname node-control-plane
  ip link add eth0 type veth peer name bridge
  ip address add 172.18.0.2/16 dev eth0
  for link in lo eth0 bridge; do ip link set "$link" up; done
  mount -t proc proc proc
  mount -t sysfs sysfs sys
  mount -t cgroup2 cgroup2 sys/fs/cgroup
  mount -t devtmpfs devtmpfs dev
  ln -s /proc/self/fd dev/fd
  for folder in run tmp; do mount -t tmpfs -o noexec tmpfs "$folder"; done
  pivot_root . mnt
  exec env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin bash -c 'umount --lazy /mnt; exec "$@"' - "$@"
}

start_node() {
  for controller in $(</sys/fs/cgroup/cgroup.controllers); do
    echo "+$controller" >/sys/fs/cgroup/cgroup.subtree_control
  done
  mkdir "$CGROUP"
  export -f boot
  cd "$ROOT"
  # Only the first process is in the node's cgroup, and its cgroup namespace begins there.
  unshare --pid --fork bash -c 'echo 0 >"$0/cgroup.procs"; exec "$@"' "$CGROUP" \
    unshare --mount --net --uts --ipc --cgroup bash -ec 'boot "$@"' - "${ENTRYPOINT[@]}" \
    </dev/null >&2 &
}

# Shows kubelet's complaints meanwhile.
await_pod() {
  local node=$!
  tail -F "$ROOT/var/log/kubelet.log" 2>/dev/null | grep --line-buffered '^[EF][0-9]' >&2 &
  until grep -qsr started "$ROOT/var/log/pods"; do
    ((SECONDS < 900)) && kill -0 "$node" || exit 1
    sleep 2
  done
}

prepare_files
configure_kubelet
add_pod
start_node
await_pod
log=$(echo "$ROOT"/var/log/containers/spinner-*.log)
id=$(basename "${log##*-}" .log)
echo "$id $(cat "$CGROUP"/kubelet/kubepods/*/"$id"/cpu.max)"

# As `docker exec` does, the agent joins the cgroup of the node's first process.
read -r init <"$CGROUP/init/cgroup.procs"
echo $$ >"$CGROUP/init/cgroup.procs"
exec nice -n -20 nsenter --target "$init" --all --root --wd /lab agent node
