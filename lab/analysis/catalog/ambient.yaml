name: ambient-deletion
about: Delete the gRPC pod that most channels use, and time each ztunnel's workload update
mesh: { mode: ambient }
server: { stack: grpc }
trigger: { kind: pod-deletion }
---
name: ambient-deletion-http
about: The same with HTTP, and a connection for each request
mesh: { mode: ambient }
trigger: { kind: pod-deletion }
---
name: ambient-reset
about: Every replica resets the clients' tunnels; calls fail until their backoff ends
mesh: { mode: ambient }
server: { stack: grpc }
trigger: { kind: rst, hold: 10s }
expect: { kind: events, outcomes: [error, reset, refused], certain: true }
---
name: ambient-reset-http
about: The same with HTTP, and a rule for the tunnels' port alone
mesh: { mode: ambient }
trigger: { kind: rst, port: 15008 }
expect: { kind: events, certain: true }
---
name: ambient-blackhole
about: Every replica drops the tunnels' packets, until ztunnel's PING goes unanswered for 20 s
mesh: { mode: ambient }
server: { stack: grpc }
trigger: { kind: blackhole, hold: 45s }
expect: { kind: ends, from: fault, band: [20s, 30030ms] }
---
name: ambient-deny
about: Deny the clients; ztunnel refuses their connections
mesh: { mode: ambient }
trigger: { kind: authorization-policy }
expect: { kind: events, certain: true }
---
name: ambient-cni-restart
about: Replace istio-cni; pods that are in the mesh stay in it
mesh: { mode: ambient }
server: { stack: grpc }
trigger: { kind: mesh-restart, component: istio-cni, by: delete }
expect: { kind: none }
---
name: ztunnel-deadline
about: Delete ztunnel; it cuts kept connections at its own deadline of 29 s
mesh: { mode: ambient, values: { ztunnel: { env: { CONNECTION_TERMINATION_DEADLINE: 29s } } } }
server: { stack: grpc }
trigger: { kind: mesh-restart, by: delete }
expect: { kind: ends, from: fault, band: [29s, 29520ms] }
---
name: ztunnel-deadline-past-grace
about: With a deadline of 31 s, kubelet kills it first, at the grace period of 30 s
mesh: { mode: ambient, values: { ztunnel: { env: { CONNECTION_TERMINATION_DEADLINE: 31s } } } }
server: { stack: grpc }
trigger: { kind: mesh-restart, by: delete }
expect: { kind: ends, from: fault, band: [30s, 30520ms] }
