# Ray's autoscaler asks KubeRay for pods, and the cluster autoscaler asks AWS for the nodes that they need.

data "aws_region" "this" {}

resource "aws_iam_role" "autoscaler" {
  name = "${var.cluster_name}-autoscaler"
  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = ["sts:AssumeRole", "sts:TagSession"]
      Principal = { Service = "pods.eks.amazonaws.com" }
      Condition = { StringEquals = { "aws:RequestTag/eks-cluster-name" = var.cluster_name } }
    }]
  })
}

resource "aws_iam_role_policy" "autoscaler" {
  name = "scale"
  role = aws_iam_role.autoscaler.name
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      {
        Effect = "Allow"
        Action = [
          "autoscaling:DescribeAutoScalingGroups",
          "autoscaling:DescribeAutoScalingInstances",
          "autoscaling:DescribeLaunchConfigurations",
          "autoscaling:DescribeScalingActivities",
          "autoscaling:DescribeTags",
          "ec2:DescribeImages",
          "ec2:DescribeInstanceTypes",
          "ec2:DescribeLaunchTemplateVersions",
          "ec2:GetInstanceTypesFromInstanceRequirements",
          "eks:DescribeNodegroup",
        ]
        Resource = "*"
      },
      {
        Effect   = "Allow"
        Action   = ["autoscaling:SetDesiredCapacity", "autoscaling:TerminateInstanceInAutoScalingGroup"]
        Resource = "*"
        # EKS puts this tag on the cluster's own groups.
        Condition = { StringEquals = { "aws:ResourceTag/k8s.io/cluster-autoscaler/${var.cluster_name}" = "owned" } }
      },
    ]
  })
}

resource "aws_eks_pod_identity_association" "autoscaler" {
  cluster_name    = var.cluster_name
  namespace       = "kube-system"
  service_account = "cluster-autoscaler"
  role_arn        = aws_iam_role.autoscaler.arn
}

resource "helm_release" "autoscaler" {
  name       = "cluster-autoscaler"
  namespace  = aws_eks_pod_identity_association.autoscaler.namespace
  repository = "https://kubernetes.github.io/autoscaler"
  chart      = "cluster-autoscaler"
  version    = "9.59.0"

  values = [yamlencode({
    awsRegion     = data.aws_region.this.region
    autoDiscovery = { clusterName = var.cluster_name }
    image         = { tag = "v${var.autoscaler_version}" }
    rbac          = { serviceAccount = { name = aws_eks_pod_identity_association.autoscaler.service_account } }
    extraArgs = {
      expander                 = "least-waste"
      scale-down-unneeded-time = "5m"
      # A controller that lands on a job's node must not keep that node running.
      skip-nodes-with-system-pods   = false
      skip-nodes-with-local-storage = false
    }
  })]
}

# By default it tolerates the GPU nodes' taint, and runs where the label nvidia.com/gpu.present is.
resource "helm_release" "nvidia" {
  name       = "nvidia-device-plugin"
  namespace  = "kube-system"
  repository = "https://nvidia.github.io/k8s-device-plugin"
  chart      = "nvidia-device-plugin"
  version    = "0.17.4"

  depends_on = [helm_release.autoscaler]
}

resource "helm_release" "kuberay" {
  name             = "kuberay-operator"
  namespace        = "ray-system" # the network policy admits the operator from here
  create_namespace = true
  repository       = "https://ray-project.github.io/kuberay-helm"
  chart            = "kuberay-operator"
  version          = "1.7.0"

  depends_on = [helm_release.autoscaler]
}
