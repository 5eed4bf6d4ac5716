# Every provider is a mock, so these runs reach no cloud.

mock_provider "helm" {}

mock_provider "aws" {
  mock_data "aws_partition" {
    defaults = { partition = "aws" }
  }
  mock_data "aws_region" {
    defaults = { region = "us-east-2" }
  }
  mock_resource "aws_iam_role" {
    defaults = { arn = "arn:aws:iam::111122223333:role/mock" }
  }
  mock_resource "aws_launch_template" {
    defaults = { id = "lt-0123456789abcdef0", latest_version = 1 }
  }
  mock_resource "aws_ecr_repository" {
    defaults = { repository_url = "registry.example/acme" }
  }
  mock_resource "aws_eks_cluster" {
    defaults = { arn = "arn:aws:eks:us-east-2:111122223333:cluster/acme", certificate_authority = [{ data = "" }] }
  }
  mock_resource "aws_eks_node_group" {
    defaults = { resources = [{ autoscaling_groups = [{ name = "group" }], remote_access_security_group_id = "" }] }
  }
}

# Short stand-ins for ARNs, which keep the expected policies readable.
override_resource {
  target = module.bucket["inputs"].aws_s3_bucket.this
  values = { arn = "inputs" }
}
override_resource {
  target = module.bucket["inputs"].aws_kms_key.this
  values = { arn = "inputs-key" }
}
override_resource {
  target = module.bucket["reports"].aws_s3_bucket.this
  values = { arn = "reports" }
}
override_resource {
  target = module.bucket["reports"].aws_kms_key.this
  values = { arn = "reports-key" }
}
override_resource {
  target = module.bucket["evidence"].aws_s3_bucket.this
  values = { arn = "evidence" }
}
override_resource {
  target = module.bucket["evidence"].aws_kms_key.this
  values = { arn = "evidence-key" }
}
override_resource {
  target = module.bucket["work"].aws_s3_bucket.this
  values = { arn = "work" }
}
override_resource {
  target = module.bucket["work"].aws_kms_key.this
  values = { arn = "work-key" }
}

variables {
  name               = "acme"
  zones              = ["us-east-2a", "us-east-2b"]
  image_tag          = "7"
  index              = "v3"
  min_cpu_workers    = 4
  gpu_nodes          = { max = 3 }
  report_readers     = ["arn:aws:iam::111122223333:role/readers"]
  evidence_reviewers = ["arn:aws:iam::111122223333:role/reviewers"]
}

