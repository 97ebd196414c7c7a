name: grpc-deletion
about: Delete the pod that most channels use; a refused reconnect costs a second of backoff
cluster: { mode: ipvs }
server: { stack: grpc }
trigger: { kind: pod-deletion }
---
name: grpc-scale-in
about: Remove that pod, one of three
server: { stack: grpc, replicas: 3 }
trigger: { kind: scale-in }
---
name: grpc-scale-in-prestop
about: The same with a preStop sleep, so that no call fails
server: { stack: grpc, replicas: 3, preStop: 20s }
trigger: { kind: scale-in }
expect: { kind: none }
---
name: grpc-node-drain
about: Evict that pod
server: { stack: grpc }
trigger: { kind: node-drain }
---
name: grpc-node-drain-nftables
about: The same under nftables
cluster: { mode: nftables }
server: { stack: grpc }
trigger: { kind: node-drain }
---
name: grpc-rolling-update
about: Replace all pods
cluster: { mode: ipvs }
server: { stack: grpc }
trigger: { kind: rolling-update }
---
name: grpc-rolling-update-prestop
about: The same with a preStop sleep that the grace period cuts short
server: { stack: grpc, preStop: 60s, grace: 30s }
trigger: { kind: rolling-update }
expect: { kind: none }
---
name: grpc-liveness-restart
about: That pod fails liveness, and is restarted under traffic
cluster: { mode: nftables }
server: { stack: grpc, livenessProbe: {} }
trigger: { kind: liveness-restart }
