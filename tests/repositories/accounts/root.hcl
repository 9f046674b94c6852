locals {
  account = read_terragrunt_config(find_in_parent_folders("account.hcl"))
}

remote_state {
  backend = "local"
  config  = { path = "/states/${local.account.locals.name}/${path_relative_to_include()}" }
}
