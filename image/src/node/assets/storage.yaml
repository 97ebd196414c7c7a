# An assembled node has no storage, but kind hands this file to kubectl, which refuses an empty one.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: { name: none }
provisioner: kubernetes.io/no-provisioner
