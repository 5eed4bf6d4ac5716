variable "name" {
  description = "The bucket's name."
  type        = string
}

variable "expire_days" {
  description = "Days after which an object is deleted. Null keeps it."
  type        = number
  default     = null
}

variable "old_version_days" {
  description = "Days for which a deleted or replaced object can be restored."
  type        = number
}
