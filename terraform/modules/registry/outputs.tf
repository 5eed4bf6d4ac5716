output "url" {
  description = "Where to push the image."
  value       = aws_ecr_repository.this.repository_url
}
