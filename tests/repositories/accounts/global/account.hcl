locals {
  name = "global"
}
