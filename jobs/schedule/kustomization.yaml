# The namespace, its accounts and network policy, and the CronJob: kubectl apply -k jobs/schedule
# The image is named in infra/kubernetes/rayjob/rayjob.yaml. Terraform does all this itself.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../infra/kubernetes]
configMapGenerator:
  - name: memscan-schedule
    namespace: memscan
    files: [settings.toml]
    options: {disableNameSuffixHash: true}
