provider "aws" {
  region = var.region
}

provider "helm" {
  kubernetes = {
    host                   = module.memscan.cluster.endpoint
    cluster_ca_certificate = base64decode(module.memscan.cluster.certificate)
    exec = {
      api_version = "client.authentication.k8s.io/v1beta1"
      command     = "aws"
      args        = ["eks", "get-token", "--region", var.region, "--cluster-name", module.memscan.cluster.name]
    }
  }
}

module "memscan" {
  source = "../.."

  name               = var.name
  zones              = ["${var.region}a", "${var.region}b", "${var.region}c"]
  api_cidrs          = var.api_cidrs
  report_readers     = var.report_readers
  evidence_reviewers = var.evidence_reviewers

  image_tag = "0.1.0"
  index     = "v1"
  suspend   = var.suspend
  gpu_nodes = { max = 2 }

  scan_settings = <<-TOML
    gpus = 2
  TOML
}
