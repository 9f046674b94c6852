include {
  path = find_in_parent_folders()
}

dependency "network" {
  config_path = get_env("NETWORK_UNIT", "../../../platform/network")
}
