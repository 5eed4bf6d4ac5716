variable "cluster_name" {
  description = "The EKS cluster."
  type        = string
}

variable "autoscaler_version" {
  description = "The cluster autoscaler's version, of the same minor version as Kubernetes."
  type        = string
}
