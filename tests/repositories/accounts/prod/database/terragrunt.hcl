include "root" {
  path = find_in_parent_folders("root.hcl")
}

terraform {
  source = "../../modules//service"
}

locals {
  account = read_terragrunt_config(find_in_parent_folders("account.hcl")).locals.name
}

dependency "network" {
  config_path = format("../../%s/network", local.account)
}

dependency "dns" {
  config_path = "../../global/dns"
  enabled     = local.account == "prod"
}
