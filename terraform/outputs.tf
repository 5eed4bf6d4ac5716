output "buckets" {
  description = "The buckets inputs, reports, evidence and work, as s3://name."
  value       = { for name, bucket in module.bucket : name => bucket.uri }
}

output "registry" {
  description = "Where to push the image."
  value       = module.registry.url
}

output "roles" {
  description = "Each role's ARN."
  value       = module.access.role_arns
}

output "cluster" {
  description = "What a client needs to reach the Kubernetes API."
  value       = { name = module.cluster.name, endpoint = module.cluster.endpoint, certificate = module.cluster.certificate }
}
