variable "image" {
  type = string
}

resource "terraform_data" "server" {
  triggers_replace = var.image
}
