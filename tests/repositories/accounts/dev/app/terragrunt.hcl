include "root" {
  path = find_in_parent_folders("root.hcl")
}

include "app" {
  path   = "${dirname(find_in_parent_folders("root.hcl"))}/_common/app.hcl"
  expose = true
}

terraform {
  source = "../../modules//service"
}
