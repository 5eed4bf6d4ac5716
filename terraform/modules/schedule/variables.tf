variable "image" {
  description = "The memscan image, with its tag."
  type        = string
}

variable "schedule" {
  description = "When to look for releases, as a cron line in UTC."
  type        = string
}

variable "suspend" {
  description = "Whether the schedule is paused."
  type        = bool
}

variable "cpu_workers" {
  description = "The CPU workers that a job starts with, and the most that it gets."
  type        = object({ min = number, max = number })

  validation {
    condition     = var.cpu_workers.min >= 1 && var.cpu_workers.min <= var.cpu_workers.max
    error_message = "A job needs at least one CPU worker, and no more than fit on the CPU nodes."
  }
}

variable "gpu_workers" {
  description = "The most GPU workers of one job."
  type        = number
}

variable "locations" {
  description = "The schedule's settings releases, index, reports and evidence."
  type        = map(string)
}

variable "work" {
  description = "Where scans keep their work files."
  type        = string
}

variable "scan_settings" {
  description = "More settings of a scan, as TOML."
  type        = string

  validation {
    condition     = !can(regex("(?m)^\\s*(\\[|work\\s*=)", var.scan_settings))
    error_message = "Leave out work, which is set for you, and write thresholds.agreement = 0.8 in place of a [thresholds] table."
  }
}
