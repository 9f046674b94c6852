variable "name" {
  type = string
}

variable "source_dir" {
  type = string
}

variable "policy" {
  type = string
}

variable "memory_mb" {
  type = number
}

variable "timeout_seconds" {
  type = number
}

variable "environment" {
  type = map(string)
}
