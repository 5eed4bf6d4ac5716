# Runs a RayJob as the account that may write indexes and models.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: RayJob}
    patch: |-
      - {op: replace, path: /spec/rayClusterSpec/headGroupSpec/template/spec/serviceAccountName, value: memscan-builder}
      - {op: replace, path: /spec/rayClusterSpec/workerGroupSpecs/0/template/spec/serviceAccountName, value: memscan-builder}
      - {op: replace, path: /spec/rayClusterSpec/workerGroupSpecs/1/template/spec/serviceAccountName, value: memscan-builder}
