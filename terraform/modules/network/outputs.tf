output "vpc_id" {
  description = "The network."
  value       = aws_vpc.this.id
}

output "subnet_ids" {
  description = "The private subnets, once they have a route out."
  value       = aws_route_table_association.private[*].subnet_id
}
