# The one definition of a memscan cluster. The CronJob creates it as it is, the folders in jobs/ change its name and
# command, and Terraform fills in the values at the anchors `image` and `...-workers`.
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: memscan-schedule, namespace: memscan}
spec:
  entrypoint: memscan schedule --config /etc/memscan/settings.toml
  activeDeadlineSeconds: 86400
  preRunningDeadlineSeconds: 3600  # for nodes to start and pull the image
  backoffLimit: 0
  shutdownAfterJobFinishes: true
  submitterPodTemplate:
    metadata: &kept
      labels: &labels {app.kubernetes.io/part-of: memscan}
      annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: &not-root
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: submitter
          image: &image memscan:0.1.0
          securityContext: &restricted
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            limits: {cpu: 500m, memory: 1Gi}
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 120
      securityContext: *restricted
      resources:
        limits: {cpu: 500m, memory: 512Mi}
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        num-cpus: "0"  # the head runs the driver, and no tasks
      template:
        metadata: *kept
        spec:
          serviceAccountName: memscan-job
          restartPolicy: Never
          securityContext: *not-root
          volumes:
            - name: settings
              configMap: {name: memscan-schedule}
          containers:
            - name: head
              image: *image
              securityContext: *restricted
              resources:
                limits: {cpu: "4", memory: 16Gi, ephemeral-storage: 40Gi}
              env:
                - name: MEMSCAN_WEBHOOK_URL
                  valueFrom:
                    secretKeyRef: {name: memscan-webhook, key: url, optional: true}
              volumeMounts:
                - {name: settings, mountPath: /etc/memscan, readOnly: true}
    workerGroupSpecs:
      # Two fit on a node of 16 vCPUs and 64 GiB.
      - groupName: cpu
        # A scan asks for more if these can't hold the index. It has a shard on each worker that it starts with.
        replicas: &least-cpu-workers 1
        minReplicas: *least-cpu-workers
        maxReplicas: &cpu-workers 16
        # KubeRay would offer tasks and shards the whole limit, of which Ray's object store takes 30%.
        rayStartParams: &memory {memory: "17179869184"}
        template:
          metadata: *kept
          spec:
            serviceAccountName: memscan-job
            automountServiceAccountToken: false  # only the head's autoscaler talks to Kubernetes
            restartPolicy: Never
            securityContext: *not-root
            containers:
              - name: worker
                image: *image
                securityContext: *restricted
                resources:
                  limits: {cpu: "7", memory: 26Gi, ephemeral-storage: 60Gi}
      # One fits on a node of one GPU, 8 vCPUs and 32 GiB.
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: &gpu-workers 4
        labels: {ray.io/market-type: spot}  # keeps the index's shards off them
        rayStartParams: *memory
        template:
          metadata:
            labels: *labels
          spec:
            serviceAccountName: memscan-job
            automountServiceAccountToken: false
            restartPolicy: Never
            securityContext: *not-root
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                securityContext: *restricted
                resources:
                  limits: {cpu: "7", memory: 26Gi, ephemeral-storage: 60Gi, nvidia.com/gpu: "1"}
