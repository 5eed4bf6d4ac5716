apiVersion: v1
kind: Namespace
metadata:
  name: memscan
  labels:
    pod-security.kubernetes.io/enforce: restricted
