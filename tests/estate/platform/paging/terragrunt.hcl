include "root" {
  path = find_in_parent_folders("root.hcl")
}

inputs = {
  display_name = "On call"
}
