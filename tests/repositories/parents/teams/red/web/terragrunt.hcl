include {
  path = find_in_parent_folders()
}

locals {
  settings = yamldecode(file(find_in_parent_folders("settings.yaml")))
  team     = regex("teams/([^/]+)/", get_terragrunt_dir())[0]
  marker   = run_cmd("--terragrunt-quiet", "touch", "${get_terragrunt_dir()}/ran")
}

dependency "cluster" {
  config_path = "${path_relative_from_include()}/${local.settings.shared}"
}

dependencies {
  paths = [for name in ["queue", "web"] : "../../${local.team}/${name}" if name != basename(get_terragrunt_dir())]
}
