# Audits. Bind it to a cloud role that reads the inputs and writes reports, evidence and work.
apiVersion: v1
kind: ServiceAccount
metadata: {name: memscan-job, namespace: memscan}
---
# Index builds and training. It is apart so that an audit can't change what it is judged against.
apiVersion: v1
kind: ServiceAccount
metadata: {name: memscan-builder, namespace: memscan}
---
# The CronJob, which has no cloud role.
apiVersion: v1
kind: ServiceAccount
metadata: {name: memscan-launcher, namespace: memscan}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: memscan-launcher, namespace: memscan}
rules:
  - apiGroups: [ray.io]
    resources: [rayjobs]
    verbs: [create, get, list, watch]
  - apiGroups: [ray.io]
    resources: [rayjobs]
    resourceNames: [memscan-schedule]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: memscan-launcher, namespace: memscan}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: memscan-launcher}
subjects:
  - {kind: ServiceAccount, name: memscan-launcher, namespace: memscan}
