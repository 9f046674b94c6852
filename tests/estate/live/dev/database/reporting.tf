resource "aws_db_instance" "reporting" {
  identifier                  = "dev-reporting"
  engine                      = "postgres"
  instance_class              = "db.t4g.micro"
  allocated_storage           = 20
  username                    = "reports"
  manage_master_user_password = true
  backup_retention_period     = 1
  skip_final_snapshot         = true
}
