output "rayjob" {
  description = "The RayJob that each run creates, as YAML."
  value       = local.texts["rayjob/rayjob.yaml"]
}

output "settings" {
  description = "The schedule's settings, as TOML."
  value       = local.settings
}
