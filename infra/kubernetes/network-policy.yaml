# Whoever reaches the dashboard with the token can run code with the job's rights, so only the operator may reach it.
# `kubectl port-forward` still works: it goes through the API server.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: memscan, namespace: memscan}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/part-of: memscan}
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: ray-system}
          podSelector:
            matchLabels: {app.kubernetes.io/component: kuberay-operator}
      ports:
        - {protocol: TCP, port: 8265}
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/part-of: memscan}
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: {k8s-app: kube-dns}
      ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
    # S3, the Kubernetes API and the webhook. The range left out holds the node's metadata service.
    - to:
        - ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16]}
      ports:
        - {protocol: TCP, port: 443}
        - {protocol: TCP, port: 6443}
    # The EKS Pod Identity agent, which hands out the service account's credentials.
    - to:
        - ipBlock: {cidr: 169.254.170.23/32}
      ports:
        - {protocol: TCP, port: 80}
