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
    verbs: [create]  # a rule can't limit this by name: the policy below does
  - apiGroups: [ray.io]
    resources: [rayjobs]
    resourceNames: [memscan-schedule]
    verbs: [get, list, watch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: memscan-launcher, namespace: memscan}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: memscan-launcher}
subjects:
  - {kind: ServiceAccount, name: memscan-launcher, namespace: memscan}
---
# Without it, the launcher could create a RayJob that runs as the builder, and so rewrite the index.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: memscan-launcher}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [ray.io], apiVersions: ["*"], resources: [rayjobs], operations: [CREATE]}
  matchConditions:
    - name: by-the-launcher
      expression: request.userInfo.username == 'system:serviceaccount:memscan:memscan-launcher'
  variables:
    - name: pods
      expression: >-
        [object.spec.submitterPodTemplate.spec, object.spec.rayClusterSpec.headGroupSpec.template.spec]
        + object.spec.rayClusterSpec.workerGroupSpecs.map(group, group.template.spec)
  validations:
    - expression: object.metadata.name == 'memscan-schedule'
      message: the launcher may create only the RayJob memscan-schedule
    - expression: >-
        variables.pods.all(pod, !has(pod.serviceAccount)
        && (!has(pod.serviceAccountName) || pod.serviceAccountName == 'memscan-job'))
      message: the launcher's RayJob may run only as memscan-job
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: memscan-launcher}
spec:
  policyName: memscan-launcher
  validationActions: [Deny]
