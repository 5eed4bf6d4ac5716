variable "name" {
  description = "Starts the name of everything. Bucket names are global, so make it your own."
  type        = string
}

variable "region" {
  description = "The AWS region."
  type        = string
  default     = "us-east-2"
}

variable "api_cidrs" {
  description = "The addresses that you run Terraform and kubectl from."
  type        = list(string)
}

variable "report_readers" {
  description = "IAM principals that may read reports."
  type        = list(string)
  default     = []
}

variable "evidence_reviewers" {
  description = "IAM principals that may also read evidence."
  type        = list(string)
  default     = []
}

variable "suspend" {
  description = "Set it to false once the image is pushed and the index built."
  type        = bool
  default     = true
}
