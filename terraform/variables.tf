variable "name" {
  description = "Starts the name of everything. Bucket names are global, so make it your own."
  type        = string

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{1,38}[a-z0-9]$", var.name))
    error_message = "Use 3 to 40 lower-case letters, digits and hyphens, starting with a letter."
  }
}

variable "zones" {
  description = "Two or more availability zones that offer the GPU instance types."
  type        = list(string)
}

variable "cidr" {
  description = "The network's addresses."
  type        = string
  default     = "10.60.0.0/16"
}

variable "api_cidrs" {
  description = "Internet addresses that may reach the Kubernetes API. With none, run Terraform from a connected network."
  type        = list(string)
  default     = []
}

variable "private_api_cidrs" {
  description = "Addresses in connected networks that may reach the API's private endpoint."
  type        = list(string)
  default     = []
}

variable "kubernetes_version" {
  description = "The version of EKS."
  type        = string
  default     = "1.36"
}

variable "autoscaler_version" {
  description = "The cluster autoscaler's version."
  type        = string
  default     = "1.36.1"

  validation {
    condition     = startswith(var.autoscaler_version, "${var.kubernetes_version}.")
    error_message = "The autoscaler must have the same minor version as Kubernetes."
  }
}

variable "cpu_nodes" {
  description = "Instance types with 16 vCPUs and 64 GiB, and the most nodes."
  type = object({
    instance_types = optional(list(string), ["m6i.4xlarge", "m7i.4xlarge"])
    max            = optional(number, 8)
  })
  default = {}
}

variable "min_cpu_workers" {
  description = "The CPU workers that a scheduled job starts with. It adds those that the index needs, but searches on no more than that."
  type        = number
  default     = 1
}

variable "gpu_nodes" {
  description = "Spot instance types with one GPU, 8 vCPUs and 32 GiB, and the most nodes."
  type = object({
    instance_types = optional(list(string), ["g6.2xlarge", "g5.2xlarge"])
    max            = optional(number, 4)
  })
  default = {}
}

variable "report_readers" {
  description = "IAM principals that may read reports, and nothing else."
  type        = list(string)
  default     = []
}

variable "evidence_reviewers" {
  description = "IAM principals that may also read evidence, which shows patients' images."
  type        = list(string)
  default     = []
}

variable "work_days" {
  description = "Days after which the work files of an unfinished scan are deleted."
  type        = number
  default     = 7

  validation {
    condition     = var.work_days >= 2
    error_message = "Keep work files for at least 2 days, since a job may run for one."
  }
}

variable "evidence_days" {
  description = "Days after which an evidence site is deleted. Null keeps it."
  type        = number
  default     = 90
}

variable "image_tag" {
  description = "The tag of the memscan image in the registry."
  type        = string
}

variable "index" {
  description = "The index that releases are audited against: a folder in the inputs bucket's indexes/."
  type        = string
}

variable "schedule" {
  description = "When to look for releases, as a cron line in UTC."
  type        = string
  default     = "17 */6 * * *"
}

variable "suspend" {
  description = "Pause the schedule, such as until the image and the index exist."
  type        = bool
  default     = false
}

variable "scan_settings" {
  description = "Settings of each scheduled scan, as TOML."
  type        = string
  default     = "gpus = 1"
}
