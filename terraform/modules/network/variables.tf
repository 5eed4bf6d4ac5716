variable "name" {
  description = "Starts the name of each resource."
  type        = string
}

variable "cidr" {
  description = "The network's addresses, from /16 to /20."
  type        = string
}

variable "zones" {
  description = "Availability zones, with a private subnet in each."
  type        = list(string)

  validation {
    condition     = length(var.zones) >= 2 && length(var.zones) <= 7
    error_message = "Give two to seven zones: EKS needs at least two."
  }
}
