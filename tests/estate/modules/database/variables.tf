variable "name" {
  type = string
}

variable "vpc_id" {
  type = string
}

variable "subnet_ids" {
  type = list(string)
}

variable "clients" {
  type = list(object({ name = string, cidr = string }))
}

variable "storage_gb" {
  type = number
}

variable "owner" {
  type = string
}
