output "name" {
  description = "The cluster's name, once it can run pods."
  value       = aws_eks_cluster.this.name

  depends_on = [aws_eks_addon.dns]
}

output "arn" {
  description = "The cluster's ARN."
  value       = aws_eks_cluster.this.arn
}

output "endpoint" {
  description = "The Kubernetes API's URL."
  value       = aws_eks_cluster.this.endpoint
}

output "certificate" {
  description = "The API's certificate authority, in base64."
  value       = aws_eks_cluster.this.certificate_authority[0].data
}
