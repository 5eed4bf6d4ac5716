# Everything but the schedule's settings, which jobs/schedule adds. Terraform applies these same files.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - accounts.yaml
  - network-policy.yaml
  - cronjob.yaml
configMapGenerator:
  - name: memscan-rayjob
    namespace: memscan
    files: [rayjob/rayjob.yaml]
    options: {disableNameSuffixHash: true}
