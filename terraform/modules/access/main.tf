# Who may read and write which bucket. No role may delete an old version, or change a bucket or a key.

locals {
  # `write` maps a bucket to the keys that the role may write and delete in it.
  grants = {
    job = {
      read  = ["inputs", "reports", "evidence", "work"]
      write = { reports = ["*"], evidence = ["*"], work = ["*"] }
    }
    builder = {
      read  = ["inputs", "work"]
      write = { inputs = ["indexes/*", "models/*"], work = ["*"] }
    }
    report-reader     = { read = ["reports"], write = {} }
    evidence-reviewer = { read = ["reports", "evidence"], write = {} }
  }

  service_accounts = { job = "memscan-job", builder = "memscan-builder" }
  namespace        = "memscan"

  # A role that nobody is named for isn't made.
  people = {
    for role, arns in { report-reader = var.report_readers, evidence-reviewer = var.evidence_reviewers } :
    role => arns if length(arns) > 0
  }

  trust = merge(
    { for role, account in local.service_accounts : role => {
      Effect    = "Allow"
      Action    = ["sts:AssumeRole", "sts:TagSession"]
      Principal = { Service = "pods.eks.amazonaws.com" }
      Condition = { StringEquals = {
        "aws:RequestTag/eks-cluster-arn"            = var.cluster.arn
        "aws:RequestTag/kubernetes-namespace"       = local.namespace
        "aws:RequestTag/kubernetes-service-account" = account
      } }
    } },
    { for role, arns in local.people : role => {
      Effect    = "Allow"
      Action    = ["sts:AssumeRole"]
      Principal = { AWS = arns }
    } },
  )

  statements = { for role, grant in local.grants : role => concat(
    [
      {
        Effect   = "Allow"
        Action   = ["s3:ListBucket"]
        Resource = [for name in grant.read : var.buckets[name].bucket]
      },
      {
        Effect   = "Allow"
        Action   = ["s3:GetObject"]
        Resource = [for name in grant.read : "${var.buckets[name].bucket}/*"]
      },
      {
        Effect   = "Allow"
        Action   = ["kms:Decrypt"]
        Resource = [for name in grant.read : var.buckets[name].key]
      },
      {
        Effect   = "Allow"
        Action   = ["s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
        Resource = flatten([for name, keys in grant.write : formatlist("%s/%s", var.buckets[name].bucket, keys)])
      },
      {
        Effect   = "Allow"
        Action   = ["kms:GenerateDataKey"]
        Resource = [for name in keys(grant.write) : var.buckets[name].key]
      },
    ],
    # A scan without the setting `work` keeps pixels beside its report, where the report's readers would see them.
    # Only the folders in .work are refused: every scan puts a marker file there.
    [{
      Effect   = "Deny"
      Action   = ["s3:PutObject"]
      Resource = formatlist("%s/%s", var.buckets.reports.bucket, [".work/*/*", "*/.work/*/*"])
    }],
  ) }
}

resource "aws_iam_role" "this" {
  for_each = toset(concat(keys(local.service_accounts), keys(local.people)))

  name               = "${var.name}-${each.key}"
  assume_role_policy = jsonencode({ Version = "2012-10-17", Statement = [local.trust[each.key]] })
}

resource "aws_iam_role_policy" "this" {
  for_each = aws_iam_role.this

  name = "buckets"
  role = each.value.name
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [for statement in local.statements[each.key] : statement if length(statement.Resource) > 0]
  })
}

resource "aws_eks_pod_identity_association" "this" {
  for_each = local.service_accounts

  cluster_name    = var.cluster.name
  namespace       = local.namespace
  service_account = each.value
  role_arn        = aws_iam_role.this[each.key].arn
}
