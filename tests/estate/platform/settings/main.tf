variable "topic_arn" {
  type = string
}

resource "aws_ssm_parameter" "paging_topic" {
  name           = "/platform/paging-topic"
  type           = "String"
  insecure_value = var.topic_arn
}
