output "buckets" {
  description = "The buckets, as s3://name."
  value       = module.memscan.buckets
}

output "registry" {
  description = "Where to push the image."
  value       = module.memscan.registry
}

output "roles" {
  description = "Each role's ARN."
  value       = module.memscan.roles
}
