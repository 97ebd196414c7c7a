name: sidecar-calibration
about: Delete a pod that serves long after, to time each client sidecar's endpoint update
mesh: { mode: sidecar }
server: { stack: grpc, preStop: 10s, grace: 40s }
trigger: { kind: pod-deletion }
expect: { kind: none }
calibrates: true
---
name: sidecar-deletion
about: Delete a gRPC pod that stops at once; the clients' sidecars retry most calls elsewhere
mesh: { mode: sidecar }
server: { stack: grpc }
trigger: { kind: pod-deletion }
---
name: sidecar-deletion-http
about: The same with HTTP, whose 503 they do not retry
mesh: { mode: sidecar }
trigger: { kind: pod-deletion }
---
name: sidecar-policy-calibration
about: Deny an account that no one uses, to time each server sidecar's listener update
mesh: { mode: sidecar }
server: { stack: grpc }
trigger: { kind: authorization-policy, account: lab-absent, hold: 15s }
expect: { kind: none }
calibrates: true
---
name: sidecar-deny
about: Deny the clients; their calls fail from one push to the next, and only as denied
mesh: { mode: sidecar }
server: { stack: grpc }
trigger: { kind: authorization-policy, hold: 15s }
expect:
  kind: window
  # istiod holds a push back by 100 ms at least, and 10 s at most.
  start: { from: fault, band: [100ms, 10510ms] }
  end: { from: heal, band: [100ms, 10260ms] }
  propagation: [100ms, 10s]
  outcomes: [denied]
  certain: true
---
name: sidecar-deny-http
about: The same with HTTP, judged by each run's own listener updates
mesh: { mode: sidecar }
trigger: { kind: authorization-policy }
expect: { kind: events, outcomes: [{ status: 403 }], certain: true }
---
name: sidecar-reset
about: Every replica resets the clients' sidecars, beside the rules of istio-init
mesh: { mode: sidecar }
server: { stack: grpc }
trigger: { kind: rst }
expect: { kind: events, certain: true }
---
name: sidecar-blackhole
about: Every replica drops their packets for longer than a request waits
mesh: { mode: sidecar }
trigger: { kind: blackhole, hold: 3s }
expect: { kind: events, certain: true }
---
name: sidecar-istiod-restart
about: Replace istiod; the sidecars go on with what they hold
mesh: { mode: sidecar }
server: { stack: grpc }
trigger: { kind: mesh-restart, component: istiod }
expect: { kind: none }
