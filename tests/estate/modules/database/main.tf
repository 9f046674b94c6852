resource "aws_db_subnet_group" "this" {
  name       = var.name
  subnet_ids = var.subnet_ids
}

resource "aws_security_group" "this" {
  name   = var.name
  vpc_id = var.vpc_id
  tags   = { Owner = var.owner }

  dynamic "ingress" {
    for_each = var.clients

    content {
      description = ingress.value.name
      cidr_blocks = [ingress.value.cidr]
      protocol    = "tcp"
      from_port   = 5432
      to_port     = 5432
    }
  }
}

resource "aws_db_instance" "this" {
  identifier                  = var.name
  engine                      = "postgres"
  instance_class              = "db.t4g.small"
  allocated_storage           = var.storage_gb
  username                    = "orders"
  manage_master_user_password = true
  db_subnet_group_name        = aws_db_subnet_group.this.name
  vpc_security_group_ids      = [aws_security_group.this.id]
  backup_retention_period     = 7
  final_snapshot_identifier   = "${var.name}-final"
  apply_immediately           = true
  tags                        = { Owner = var.owner }
}

output "address" {
  value = aws_db_instance.this.address
}
