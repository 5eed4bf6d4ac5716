# A training run on a cluster of its own: kubectl apply -k jobs/train
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../infra/kubernetes/rayjob]
components: [../../infra/kubernetes/builder]
images:
  - {name: memscan, newName: memscan, newTag: 0.1.0}  # newName is your registry's repository
configMapGenerator:
  - name: memscan-train
    namespace: memscan
    files: [settings.toml]
    options: {disableNameSuffixHash: true}
patches:
  - target: {kind: RayJob}
    patch: |-
      - {op: replace, path: /metadata/name, value: memscan-train}
      - {op: replace, path: /spec/rayClusterSpec/headGroupSpec/template/spec/volumes/0/configMap/name, value: memscan-train}
      - op: replace
        path: /spec/entrypoint
        value: >-
          memscan train --config /etc/memscan/settings.toml
          --reference s3://example-inputs/reference
          --out s3://example-inputs/models/v1
