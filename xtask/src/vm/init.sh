#!/bin/busybox sh
# The machine's first process. If it fails, the kernel panics and QEMU ends.
set -e
export PATH=/usr/sbin:/usr/bin:/sbin:/bin TMPDIR=/run LAB_EMULATED=yes
/bin/busybox --install -s /bin

for module in /modules/*; do insmod "$module"; done
mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t cgroup2 cgroup2 /host/sys/fs/cgroup
mount -t devtmpfs devtmpfs /host/dev
mount -t tmpfs tmpfs /host/run
# iptables-legacy and ipvsadm would look for these among the host's modules.
/sbin/modprobe --all ip_tables ip6_tables ip_vs

if [ "$LINKED" ]; then
  /sbin/modprobe --all virtio_console virtio_net
  until [ -e /host/dev/vport*p1 ]; do sleep 0.1; done
fi

echo "vm-test: Linux $(uname -rv)"
status=0
if [ "$LINKED" ]; then
  /bin/command <>"$(echo /host/dev/vport*p1)" >&0 || status=$?
else
  /bin/command || status=$?
fi
printf '\nvm-test: exit status %s\n' "$status"
poweroff -f
