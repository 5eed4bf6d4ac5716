# Ships memscan to a cluster that has only Ray. Paths start from the repository's root, where the job is submitted.
py_modules: [pipeline/memscan, jobs/memscan.dist-info]  # the second holds the version, which reports record
pip: infra/requirements.txt
config:
  setup_timeout_seconds: 1800  # each node installs about 7 GB
env_vars:
  HF_HUB_DISABLE_TELEMETRY: "1"
