remote_state {
  backend  = "s3"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config = {
    bucket       = "acme-terraform-state"
    key          = "platform/${path_relative_to_include()}.tfstate"
    region       = "eu-west-1"
    use_lockfile = true
  }
}

generate "provider" {
  path      = "provider.tf"
  if_exists = "overwrite"
  contents  = <<-EOT
    provider "aws" {
      region = "eu-west-1"

      assume_role {
        role_arn = "${get_env("PLATFORM_ROLE")}"
      }
    }
  EOT
}
