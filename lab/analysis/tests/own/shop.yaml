---
# Source: shop/templates/empty.yaml
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Service
    metadata: { name: shop, namespace: store, resourceVersion: "7" }
    spec:
      type: LoadBalancer
      clusterIP: 172.20.0.4
      selector: { app: shop }
      ports:
        - { name: grpc-api, port: 80, targetPort: api, nodePort: 30080 }
        - { name: metrics, port: 9090 }
  - apiVersion: v1
    kind: Service
    metadata: { name: db }
    spec: { selector: { app: db }, ports: [{ port: 5432 }] }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: shop }
spec:
  strategy: { type: Recreate }
  selector: { matchLabels: &labels { app: shop } }
  template:
    metadata:
      labels: { <<: *labels, tier: web, tier: front }
    spec:
      terminationGracePeriodSeconds: 45
      nodeSelector: { pool: web }
      initContainers: [{ name: migrate, image: example.com/migrate }]
      containers:
        - { name: agent, image: example.com/agent }
        - name: shop
          image: example.com/shop:1
          command: [sh, -c, ./shop]
          env: [{ name: MODE, value: live }, { name: OTHER, value: $(MODE) }]
          ports: [{ name: api, containerPort: 8443 }]
          resources: { limits: { cpu: 0.05 }, requests: { memory: 64Gi } }
          lifecycle: { preStop: { exec: { command: [sleep, "4"] } } }
      volumes: [{ name: keys, secret: { secretName: db, defaultMode: 0440 } }]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: { name: shop }
spec: { scaleTargetRef: { name: shop }, minReplicas: 3 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: db }
spec:
  template:
    metadata: { labels: { app: db } }
    spec: { containers: [{ name: postgres, image: "postgres:15" }] }
---
apiVersion: v1
kind: Secret
metadata: { name: db }
data: { password: aHVudGVyMg== }
stringData: { key: "first line\nsecond line" }
---
apiVersion: v1
kind: Pod
metadata: { name: shop-test, annotations: { helm.sh/hook: test } }
spec: { containers: [{ name: wget, image: busybox }] }
