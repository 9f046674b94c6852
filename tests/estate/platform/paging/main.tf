variable "display_name" {
  type = string
}

resource "aws_sns_topic" "paging" {
  name         = "paging"
  display_name = var.display_name
}

output "topic_arn" {
  value = aws_sns_topic.paging.arn
}
