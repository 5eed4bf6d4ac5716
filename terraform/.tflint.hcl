plugin "terraform" {
  enabled = true
  preset  = "all"
}

# The top module names the providers that its children use, so that the tests can mock them.
rule "terraform_unused_required_providers" {
  enabled = false
}
