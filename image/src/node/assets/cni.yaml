# Lets each node's pod-network script watch the other nodes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: pod-network }
rules:
  - { apiGroups: [""], resources: [nodes], verbs: [get, list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: pod-network }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pod-network }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes" }
