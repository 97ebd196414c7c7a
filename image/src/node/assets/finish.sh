#!/bin/bash
# Runs once inside the node's root, as the last step of its assembly.
set -euo pipefail

install_cni_plugins() {
  install -D -t /opt/cni/bin /usr/lib/cni/{host-local,loopback,portmap,ptp}
  rm -r /usr/lib/cni
}

# Unpacks the system images now, so that no node has to when it starts.
import_images() {
  containerd &>/tmp/containerd.log &
  for archive in /kind/images/*.tar; do
    # The client waits for the daemon's socket.
    ctr --namespace k8s.io images import "$archive" || { cat /tmp/containerd.log; exit 1; }
  done
  kill $!
  wait
  rm -r /kind/images /run/containerd /tmp/containerd.log
}

# Docker copies an image's /var into a new volume for each node. Leaving only links there makes
# that instant, and lets all nodes share one copy in the page cache.
move_images_out_of_var() {
  local store=/var/lib/containerd path kept
  for path in "$store"/*.overlayfs/snapshots/*/fs "$store"/*.content/blobs/sha256/*; do
    kept=/kind/preloaded${path#"$store"}
    mkdir -p "${kept%/*}"
    mv "$path" "$kept"
    ln -s "$kept" "$path"
  done
}

install_cni_plugins
import_images
move_images_out_of_var
mkdir -p /etc/kubernetes/manifests /etc/cni/net.d
# The mirror's address may hold credentials.
rm -rf /etc/apt/sources.list /var/lib/apt /var/cache/*
