# Small nodes that always run the controllers, and CPU and spot GPU nodes that exist only while a job needs them.

locals {
  groups = {
    system = {
      instance_types = ["m6i.large"]
      capacity       = "ON_DEMAND"
      ami            = "AL2023_x86_64_STANDARD"
      min            = 2
      max            = 2
      disk_gib       = 60
      labels         = {}
      taints         = {}
    }
    # On demand, since these hold the Ray head.
    cpu = {
      instance_types = var.cpu_nodes.instance_types
      capacity       = "ON_DEMAND"
      ami            = "AL2023_x86_64_STANDARD"
      min            = 0
      max            = var.cpu_nodes.max
      disk_gib       = 200
      labels         = {}
      taints         = {}
    }
    gpu = {
      instance_types = var.gpu_nodes.instance_types
      capacity       = "SPOT"
      ami            = "AL2023_x86_64_NVIDIA"
      min            = 0
      max            = var.gpu_nodes.max
      disk_gib       = 200
      labels = {
        "nvidia.com/gpu.present"        = "true"   # where the device plugin runs
        "k8s.amazonaws.com/accelerator" = "nvidia" # tells the autoscaler that a new node's GPU is still to appear
      }
      taints = { "nvidia.com/gpu" = "true" }
    }
  }

  # With no node to look at, the autoscaler learns what a node would offer from these tags.
  template_tags = merge([for name, group in local.groups : {
    for key, value in merge(
      { "resources/ephemeral-storage" = "${floor(group.disk_gib * 0.85)}Gi" },
      { for label, text in group.labels : "label/${label}" => text },
      { for taint, text in group.taints : "taint/${taint}" => "${text}:NoSchedule" },
    ) : "${name}/${key}" => { group = name, key = "k8s.io/cluster-autoscaler/node-template/${key}", value = value }
  } if group.min == 0]...)
}

resource "aws_iam_role" "node" {
  name = "${var.name}-node"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy_attachment" "node" {
  for_each = toset(["AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistryPullOnly"])

  role       = aws_iam_role.node.name
  policy_arn = "${local.managed_policies}/${each.key}"
}

resource "aws_launch_template" "this" {
  for_each = local.groups

  name_prefix = "${var.name}-${each.key}-"

  # Ray spills pixels to this disk.
  block_device_mappings {
    device_name = "/dev/xvda"

    ebs {
      volume_size           = each.value.disk_gib
      volume_type           = "gp3"
      encrypted             = true
      delete_on_termination = true
    }
  }

  # One hop keeps the node's credentials out of a pod's reach.
  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }
}

resource "aws_eks_node_group" "this" {
  for_each = local.groups

  cluster_name    = aws_eks_cluster.this.name
  node_group_name = each.key
  version         = aws_eks_cluster.this.version
  node_role_arn   = aws_iam_role.node.arn
  subnet_ids      = var.subnet_ids
  instance_types  = each.value.instance_types
  capacity_type   = each.value.capacity
  ami_type        = each.value.ami
  labels          = each.value.labels

  launch_template {
    id      = aws_launch_template.this[each.key].id
    version = aws_launch_template.this[each.key].latest_version
  }

  scaling_config {
    min_size     = each.value.min
    desired_size = each.value.min
    max_size     = each.value.max
  }

  dynamic "taint" {
    for_each = each.value.taints

    content {
      key    = taint.key
      value  = taint.value
      effect = "NO_SCHEDULE"
    }
  }

  lifecycle {
    ignore_changes = [scaling_config[0].desired_size] # the autoscaler's to set
  }

  depends_on = [aws_iam_role_policy_attachment.node, aws_eks_addon.before_nodes]
}

resource "aws_autoscaling_group_tag" "template" {
  for_each = local.template_tags

  autoscaling_group_name = aws_eks_node_group.this[each.value.group].resources[0].autoscaling_groups[0].name

  tag {
    key                 = each.value.key
    value               = each.value.value
    propagate_at_launch = false
  }
}
