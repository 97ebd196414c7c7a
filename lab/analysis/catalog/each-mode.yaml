name: abrupt-deletion
about: Delete a pod that stops at once, and time each step until every node has dropped it
trigger: { kind: pod-deletion }
---
name: graceful-deletion
about: Delete a pod that goes on serving after SIGTERM, so that no request fails
server: { shutdownHold: 2s }
trigger: { kind: pod-deletion }
expect: { kind: none }
---
name: calibration
about: Delete a pod that serves long after, to measure propagation alone
server: { preStop: 10s, shutdownHold: 2s, grace: 40s }
trigger: { kind: pod-deletion }
expect: { kind: none }
calibrates: true
---
name: paused-proxy
about: Delete a pod while one kube-proxy is frozen; only that node's requests fail
server: { shutdownHold: 2s }
trigger: { kind: freeze-process, target: kube-proxy, hold: 5s, lead: 500ms }
expect: { kind: events, nodes: paused, certain: true }
---
name: paused-proxy-outlasted
about: The same, with a shutdown hold that outlasts the freeze
server: { shutdownHold: 8s, declaration: { stages: { drain: 9s } } }
trigger: { kind: freeze-process, target: kube-proxy, hold: 5s, lead: 500ms }
expect: { kind: none }
