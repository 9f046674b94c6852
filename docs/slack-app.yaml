display_information:
  name: Planwire
  description: Plans Terraform and OpenTofu pull requests, and applies them on merge
features:
  bot_user:
    display_name: planwire
oauth_config:
  scopes:
    bot:
      - chat:write
      - channels:history
      - groups:history
