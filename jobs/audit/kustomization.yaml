# One audit on a cluster of its own: kubectl apply -k jobs/audit
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../infra/kubernetes/rayjob]
images:
  - {name: memscan, newName: memscan, newTag: 0.1.0}  # newName is your registry's repository
configMapGenerator:
  - name: memscan-audit
    namespace: memscan
    files: [settings.toml]
    options: {disableNameSuffixHash: true}
patches:
  - target: {kind: RayJob}
    patch: |-
      - {op: replace, path: /metadata/name, value: memscan-audit}
      - {op: replace, path: /spec/rayClusterSpec/headGroupSpec/template/spec/volumes/0/configMap/name, value: memscan-audit}
      - op: replace
        path: /spec/entrypoint
        value: >-
          memscan scan --config /etc/memscan/settings.toml
          --reference s3://example-inputs/reference
          --synthetic s3://example-inputs/releases/v1
          --out s3://example-reports/audits/v1