run "whole_deployment" {
  assert {
    error_message = "The job must read the inputs, and write only reports, evidence and work."
    condition = {
      for statement in jsondecode(module.access.policies["job"]).Statement :
      join(" ", statement.Action) => statement.Resource if statement.Effect == "Allow"
      } == {
      "s3:ListBucket"       = ["inputs", "reports", "evidence", "work"]
      "s3:GetObject"        = ["inputs/*", "reports/*", "evidence/*", "work/*"]
      "kms:Decrypt"         = ["inputs-key", "reports-key", "evidence-key", "work-key"]
      "kms:GenerateDataKey" = ["evidence-key", "reports-key", "work-key"]

      "s3:PutObject s3:DeleteObject s3:AbortMultipartUpload" = ["evidence/*", "reports/*", "work/*"]
    }
  }

  assert {
    error_message = "The builder must write only indexes, models and work."
    condition = {
      for statement in jsondecode(module.access.policies["builder"]).Statement :
      join(" ", statement.Action) => statement.Resource if statement.Effect == "Allow"
      } == {
      "s3:ListBucket"       = ["inputs", "work"]
      "s3:GetObject"        = ["inputs/*", "work/*"]
      "kms:Decrypt"         = ["inputs-key", "work-key"]
      "kms:GenerateDataKey" = ["inputs-key", "work-key"]

      "s3:PutObject s3:DeleteObject s3:AbortMultipartUpload" = ["inputs/indexes/*", "inputs/models/*", "work/*"]
    }
  }

  assert {
    error_message = "A report reader must read reports, and nothing else."
    condition = {
      for statement in jsondecode(module.access.policies["report-reader"]).Statement :
      join(" ", statement.Action) => statement.Resource if statement.Effect == "Allow"
      } == {
      "s3:ListBucket" = ["reports"]
      "s3:GetObject"  = ["reports/*"]
      "kms:Decrypt"   = ["reports-key"]
    }
  }

  assert {
    error_message = "A reviewer must read reports and evidence, and nothing else."
    condition = {
      for statement in jsondecode(module.access.policies["evidence-reviewer"]).Statement :
      join(" ", statement.Action) => statement.Resource if statement.Effect == "Allow"
      } == {
      "s3:ListBucket" = ["reports", "evidence"]
      "s3:GetObject"  = ["reports/*", "evidence/*"]
      "kms:Decrypt"   = ["reports-key", "evidence-key"]
    }
  }

  assert {
    error_message = "The job must not be able to put work files among the reports."
    condition = contains(
      jsondecode(module.access.policies["job"]).Statement,
      { Effect = "Deny", Action = ["s3:PutObject"], Resource = ["reports/.work/*/*", "reports/*/.work/*/*"] },
    )
  }

  assert {
    error_message = "Work files and evidence must expire, and inputs and reports must not."
    condition = {
      for name, bucket in module.bucket : name => bucket.expire_days if bucket.expire_days != null
    } == { work = 7, evidence = 90 }
  }

  assert {
    error_message = "Every pod must run the registry's image."
    condition = alltrue([
      for spec in [yamldecode(module.schedule.rayjob).spec] : alltrue([
        for template in concat(
          [spec.submitterPodTemplate, spec.rayClusterSpec.headGroupSpec.template],
          spec.rayClusterSpec.workerGroupSpecs[*].template,
        ) : template.spec.containers[0].image == "registry.example/acme:7"
      ])
    ])
  }

  assert {
    error_message = "A job must start with room for the index and no GPU, and be able to fill the node groups."
    condition = [
      for group in yamldecode(module.schedule.rayjob).spec.rayClusterSpec.workerGroupSpecs :
      [group.minReplicas, group.maxReplicas]
    ] == [[4, 15], [0, 3]]
  }

  assert {
    error_message = "The schedule must use the buckets that its role may use."
    condition = module.schedule.settings == chomp(<<-TOML
      evidence = "s3://acme-evidence/releases"
      index = "s3://acme-inputs/indexes/v3"
      releases = "s3://acme-inputs/releases"
      reports = "s3://acme-reports/releases"

      [scan]
      work = "s3://acme-work"
      gpus = 1
      TOML
    )
  }
}

run "who_takes_each_role" {
  module {
    source = "./modules/access"
  }

  variables {
    cluster            = { name = "acme", arn = "cluster" }
    buckets            = { for name in ["inputs", "reports", "evidence", "work"] : name => { bucket = name, key = name } }
    evidence_reviewers = []
  }

  assert {
    error_message = "Only the job's own service account, in this cluster, may take the job's role."
    condition = one(jsondecode(aws_iam_role.this["job"].assume_role_policy).Statement).Condition.StringEquals == {
      "aws:RequestTag/eks-cluster-arn"            = "cluster"
      "aws:RequestTag/kubernetes-namespace"       = "memscan"
      "aws:RequestTag/kubernetes-service-account" = "memscan-job"
    }
  }

  assert {
    error_message = "Only the named principals may read reports."
    condition = one(jsondecode(aws_iam_role.this["report-reader"].assume_role_policy).Statement).Principal == {
      AWS = ["arn:aws:iam::111122223333:role/readers"]
    }
  }

  assert {
    error_message = "A role that nobody is named for must not exist."
    condition     = keys(aws_iam_role.this) == ["builder", "job", "report-reader"]
  }

  assert {
    error_message = "Each service account with a role must be one that the manifests make."
    condition = alltrue([for link in aws_eks_pod_identity_association.this : strcontains(
      file("../infra/kubernetes/accounts.yaml"), "{name: ${link.service_account}, namespace: ${link.namespace}}"
    )])
  }
}

