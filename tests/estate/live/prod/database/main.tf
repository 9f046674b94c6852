data "terraform_remote_state" "network" {
  backend = "s3"
  config = {
    bucket = "acme-terraform-state"
    key    = "prod/network.tfstate"
    region = "eu-west-1"
  }
}

module "database" {
  source = "../../../modules/database"

  name       = "prod-orders"
  vpc_id     = data.terraform_remote_state.network.outputs.vpc_id
  subnet_ids = data.terraform_remote_state.network.outputs.subnet_ids

  clients = [
    { name = "applications", cidr = "10.20.0.0/16" },
    { name = "bastion", cidr = "10.0.1.0/28" },
    { name = "monitoring", cidr = "10.0.2.0/28" },
  ]

  storage_gb = 20

  owner = "orders"
}

output "address" {
  value = module.database.address
}
