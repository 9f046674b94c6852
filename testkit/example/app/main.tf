terraform {
  backend "local" {
    path = "@STATE@/app.tfstate"
  }
}

module "web" {
  source = "../modules/service"
  image  = "web:1.0"
}
