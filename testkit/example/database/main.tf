terraform {
  backend "local" {
    path = "@STATE@/database.tfstate"
  }
}

resource "terraform_data" "cluster" {
  input = { size = "small" }
}

resource "terraform_data" "backup" {
  input = "nightly"
}
