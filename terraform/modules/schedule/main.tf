# Applies the manifests of infra/kubernetes, with this deployment's values at their anchors.

locals {
  folder = "${path.module}/../../../infra/kubernetes"
  files  = yamldecode(file("${local.folder}/kustomization.yaml")).resources

  values = {
    image             = var.image
    cpu-workers       = var.cpu_workers.max
    least-cpu-workers = var.cpu_workers.min
    gpu-workers       = var.gpu_workers
    schedule          = var.schedule
    suspend           = var.suspend
  }

  # A line that ends in `&name value` gets the value of that name.
  texts = { for name in concat(local.files, ["rayjob/rayjob.yaml"]) : name => join("\n", [
    for line in split("\n", file("${local.folder}/${name}")) : try(
      format("%s %s", regex("^(.*: &[a-z-]+) ", line)[0], jsonencode(local.values[regex(": &([a-z-]+) ", line)[0]])),
      line,
    )
  ]) }

  # A JSON string is also a TOML string.
  settings = join("\n", concat(
    [for name, uri in var.locations : "${name} = ${jsonencode(uri)}"],
    ["", "[scan]", "work = ${jsonencode(var.work)}", var.scan_settings],
  ))

  config_maps = {
    memscan-rayjob   = { "rayjob.yaml" = local.texts["rayjob/rayjob.yaml"] }
    memscan-schedule = { "settings.toml" = local.settings }
  }

  manifests = concat(
    [for name in local.files : local.texts[name]],
    [for name, data in local.config_maps : yamlencode({
      apiVersion = "v1"
      kind       = "ConfigMap"
      metadata   = { name = name, namespace = "memscan" }
      data       = data
    })],
  )
}

# Through Helm, since kubernetes_manifest needs the cluster to exist before it can plan.
resource "helm_release" "this" {
  name      = "memscan"
  namespace = "kube-system" # holds only Helm's record: the manifests make their own namespace
  chart     = "${path.module}/chart"
  values    = [yamlencode({ manifests = local.manifests })]
}
