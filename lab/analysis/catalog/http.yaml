name: rolling-update
about: Replace pods that go on serving after SIGTERM
server: { shutdownHold: 2s }
trigger: { kind: rolling-update }
expect: { kind: none }
---
name: scale-in
about: Remove one of three such pods
cluster: { mode: nftables }
server: { replicas: 3, shutdownHold: 2s }
trigger: { kind: scale-in }
expect: { kind: none }
---
name: node-drain
about: Evict such a pod
server: { shutdownHold: 2s }
trigger: { kind: node-drain }
expect: { kind: none }
---
name: crash
about: Kill a pod's process, and count what fails until kubelet has started it again
trigger: { kind: crash }
expect: { kind: measured }
---
name: liveness-restart
about: A pod that fails liveness fails readiness too, so it has no traffic when it is restarted
cluster: { mode: ipvs }
server:
  shutdownHold: 2s
  readinessProbe: { period: 2s }
  livenessProbe: {}
  declaration: { flag: liveness }
trigger: { kind: liveness-restart }
expect: { kind: none, outcomes: [refused, reset, timeout, unreachable, error] }
---
name: liveness-restart-uncoupled
about: Without that coupling it is restarted under traffic
cluster: { mode: ipvs }
server:
  shutdownHold: 2s
  readinessProbe: { period: 2s }
  livenessProbe: {}
  declaration: { flag: liveness, couplings: [] }
trigger: { kind: liveness-restart }
expect: { kind: events, certain: true }
---
name: scale-out
about: Add a pod, and time it from Ready to each node's rule and first packet
trigger: { kind: scale-out }
expect: { kind: none }
---
name: reset
about: Every replica answers the clients with TCP resets, from one instant to another
trigger: { kind: rst, hold: 2s }
---
name: blackhole
about: Every replica drops the clients' packets both ways, from one instant to another
trigger: { kind: blackhole, hold: 2s }
---
name: cannot-serve
about: A pod fails its requests and readiness, and asks kept connections to move
clients: { connections: 4 }
trigger: { kind: cannot-serve, hold: 5s }
expect: { kind: none, outcomes: [refused, reset, timeout, unreachable, error] }
---
name: idle-connections
about: The server closes connections that have been idle for 6 s, and no request suffers
clients: { connections: 1 }
trigger: { kind: idle, hold: 7s }
expect: { kind: ends, from: fault, band: [5.5s, 6.5s] }
---
name: node-loss
about: A node goes silent, and its pod stays an endpoint for the node's grace period
trigger: { kind: node-loss, hold: 60s }
expect: { kind: leaves, band: [29s, 58s] }