run "bucket" {
  module {
    source = "./modules/bucket"
  }

  variables {
    old_version_days = 1
  }

  assert {
    error_message = "A bucket must be private."
    condition = alltrue([
      aws_s3_bucket_public_access_block.this.block_public_acls,
      aws_s3_bucket_public_access_block.this.block_public_policy,
      aws_s3_bucket_public_access_block.this.ignore_public_acls,
      aws_s3_bucket_public_access_block.this.restrict_public_buckets,
    ])
  }

  assert {
    error_message = "A bucket must be encrypted with its own key."
    condition = (
      one(aws_s3_bucket_server_side_encryption_configuration.this.rule)
      .apply_server_side_encryption_by_default[0].kms_master_key_id == aws_kms_key.this.arn
    )
  }

  assert {
    error_message = "A bucket must keep old versions, for a limited time."
    condition = (
      aws_s3_bucket_versioning.this.versioning_configuration[0].status == "Enabled" &&
      one(aws_s3_bucket_lifecycle_configuration.this.rule).noncurrent_version_expiration[0].noncurrent_days == 1
    )
  }

  assert {
    error_message = "A bucket's policy must grant nothing, and refuse plain HTTP."
    condition = [
      for statement in jsondecode(aws_s3_bucket_policy.this.policy).Statement : [statement.Effect, statement.Condition]
    ] == [["Deny", { Bool = { "aws:SecureTransport" = "false" } }]]
  }
}

run "cluster" {
  module {
    source = "./modules/cluster"
  }

  variables {
    kubernetes_version = "1.36"
    subnet_ids         = ["subnet-a", "subnet-b"]
    api_cidrs          = []
    private_api_cidrs  = []
    cpu_nodes          = { instance_types = ["m6i.4xlarge"], max = 8 }
    gpu_nodes          = { instance_types = ["g6.2xlarge"], max = 4 }
  }

  assert {
    error_message = "The API must be private unless addresses are named."
    condition     = !aws_eks_cluster.this.vpc_config[0].endpoint_public_access
  }

  assert {
    error_message = "Network policies must be enforced."
    condition     = jsondecode(aws_eks_addon.before_nodes["vpc-cni"].configuration_values).enableNetworkPolicy == "true"
  }

  assert {
    error_message = "CPU and spot GPU nodes must scale to zero."
    condition = {
      for name, group in aws_eks_node_group.this : name => group.capacity_type if group.scaling_config[0].min_size == 0
    } == { cpu = "ON_DEMAND", gpu = "SPOT" }
  }

  assert {
    error_message = "The autoscaler must know of the disks and the GPU taint while no node exists."
    condition = (
      aws_autoscaling_group_tag.template["gpu/taint/nvidia.com/gpu"].tag[0].value == "true:NoSchedule" &&
      aws_autoscaling_group_tag.template["cpu/resources/ephemeral-storage"].tag[0].value == "170Gi"
    )
  }

  assert {
    error_message = "Disks must be encrypted, and the node's credentials out of a pod's reach."
    condition = alltrue([for template in aws_launch_template.this : (
      template.block_device_mappings[0].ebs[0].encrypted == "true" &&
      template.metadata_options[0].http_tokens == "required" &&
      template.metadata_options[0].http_put_response_hop_limit == 1
    )])
  }
}

run "open_api_is_refused" {
  command = plan

  module {
    source = "./modules/cluster"
  }

  variables {
    kubernetes_version = "1.36"
    subnet_ids         = ["subnet-a", "subnet-b"]
    api_cidrs          = ["0.0.0.0/0"]
    private_api_cidrs  = []
    cpu_nodes          = { instance_types = ["m6i.4xlarge"], max = 8 }
    gpu_nodes          = { instance_types = ["g6.2xlarge"], max = 4 }
  }

  expect_failures = [var.api_cidrs]
}

run "schedule" {
  module {
    source = "./modules/schedule"
  }

  variables {
    image         = "registry.example/acme:7"
    schedule      = "0 3 * * 1"
    suspend       = true
    cpu_workers   = { min = 1, max = 1 }
    gpu_workers   = 1
    locations     = {}
    work          = "s3://work"
    scan_settings = ""
  }

  assert {
    error_message = "The CronJob must have this deployment's schedule, and never overlap itself."
    condition = [
      for text in yamldecode(helm_release.this.values[0]).manifests :
      [yamldecode(text).spec.schedule, yamldecode(text).spec.suspend, yamldecode(text).spec.concurrencyPolicy]
      if strcontains(text, "kind: CronJob")
    ] == [["0 3 * * 1", true, "Forbid"]]
  }

  assert {
    error_message = "The network policy must be applied as infra/ has it."
    condition = contains(
      yamldecode(helm_release.this.values[0]).manifests, file("../infra/kubernetes/network-policy.yaml")
    )
  }
}
