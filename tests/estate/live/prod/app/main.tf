data "terraform_remote_state" "database" {
  backend = "s3"
  config = {
    bucket = "acme-terraform-state"
    key    = "prod/database.tfstate"
    region = "eu-west-1"
  }
}

module "api" {
  source = "../../../modules/function"

  name       = "prod-api"
  source_dir = "${path.module}/../../../functions/api"
  policy     = file("${path.module}/../../../vendor/policies/api.json")

  memory_mb = 128

  environment = {
    DATABASE_HOST = data.terraform_remote_state.database.outputs.address
    LOG_LEVEL     = "info"
  }

  timeout_seconds = 10
}

resource "aws_s3_object" "regions" {
  bucket      = "acme-artifacts"
  key         = "prod/regions.bin"
  source      = "${path.module}/../../../assets/regions.bin"
  source_hash = filemd5("${path.module}/../../../assets/regions.bin")
}

# The release pipeline writes the value.
resource "aws_ssm_parameter" "release" {
  name           = "/prod/api/release"
  description    = "The current release"
  type           = "String"
  insecure_value = "none"

  lifecycle {
    ignore_changes = [insecure_value]
  }
}
