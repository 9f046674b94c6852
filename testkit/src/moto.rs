//! A mock of AWS on loopback, which `scripts/bench` installs.

use std::process::Stdio;

use tokio::process::{Child, Command};

use crate::server::free_port;
use crate::{tools, until};

pub struct Moto {
    pub url: String,
    _process: Child,
}

impl Moto {
    pub async fn start() -> Self {
        let port = free_port(28000);
        let mut command = Command::new(tools::installed().with_file_name("moto").join("bin/moto_server"));
        command.args(["--host", "127.0.0.1", "--port", &port.to_string()]).env("AWS_EC2_METADATA_DISABLED", "true");
        let process = command.stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).spawn();
        let moto = Self { url: format!("http://127.0.0.1:{port}"), _process: process.expect("moto is installed") };
        until("moto to listen", async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await.ok()).await;
        moto
    }

    /// A provider block that reaches this mock, and looks nothing up anywhere else.
    pub fn provider(&self) -> String {
        let url = &self.url;
        format!(
            r#"terraform {{
  required_providers {{
    aws = {{ source = "registry.terraform.io/hashicorp/aws" }}
  }}
}}
provider "aws" {{
  region                      = "us-east-1"
  access_key                  = "mock"
  secret_key                  = "mock"
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_requesting_account_id  = true
  endpoints {{
    ssm = "{url}"
    sts = "{url}"
    iam = "{url}"
  }}
}}
"#
        )
    }
}
