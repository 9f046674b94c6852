//! Inputs that reach deep into each parser, for mutations to start from.

#[cfg(test)]
pub const ODDITIES: &[&str] = &[
    "\0\r\n\t\u{1b}[",
    "é\u{200b}😀\u{202e}\u{a0}",
    "\"'`\\${%{",
    "<!<@|>&",
    "../../..//",
    "-99999999999999999999e999",
];

pub const COMMANDS: &[&str] = &[
    "plan acme/infra#12 -p 'prod/*' -w blue -- -target=a.b[\"c\"] -var x=1 -destroy",
    "> quoted\n\n`planwire lock --reason “a b” --for 2h`",
    "<@U0BOT> apply <https://forge.example/g/r/-/merge_requests/3|!3> —plan 0a1b --remaining",
    "planwire plan -- -replace a.b",
];

pub const CONFIGURATIONS: &[&str] = &[r#"poll_interval = "60s"
[slack]
bot_token = "${TOKEN}"
channel = "C0123"
[engine]
pass_env = ["AWS_*"]
[limits]
plan_time = "1h"
[[forge]]
name = "a"
kind = "gitlab"
url = "https://forge.example"
token = "$${x}${TOKEN}"
[[repo]]
forge = "a"
name = "acme/**"
stages = [{ name = "dev", projects = ["dev/**"] }]
apply_env."prod/**" = { ROLE = "${TOKEN}" }
no_op = { authors = ["a"], files = ["**"], digest_at = "09:00" }
"#];

pub const OUTPUTS: &[&str] = &[
    "hunter2 é\n  # a.b[\"hunter2 é\"] will be created\n  + resource \"a\" \"b\" {\n      c = \"hunter2\n é\"\n\nPlan: 1 to add",
    "{\"k\":\"in-json\"}\na.b: (output suppressed due to it)\nError running command 'x'\n\nError: y\n\n  with a.b\nLock Info:\n ID: 1",
];

pub const TEXTS: &[&str] = &[
    "# Title\n\n**bold** <!channel> [a](https://b.example/<@U1>) `c`\n\n```diff\n- d\n```\n> <details>@e</details>\n1. f",
    "*bold* _it_ <@U1|a> <https://b.example|c> ```d\n/merge\n``` &lt;!here&gt;\nplanwire apply",
];

pub const PLANS: &[&str] = &[
    r#"{"format_version":"1.2","planned_values":{},"variables":{"v":{"value":"s3cret"}},
"resource_changes":[{"address":"module.m[\"k\"].a.b[0]","previous_address":"a.c","mode":"managed","provider_name":"p",
"change":{"actions":["delete","create"],"before":{"x":[1,{"y":"s3cret"}]},"after":{"x":[2]},"after_unknown":{"id":true},
"before_sensitive":{"x":[false,{"y":true}]},"after_sensitive":{}}}],"resource_drift":[],
"output_changes":{"o":{"actions":["update"],"before":1,"after":2,"after_sensitive":true}},
"configuration":{"provider_config":{"p":{"name":"p","expressions":{"r":{"references":["var.v"]}}}},
"root_module":{"variables":{"v":{"sensitive":true}},"module_calls":{"m":{"expressions":{},"module":{"resources":[
{"address":"a.b","provider_config_key":"p","provisioners":[{"type":"local-exec"}]}]}}}}},
"prior_state":{"values":{"root_module":{"resources":[{"type":"terraform_remote_state","mode":"data",
"values":{"backend":"local","config":{},"outputs":{"a":1}},"sensitive_values":{}}]}}}}"#,
];

pub const REPOSITORIES: &[&str] = &[
    r#"=== atlantis.yaml
version: 3
autodiscover: {mode: enabled, ignore_paths: ["c/**"]}
projects:
  - &a {name: a, dir: a, branch: /ma.n/, workflow: w, terraform_version: v1.5, execution_order_group: 2}
  - {<<: *a, name: b, depends_on: [a], execution_order_group: 1, autoplan: {when_modified: ["../[a-c]/**", "!*.md"]}}
  - {dir: "b*", workspace: x, apply_requirements: [approved], repo_locks: {mode: disabled}}
workflows:
  w: {plan: {steps: [init, {run: {command: a, output: [hide, {filter_regex: "a+"}]}}, {env: {name: A, value: 1}}]}}
=== a/main.tf
terraform { required_version = "~> 1.5" }
=== b/main.tf
"#,
    r#"=== planwire.yaml
projects:
  - &a {dir: a, workspace: w, var_files: [../v.tfvars], depends_on: [b]}
  - {<<: *a, workspace: x}
ignore: ["c/**"]
=== v.tfvars
name = "b"
=== a/main.tf
variable "name" {}
module "m" { source = "../m" }
data "terraform_remote_state" "s" {
  for_each = toset([for it in split(",", var.name) : lower(it) if it != ""])
  backend  = "s3"
  config   = { bucket = "s", key = format("%s/%02d", each.key, 1) }
}
=== b/main.tf.json
{"terraform": {"backend": {"s3": {"bucket": "s", "key": "b/01"}}}}
=== m/main.tf
locals { a = templatefile("${path.module}/${substr(replace("t.tpl", "/x+/", ""), 0, -1)}", yamldecode(file("d.yaml"))) }
=== m/t.tpl
%{ for a in b }${file(a)}%{ endfor }
=== m/link.tf
-> ../a/main.tf
"#,
    r#"=== root.hcl
remote_state {
  backend = "local"
  config  = { path = "/s/${path_relative_to_include()}" }
}
=== a/terragrunt.hcl
include "root" { path = find_in_parent_folders("root.hcl") }
locals { b = read_terragrunt_config("../b/terragrunt.hcl") }
terraform { source = "${get_repo_root()}/m//${element(regex("(.)", "x"), 0)}" }
dependency "b" { config_path = true ? "../b" : "../c" }
=== b/terragrunt.hcl
dependencies { paths = [for it in fileset(".", "*") : dirname(it)] }
terraform { source = "." }
"#,
];

pub const SLACK: &[&str] = &[
    "command=%2Fplanwire&text=plan+acme%2Finfra%231&user_id=U1&channel_id=C1&trigger_id=1.2&response_url=https%3A%2F%2Fa",
    r#"{"event_id":"E1","event":{"type":"app_mention","user":"U1","channel":"C1","ts":"1.000002","thread_ts":"1.0","text":"a"}}"#,
    r#"{"event":{"type":"message","subtype":"message_changed","channel":"C1","event_ts":"2.1","message":{"user":"U1","ts":"1.2","thread_ts":"1.0","text":"a"}}}"#,
    r#"{"type":"block_actions","user":{"id":"U1"},"channel":{"id":"C1"},"actions":[{"action_id":"apply","action_ts":"3.4","value":"{}"}]}"#,
];
