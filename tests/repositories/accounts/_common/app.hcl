locals {
  modules = "${dirname(find_in_parent_folders("root.hcl"))}/modules"
}

dependency "network" {
  config_path = "${get_terragrunt_dir()}/../network"
}

dependency "database" {
  config_path = "../database"
}

dependencies {
  paths = ["${get_parent_terragrunt_dir()}/../global/dns"]
}
