output "uri" {
  description = "The bucket, as s3://name."
  value       = "s3://${aws_s3_bucket.this.bucket}"
}

output "arns" {
  description = "The bucket and its key, for policies."
  value       = { bucket = aws_s3_bucket.this.arn, key = aws_kms_key.this.arn }
}

output "expire_days" {
  description = "Days after which an object is deleted, or null."
  value       = one([for rule in aws_s3_bucket_lifecycle_configuration.this.rule : rule.expiration[0].days if rule.id == "expire"])
}
