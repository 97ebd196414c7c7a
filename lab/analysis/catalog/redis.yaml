name: redis-reset
about: Redis resets connections, and every replica leaves the Service
server:
  replicas: 3
  shutdownHold: 2s
  readinessProbe: {}
  livenessProbe: {}
  declaration: { watchdog: {}, redis: {} }
clients: { timeout: 1s }
trigger: { kind: rst, target: redis, hold: 54s }
expect: { kind: removal }
---
name: redis-frozen
about: Redis is frozen, likewise
server:
  replicas: 3
  shutdownHold: 2s
  readinessProbe: {}
  livenessProbe: {}
  declaration: { watchdog: {}, redis: {} }
clients: { timeout: 1s }
trigger: { kind: freeze-process, target: redis, hold: 56s }
expect: { kind: removal }
---
name: redis-blackhole
about: Redis is black-holed, likewise
server:
  replicas: 3
  shutdownHold: 2s
  readinessProbe: {}
  livenessProbe: {}
  declaration: { watchdog: {}, redis: {} }
clients: { timeout: 1s }
trigger: { kind: blackhole, target: redis, hold: 56s }
expect: { kind: removal }
---
name: redis-blackhole-unchecked
about: If the check of Redis controls nothing, the replicas stay and fail
server:
  replicas: 3
  shutdownHold: 2s
  readinessProbe: {}
  livenessProbe: {}
  declaration: { watchdog: {}, redis: { gates: null } }
clients: { timeout: 1s }
trigger: { kind: blackhole, target: redis, hold: 56s }
expect: { kind: stays }
---
name: redis-vanishes
about: Redis goes without closing its connections
server:
  replicas: 3
  shutdownHold: 2s
  readinessProbe: {}
  livenessProbe: {}
  declaration: { watchdog: {}, redis: {} }
clients: { timeout: 1s }
trigger: { kind: peer-gone-without-close, hold: 56s }
expect: { kind: removal }
---
name: replica-stall
about: One replica stalls, and leaves when its probes have timed out
server:
  replicas: 3
  shutdownHold: 2s
  readinessProbe: {}
  livenessProbe: {}
  declaration: { watchdog: {}, redis: {} }
clients: { timeout: 1s }
trigger: { kind: app-stall, hold: 40s }
expect: { kind: leaves }
---
name: redis-blackhole-no-restart
about: With liveness independent of Redis, no replica is restarted
server:
  replicas: 3
  shutdownHold: 2s
  readinessProbe: {}
  livenessProbe: {}
  declaration: { watchdog: {}, redis: {} }
clients: { timeout: 1s }
trigger: { kind: blackhole, target: redis, hold: 60s }
expect: { kind: restarts, band: never }
---
name: redis-blackhole-restarts
about: If readiness fails liveness too, all are
server:
  replicas: 3
  shutdownHold: 2s
  readinessProbe: {}
  livenessProbe: {}
  declaration: { watchdog: {}, redis: {}, couplings: [{ from: readiness, to: liveness }] }
clients: { timeout: 1s }
trigger: { kind: blackhole, target: redis, hold: 55s }
expect: { kind: restarts }
---
name: rollout-without-redis
about: A rollout stalls until Redis is back
server:
  replicas: 3
  shutdownHold: 2s
  readinessProbe: {}
  livenessProbe: {}
  declaration: { watchdog: {}, redis: {} }
clients: { timeout: 1s }
trigger: { kind: rollout, hold: 45s }
expect: { kind: stalls }
---
name: replica-throttled
about: One replica gets 1 ms of CPU time a second
server:
  replicas: 3
  shutdownHold: 2s
  readinessProbe: {}
  livenessProbe: {}
  declaration: { watchdog: {}, redis: {} }
clients: { timeout: 1s }
trigger: { kind: cpu-throttle, hold: 40s }
expect: { kind: measured }
