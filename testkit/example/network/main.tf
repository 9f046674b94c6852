terraform {
  backend "local" {
    path = "@STATE@/network.tfstate"
  }
}

resource "terraform_data" "subnet" {
  for_each = toset(["a"])
  input    = "zone-${each.key}"
}
