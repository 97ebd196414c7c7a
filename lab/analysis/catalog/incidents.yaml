name: rollout-refuses
about: A rolling update refuses connections, though no pod may be unavailable
trigger: { kind: rolling-update }
expect: { kind: events, certain: true }
runs: 3
---
name: rollout-refuses-fixed
about: A preStop sleep outlasts the nodes' rules
server: { preStop: 3s }
trigger: { kind: rolling-update }
expect: { kind: none }
runs: 3
---
name: pool-outlives-pod
about: In spite of a preStop sleep, pooled connections use the old pod until it is killed
server: { preStop: 2s, shutdownHold: 1min, grace: 4s, workTime: 150ms, lameDuck: false }
clients: { connections: 10 }
trigger: { kind: pod-deletion }
expect: { kind: events, certain: true }
runs: 3
---
name: pool-outlives-pod-fixed
about: "While it drains, the pod answers with `Connection: close`"
server: { preStop: 2s, shutdownHold: 1min, grace: 4s, workTime: 150ms, lameDuck: true }
clients: { connections: 10 }
trigger: { kind: pod-deletion }
expect: { kind: none }
runs: 3
---
name: slow-sync
about: Another Service's churn uses up kube-proxy's syncs, so its rules outlast a preStop sleep
cluster: { minSyncPeriod: 10s, services: 1, churn: 1 }
server: { preStop: 2s }
trigger: { kind: pod-deletion }
expect: { kind: events, certain: true }
runs: 3
---
name: slow-sync-fixed
about: With the default of one sync a second, the same sleep is enough
cluster: { services: 1, churn: 1 }
server: { preStop: 2s }
trigger: { kind: pod-deletion }
expect: { kind: none }
runs: 3
---
name: idle-race
about: Clients reuse connections just as the server closes them for being idle
server: { idleTimeout: 998ms }
clients: { connections: 50 }
trigger: { kind: steady, hold: 3s }
expect: { kind: window, start: { from: fault, band: [-5s, 5s] }, certain: true, outcomes: [reset] }
runs: 3
---
name: idle-race-fixed
about: The clients give idle connections up first
server: { idleTimeout: 998ms }
clients: { connections: 50, idleTimeout: 800ms }
trigger: { kind: steady, hold: 3s }
expect: { kind: none }
runs: 3
---
name: pinned-port
about: Connects from one source port time out long after the rules are right
cluster: { synSentTimeout: 8s }
clients: { every: 300ms, timeout: 250ms, sourcePort: 20000 }
trigger: { kind: freeze-process, target: kube-proxy, hold: 5s }
expect:
  kind: window
  start: { from: fault, band: [0s, 6s] }
  end: { from: resume, band: [2s, 9s] }
  propagation: [0s, 2s]
  certain: true
runs: 3
---
name: pinned-port-fixed
about: With a new port for each connect, the failures end when the rules are right
cluster: { synSentTimeout: 8s }
clients: { every: 300ms, timeout: 250ms }
trigger: { kind: freeze-process, target: kube-proxy, hold: 5s }
expect:
  kind: window
  start: { from: fault, band: [0s, 6s] }
  end: { from: resume, band: [0s, 1500ms] }
  propagation: [0s, 2s]
runs: 3
---
name: lost-node-hangs
about: A node goes silent, and gRPC calls hang long after its pod has left the endpoints
cluster: { nodeGrace: 6s }
server: { stack: grpc }
trigger: { kind: node-loss, hold: 16s }
expect:
  kind: window
  start: { from: fault, band: [0s, 100ms] }
  end: { from: heal, band: [0s, 15s] }
  certain: true
runs: 3
---
name: lost-node-hangs-fixed
about: Keepalive gives the connection up, so calls succeed once the endpoint has gone
cluster: { nodeGrace: 6s }
server: { stack: grpc }
clients: { keepalive: 1s }
trigger: { kind: node-loss, hold: 16s }
expect:
  kind: window
  start: { from: fault, band: [0s, 100ms] }
  end: { from: fault, band: [1s, 15s] }
runs: 3
---
name: sidecar-exits-first
about: A classic sidecar drains for 5 s and exits, under calls that its server is still working on
mesh: { mode: sidecar, values: { pilot: { env: { ENABLE_NATIVE_SIDECARS: "false" } } } }
server: { preStop: 8s, workTime: 6s }
clients: { every: 100ms, timeout: 8s }
trigger: { kind: pod-deletion }
expect: { kind: window, start: { from: deletion, band: [4.5s, 7s] }, certain: true }
runs: 3
---
name: sidecar-exits-first-fixed
about: A native sidecar outlives the server
mesh: { mode: sidecar }
server: { preStop: 8s, workTime: 6s }
clients: { every: 100ms, timeout: 8s }
trigger: { kind: pod-deletion }
expect: { kind: none }
runs: 3
---
name: ztunnel-upgrade
about: Rolling ztunnel cuts kept connections 5 s before the end of its grace period
mesh: { mode: ambient, values: { ztunnel: { terminationGracePeriodSeconds: 11 } } }
server: { shutdownHold: 2s, workTime: 150ms }
clients: { from: control-plane, connections: 10 }
trigger: { kind: mesh-restart, by: roll }
expect: { kind: events, certain: true }
runs: 3
---
name: ztunnel-upgrade-fixed
about: A node is drained before its ztunnel is replaced
mesh: { mode: ambient, values: { ztunnel: { terminationGracePeriodSeconds: 11 } } }
server: { shutdownHold: 2s, workTime: 150ms }
clients: { from: control-plane, connections: 10 }
trigger: { kind: mesh-restart, by: drain }
expect: { kind: none }
runs: 3
