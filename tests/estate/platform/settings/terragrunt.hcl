include "root" {
  path = find_in_parent_folders("root.hcl")
}

dependency "paging" {
  config_path = "../paging"
}

inputs = {
  topic_arn = dependency.paging.outputs.topic_arn
}
