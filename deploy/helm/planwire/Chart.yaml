apiVersion: v2
name: planwire
description: Plans Terraform, OpenTofu and Terragrunt pull requests in Slack, and applies on merge what was reviewed
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
