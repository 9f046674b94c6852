locals {
  settings = yamldecode(file("${get_parent_terragrunt_dir()}/settings.yaml"))
}

terraform {
  source = "${get_parent_terragrunt_dir()}//module"
}
