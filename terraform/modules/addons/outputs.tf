output "kuberay_version" {
  description = "The KubeRay operator that is installed."
  value       = helm_release.kuberay.version
}
