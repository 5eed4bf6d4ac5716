variable "name" {
  description = "Starts the name of each role."
  type        = string
}

variable "cluster" {
  description = "The EKS cluster whose service accounts take the jobs' roles."
  type        = object({ name = string, arn = string })
}

variable "buckets" {
  description = "The ARNs of the buckets inputs, reports, evidence and work, and of their keys."
  type        = map(object({ bucket = string, key = string }))
}

variable "report_readers" {
  description = "IAM principals that may read reports."
  type        = list(string)

  validation {
    condition     = alltrue([for arn in var.report_readers : can(regex("^arn:[a-z-]+:iam::[0-9]{12}:[^*]+$", arn))])
    error_message = "Give IAM ARNs, without wildcards."
  }
}

variable "evidence_reviewers" {
  description = "IAM principals that may read reports and evidence."
  type        = list(string)

  validation {
    condition     = alltrue([for arn in var.evidence_reviewers : can(regex("^arn:[a-z-]+:iam::[0-9]{12}:[^*]+$", arn))])
    error_message = "Give IAM ARNs, without wildcards."
  }
}
