terraform {
  backend "local" {
    path = "@STATE@/network.tfstate"
  }
}

resource "terraform_data" "subnet" {
  for_each = toset(["a"])
  input    = "zone-${each.key}"
}

output "subnet_ids" {
  value = [for subnet in terraform_data.subnet : subnet.id]
}
