# memscan on AWS. This module configures no provider: examples/complete shows how to call it.

module "network" {
  source = "./modules/network"

  name  = var.name
  cidr  = var.cidr
  zones = var.zones
}

module "bucket" {
  source = "./modules/bucket"
  for_each = {
    inputs   = { expire_days = null, old_version_days = 30 }
    reports  = { expire_days = null, old_version_days = 365 }
    evidence = { expire_days = var.evidence_days, old_version_days = 7 }
    work     = { expire_days = var.work_days, old_version_days = 1 }
  }

  name             = "${var.name}-${each.key}"
  expire_days      = each.value.expire_days
  old_version_days = each.value.old_version_days
}

module "registry" {
  source = "./modules/registry"

  name = var.name
}

module "cluster" {
  source = "./modules/cluster"

  name               = var.name
  kubernetes_version = var.kubernetes_version
  subnet_ids         = module.network.subnet_ids
  api_cidrs          = var.api_cidrs
  private_api_cidrs  = var.private_api_cidrs
  cpu_nodes          = var.cpu_nodes
  gpu_nodes          = var.gpu_nodes
}

module "access" {
  source = "./modules/access"

  name               = var.name
  cluster            = { name = module.cluster.name, arn = module.cluster.arn }
  buckets            = { for name, bucket in module.bucket : name => bucket.arns }
  report_readers     = var.report_readers
  evidence_reviewers = var.evidence_reviewers
}

module "addons" {
  source = "./modules/addons"

  cluster_name       = module.cluster.name
  autoscaler_version = var.autoscaler_version
}

module "schedule" {
  source = "./modules/schedule"

  image         = "${module.registry.url}:${var.image_tag}"
  schedule      = var.schedule
  suspend       = var.suspend
  cpu_workers   = { min = var.min_cpu_workers, max = 2 * var.cpu_nodes.max - 1 } # two to a node, less the head's place
  gpu_workers   = var.gpu_nodes.max
  work          = module.bucket["work"].uri
  scan_settings = var.scan_settings
  locations = {
    releases = "${module.bucket["inputs"].uri}/releases"
    index    = "${module.bucket["inputs"].uri}/indexes/${var.index}"
    reports  = "${module.bucket["reports"].uri}/releases"
    evidence = "${module.bucket["evidence"].uri}/releases"
  }

  depends_on = [module.addons, module.access]
}
