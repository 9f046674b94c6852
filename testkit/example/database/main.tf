terraform {
  backend "local" {
    path = "@STATE@/database.tfstate"
  }
}

data "terraform_remote_state" "network" {
  backend = "local"
  config  = { path = "@STATE@/network.tfstate" }
}

resource "terraform_data" "cluster" {
  input = {
    subnet_ids = data.terraform_remote_state.network.outputs.subnet_ids
    replicas   = length(data.terraform_remote_state.network.outputs.subnet_ids)
  }
}

resource "terraform_data" "backup" {
  input = "nightly"
}
