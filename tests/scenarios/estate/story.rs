//! What the team does to its estate.

use reqwest::Method;

use super::Edit::{Add, Append, Delete, Replace, Write};
use super::{Estate, POLICY};
use crate::support::*;

const DEV_APP: &str = "live/dev/app/main.tf";
const DEV_DATABASE: &str = "live/dev/database/main.tf";
const PROD_APP: &str = "live/prod/app/main.tf";
const PROD_DATABASE: &str = "live/prod/database/main.tf";

pub(super) async fn quick(estate: &mut Estate) {
    build_layers(estate).await;
    change_one_function_twice(estate).await;
    open_a_port_by_hand(estate).await;
}

pub(super) async fn whole(estate: &mut Estate) {
    quick(estate).await;
    units(estate).await;
    change_databases(estate).await;
    change_applications(estate).await;
    change_networks(estate).await;
    tamper_with_updates(estate).await;
    tamper_with_deletes(estate).await;
    estate
        .merge(
            "Explain the layout",
            &[Write(
                "README.md",
                "Networks first, then databases, then applications.\n",
            )],
        )
        .await;
}

pub(super) async fn units(estate: &mut Estate) {
    let units = [
        Add("platform/root.hcl"),
        Add("platform/paging"),
        Add("platform/settings"),
    ];
    estate.merge("Page on call", &units).await;
    let renamed = Replace("platform/paging/main.tf", r#"= "paging""#, r#"= "on-call""#);
    let pull = estate.merge("Replace the topic", &[renamed]).await;
    assert_has(
        &estate.world.thread(&pull)[1].text,
        &[
            "*replace*",
            "`platform/settings`",
            "Look-ahead",
            "`insecure_value`",
        ],
    );
    estate
        .merge(
            "Rename the topic",
            &[Replace(
                "platform/paging/terragrunt.hcl",
                "On call",
                "Platform on call",
            )],
        )
        .await;
}

async fn build_layers(estate: &mut Estate) {
    let layers = [
        Add("modules/network"),
        Add("live/ENV/network"),
        Add("modules/database"),
        Add("live/ENV/database"),
        Add("modules/function"),
        Add("live/ENV/app"),
    ];
    estate.merge("Add all three layers", &layers).await;
    let deployed = estate
        .aws
        .call("s3", Method::GET, "/acme-artifacts/dev/regions.bin", "")
        .await;
    assert_eq!(deployed, "first edition");
}

async fn change_one_function_twice(estate: &mut Estate) {
    let memory = [Replace(DEV_APP, "memory_mb = 128", "memory_mb = 256")];
    let timeout = [Replace(
        DEV_APP,
        "timeout_seconds = 10",
        "timeout_seconds = 20",
    )];
    estate
        .merge_overlapping([
            ("Give the API more memory", &memory),
            ("Give the API more time", &timeout),
        ])
        .await;
}

/// The pull changes the database too, whose `latest_restorable_time` moves all the while.
async fn open_a_port_by_hand(estate: &mut Estate) {
    let pull = estate
        .approved(
            "Hand the database over",
            &[Replace(
                DEV_DATABASE,
                r#"owner = "orders""#,
                r#"owner = "data""#,
            )],
        )
        .await;
    let groups = estate
        .by_hand(
            "ec2",
            "Action=DescribeSecurityGroups&Filter.1.Name=group-name&Filter.1.Value.1=dev-orders",
        )
        .await;
    let group = groups
        .split_once("<groupId>")
        .unwrap()
        .1
        .split('<')
        .next()
        .unwrap();
    let rule = [
        "IpProtocol=tcp",
        "FromPort=22",
        "ToPort=22",
        "IpRanges.1.CidrIp=0.0.0.0/0",
    ]
    .map(|it| format!("&IpPermissions.1.{it}"));
    estate
        .by_hand(
            "ec2",
            &format!(
                "Action=AuthorizeSecurityGroupIngress&GroupId={group}{}",
                rule.concat()
            ),
        )
        .await;
    estate
        .land_tampered(
            &pull,
            &["`module.database.aws_security_group.this` has changed since the review in `ingress"],
        )
        .await;
    assert!(
        !said_on(&estate.world, &pull)
            .await
            .contains("aws_db_instance.this` has changed")
    );
}

async fn change_databases(estate: &mut Estate) {
    estate
        .merge(
            "Grow the database",
            &[Replace(PROD_DATABASE, "storage_gb = 20", "storage_gb = 50")],
        )
        .await;

    let open = Replace(DEV_DATABASE, "10.0.1.0/28", "0.0.0.0/0");
    let pull = estate.merge("Reach the database from home", &[open]).await;
    assert_has(
        &estate.world.thread(&pull)[1].text,
        &[
            "aws_security_group.this`",
            "(port 5432) gains ⚠️ any address",
        ],
    );

    let first = "clients = [\n    { name = \"analytics\", cidr = \"10.0.3.0/28\" },";
    let last = "    { name = \"vpn\", cidr = \"10.0.4.0/28\" },\n  ]";
    let pulls = [
        (
            "Let analytics in",
            &[Replace(PROD_DATABASE, "clients = [", first)][..],
        ),
        ("Let the VPN in", &[Replace(PROD_DATABASE, "  ]", last)]),
    ];
    estate.merge_overlapping(pulls).await;

    let team = [Replace(
        "live/prod/database/providers.tf",
        r#""platform""#,
        r#""data""#,
    )];
    let owner = [Replace(
        PROD_DATABASE,
        r#"owner = "orders""#,
        r#"owner = "checkout""#,
    )];
    estate
        .merge_overlapping([
            ("Change the default tags", &team),
            ("Change the owner", &owner),
        ])
        .await;
}

async fn change_applications(estate: &mut Estate) {
    estate
        .merge(
            "Greet otherwise",
            &[Replace("functions/api/index.js", "Hello", "Good morning")],
        )
        .await;
    estate
        .merge(
            "Let functions open streams",
            &[Replace(
                "modules/function/main.tf",
                r#""logs:PutLogEvents""#,
                r#""logs:CreateLogStream", "logs:PutLogEvents""#,
            )],
        )
        .await;

    let commit = estate
        .policies
        .commit(&[("api.json", &POLICY.replace("@ACTION@", "s3:ListBucket"))])
        .await;
    estate
        .world
        .stage_submodule("vendor/policies", &estate.policies.relative_url(), &commit)
        .await;
    estate.merge("Bump the policies", &[]).await;
    assert_has(
        &estate
            .by_hand(
                "iam",
                "Action=GetRolePolicy&RoleName=prod-api&PolicyName=own",
            )
            .await,
        &["ListBucket"],
    );

    estate
        .merge(
            "Update the regions",
            &[Write("assets/regions.bin", "second edition")],
        )
        .await;
    assert_eq!(
        estate
            .aws
            .call("s3", Method::GET, "/acme-artifacts/prod/regions.bin", "")
            .await,
        "second edition"
    );

    let level = [Replace(PROD_APP, r#""info""#, r#""warn""#)];
    let cache = [Replace(
        PROD_APP,
        "environment = {",
        "environment = {\n    CACHE_SECONDS = \"60\"",
    )];
    estate
        .merge_overlapping([("Log less", &level), ("Cache answers", &cache)])
        .await;

    let pull = estate
        .approved(
            "Describe the release",
            &[Replace(PROD_APP, "The current release", "What is deployed")],
        )
        .await;
    let release = r#"{"Name": "/prod/api/release", "Value": "1.2.3", "Type": "String", "Overwrite": true, "Description": "The current release"}"#;
    estate
        .by_hand("ssm", &format!("AmazonSSM.PutParameter {release}"))
        .await;
    estate.land(&pull).await;

    let moved = "moved {\n  from = aws_s3_object.regions\n  to   = aws_s3_object.region_table\n}";
    let rename = Replace(
        "live/ENV/app/main.tf",
        r#""aws_s3_object" "regions""#,
        r#""aws_s3_object" "region_table""#,
    );
    let bucket = "resource \"aws_s3_bucket\" \"old\" {\n  bucket = \"old\"\n  acl = \"private\"\n}";
    let careless = [
        Replace(DEV_APP, r#"object" "regions""#, r#"object" "region_table""#),
        Write("live/dev/app/bucket.tf", bucket),
    ];
    let pull = estate.approved("Tidy the storage", &careless).await;
    assert_has(
        &said_on(&estate.world, &pull).await,
        &[moved, "Deprecated, in `aws_s3_bucket.old`"],
    );
    let closed = serde_json::json!({"state": "closed"});
    estate.world.forge.edit_pull(pull.number, closed).await;
    estate
        .merge(
            "Rename the table",
            &[rename, Write("live/ENV/app/moved.tf", moved)],
        )
        .await;
}

async fn change_networks(estate: &mut Estate) {
    let reworded = Replace(
        "modules/network/main.tf",
        r#""Endpoints""#,
        r#""VPC endpoints""#,
    );
    let pull = estate.merge("Reword a security group", &[reworded]).await;
    let said = said_on(&estate.world, &pull).await;
    assert!(
        said.contains("**replace**") && !said.contains("undoes a change"),
        "{said}"
    );

    let zones = Replace("modules/network/main.tf", "b = 1 }", "b = 1, c = 2 }");
    let pull = estate.merge("Use a third zone", &[zones]).await;
    assert_has(
        &estate.world.thread(&pull)[1].text,
        &[
            "`live/prod/database`",
            "aws_db_subnet_group.this`: `subnet_ids`",
        ],
    );

    let output = "output \"name\" {\n  value = \"core\"\n}";
    estate
        .merge(
            "Add an output",
            &[Write("live/ENV/network/outputs.tf", output)],
        )
        .await;
    let pull = estate
        .merge(
            "Remove the output",
            &[Delete("live/ENV/network/outputs.tf")],
        )
        .await;
    assert_has(
        &estate.world.thread(&pull)[1].text,
        &["remove `output.name`"],
    );

    let gateway = "resource \"aws_internet_gateway\" \"this\" {\n  vpc_id = aws_vpc.this.id\n}";
    estate
        .merge(
            "Add gateways",
            &[Append("modules/network/main.tf", gateway)],
        )
        .await;
}

async fn tamper_with_updates(estate: &mut Estate) {
    let pull = estate
        .approved(
            "Give prod more time",
            &[Replace(
                PROD_APP,
                "timeout_seconds = 10",
                "timeout_seconds = 30",
            )],
        )
        .await;
    estate
        .aws
        .call(
            "lambda",
            Method::PUT,
            "/2015-03-31/functions/prod-api/configuration",
            r#"{"MemorySize": 2048}"#,
        )
        .await;
    estate
        .land_tampered(&pull, &["`module.api.aws_lambda_function.this` has changed since the review in `memory_size`"])
        .await;

    let pull = estate
        .approved(
            "Hand the database back",
            &[Replace(
                DEV_DATABASE,
                r#"owner = "data""#,
                r#"owner = "orders""#,
            )],
        )
        .await;
    let database = "ResourceName=arn:aws:rds:eu-west-1:123456789012:db:dev-orders";
    estate
        .by_hand(
            "rds",
            &format!(
                "Action=AddTagsToResource&{database}&Tags.Tag.1.Key=Owner&Tags.Tag.1.Value=audit"
            ),
        )
        .await;
    estate
        .land_tampered(&pull, &["`module.database.aws_db_instance.this` has changed since the review in `tags.Owner`"])
        .await;
}

async fn tamper_with_deletes(estate: &mut Estate) {
    let pull = estate
        .approved("Retire the importer", &[Delete("live/dev/app/roles.tf")])
        .await;
    estate
        .by_hand("iam", "Action=DeleteRole&RoleName=dev-importer")
        .await;
    let trust = r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"sts:AssumeRole","Principal":{"Service":"glue.amazonaws.com"}}]}"#;
    estate
        .by_hand(
            "iam",
            &format!("Action=CreateRole&RoleName=dev-importer&AssumeRolePolicyDocument={trust}"),
        )
        .await;
    estate
        .land_tampered(
            &pull,
            &[
                "`aws_iam_role.importer` is not the object that was reviewed",
                "`unique_id`",
            ],
        )
        .await;

    // The same database is retired twice: once untouched, and once after someone has made it keep
    // more backups.
    let reporting = "live/dev/database/reporting.tf";
    estate.merge("Retire reporting", &[Delete(reporting)]).await;
    estate
        .merge("Bring reporting back", &[Add(reporting)])
        .await;
    let pull = estate
        .approved("Retire reporting for good", &[Delete(reporting)])
        .await;
    estate
        .by_hand(
            "rds",
            "Action=ModifyDBInstance&DBInstanceIdentifier=dev-reporting&BackupRetentionPeriod=30&ApplyImmediately=true",
        )
        .await;
    estate
        .land_tampered(
            &pull,
            &[
                "`aws_db_instance.reporting` would be destroyed with other safeguards",
                "`backup_retention_period`",
            ],
        )
        .await;
}
