output "role_arns" {
  description = "Each role, by its short name."
  value       = { for role, made in aws_iam_role.this : role => made.arn }
}

output "policies" {
  description = "What each role may do, as JSON."
  value       = { for role, made in aws_iam_role_policy.this : role => made.policy }
}
