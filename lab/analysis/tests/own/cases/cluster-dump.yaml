# As `kubectl get all -A -o yaml` saves it.
# Expected: only the Deployment and the Service `web` are applied. Objects that a controller owns, and
# those of the cluster itself, are skipped.
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: { name: web, namespace: shop, resourceVersion: "812", uid: 00000000-0000-0000-0000-000000000001 }
    spec:
      replicas: 2
      selector: { matchLabels: { app: web } }
      template:
        metadata: { labels: { app: web } }
        spec:
          containers:
            - name: web
              image: example/app:1
              readinessProbe: { tcpSocket: { port: 8080 } }
              lifecycle: { preStop: { sleep: { seconds: 5 } } }
    status: { readyReplicas: 2 }
  - apiVersion: v1
    kind: Pod
    metadata:
      name: web-6c9d-x1
      namespace: shop
      labels: { app: web }
      ownerReferences:
        - { apiVersion: apps/v1, kind: ReplicaSet, name: web-6c9d, controller: true, uid: 00000000-0000-0000-0000-000000000002 }
    spec: { nodeName: node-a, containers: [{ name: web, image: example/app:1 }] }
  - apiVersion: v1
    kind: Service
    metadata: { name: web, namespace: shop }
    spec: { clusterIP: 172.20.4.4, clusterIPs: [172.20.4.4], selector: { app: web }, ports: [{ port: 80, targetPort: 8080 }] }
  - apiVersion: v1
    kind: Service
    metadata: { name: kubernetes, namespace: default }
    spec: { clusterIP: 172.20.0.1, ports: [{ name: https, port: 443 }] }
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: { name: kube-proxy, namespace: kube-system }
    spec:
      selector: { matchLabels: { k8s-app: kube-proxy } }
      template:
        metadata: { labels: { k8s-app: kube-proxy } }
        spec: { hostNetwork: true, containers: [{ name: kube-proxy, image: example/kube-proxy:1 }] }
