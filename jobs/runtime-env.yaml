# Ships memscan to a cluster that has only Ray. Paths start from the repository's root, where the job is submitted.
py_modules: [pipeline/memscan, jobs/memscan.dist-info]  # the second holds the version, which reports record
pip: infra/requirements.txt
config:
  # Just under the 900 s that Ray gives a job to start, so that a slow install is named as the cause.
  setup_timeout_seconds: 870
env_vars:
  HF_HUB_DISABLE_TELEMETRY: "1"
