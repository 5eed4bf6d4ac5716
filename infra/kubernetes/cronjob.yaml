# `Forbid` only sees this pod, so the pod lives as long as the RayJob does, and ends as the RayJob ended.
# The kubectl image has no shell: each step is a container.
apiVersion: batch/v1
kind: CronJob
metadata: {name: memscan-schedule, namespace: memscan}
spec:
  schedule: &schedule "17 */6 * * *"
  suspend: &suspend false
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 10
  jobTemplate:
    spec:
      backoffLimit: 0  # the next run is the retry
      activeDeadlineSeconds: 88200  # half an hour more than the RayJob's
      template:
        metadata:
          annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
        spec:
          serviceAccountName: memscan-launcher
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            seccompProfile: {type: RuntimeDefault}
          volumes:
            - name: rayjob
              configMap: {name: memscan-rayjob}
          initContainers:
            # The last run's RayJob was kept for its log. Its name is fixed, so two can never exist at once.
            - name: clear
              args: [delete, rayjob/memscan-schedule, --ignore-not-found, --cascade=foreground, --timeout=10m]
              image: &kubectl registry.k8s.io/kubectl:v1.36.2
              resources: &resources
                limits: {cpu: 200m, memory: 256Mi}
              securityContext: &restricted
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
            - name: create
              args: [create, --filename=/etc/rayjob/rayjob.yaml]
              image: *kubectl
              resources: *resources
              securityContext: *restricted
              volumeMounts:
                - {name: rayjob, mountPath: /etc/rayjob, readOnly: true}
            - name: wait
              args: [wait, rayjob/memscan-schedule, "--for=jsonpath={.status.endTime}", --timeout=88200s]
              image: *kubectl
              resources: *resources
              securityContext: *restricted
          containers:
            - name: result
              args: [wait, rayjob/memscan-schedule, "--for=jsonpath={.status.jobStatus}=SUCCEEDED", --timeout=10s]
              image: *kubectl
              resources: *resources
              securityContext: *restricted
