variable "name" {
  description = "The cluster's name."
  type        = string
}

variable "kubernetes_version" {
  description = "Such as 1.36."
  type        = string
}

variable "subnet_ids" {
  description = "Private subnets for the nodes."
  type        = list(string)
}

variable "api_cidrs" {
  description = "Internet addresses that may reach the Kubernetes API. With none, it has no public endpoint."
  type        = list(string)

  validation {
    condition     = alltrue([for cidr in var.api_cidrs : try(tonumber(split("/", cidr)[1]) >= 8, false)])
    error_message = "Give address ranges no wider than /8: the API is not to be open to the whole internet."
  }
}

variable "private_api_cidrs" {
  description = "Addresses in connected networks that may reach the private endpoint."
  type        = list(string)
}

variable "cpu_nodes" {
  description = "Instance types of one size, and the most nodes."
  type        = object({ instance_types = list(string), max = number })
}

variable "gpu_nodes" {
  description = "Instance types of one size, and the most nodes."
  type        = object({ instance_types = list(string), max = number })
}
