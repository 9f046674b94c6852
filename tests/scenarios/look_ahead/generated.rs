//! Checks look-aheads against the true plans, for random outputs and random ways of using them.
//!
//! Each case is one output of the upstream, before and after a change, and one resource of the
//! dependent. A merge is applied only if the look-ahead covers the true plan. Where all is known,
//! the two must also do the very same.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::Value;
use testkit::world::World;

use super::terragrunt::{first_unit, root_file, unit};
use super::{GIVEN, network, state_of};
use crate::support::*;

on_github!(a_look_ahead_agrees_with_the_true_plan);

const TEXTS: [&str; 7] = [
    r#""plain""#,
    r#""""#,
    r#""two\nlines""#,
    r#""quote \" and \\""#,
    r#""$${not.code}""#,
    r#""é 😀""#,
    r#""123""#,
];
/// Unknown until the apply, which gives it a new value.
const NEW_ID: &str = "terraform_data.vpc.id";
/// Unknown until the apply, which gives it the value that it had.
const SAME_ID: &str = "(terraform_data.vpc.id == \"\" ? \"never\" : \"same\")";

struct Case {
    /// The output's expression, before and after.
    values: [String; 2],
    is_sensitive: bool,
    /// The dependent's arguments, with `@` for the output.
    arguments: &'static str,
}

fn value(random: &mut Rng, depth: u32, may_be_unknown: bool) -> String {
    let text = |random: &mut Rng| TEXTS[random.usize(..TEXTS.len())];
    let inner = |random: &mut Rng| value(random, depth + 1, may_be_unknown);
    match random.u8(..if depth < 2 { 10 } else { 5 }) {
        0 if may_be_unknown => NEW_ID.to_owned(),
        1 if may_be_unknown => SAME_ID.to_owned(),
        0..=2 => text(random).to_owned(),
        3 => ["0", "-1.5", "5432"][random.usize(..3)].to_owned(),
        4 => random.bool().to_string(),
        5 => format!("toset([{}, {}])", text(random), text(random)),
        6 => format!(
            "tomap({{ \"a b\" = {}, c = {} }})",
            text(random),
            text(random)
        ),
        7 => format!("tolist([{}])", text(random)),
        8 => format!("[{}, {}]", inner(random), inner(random)),
        _ => format!("{{ a = {}, b = {} }}", inner(random), inner(random)),
    }
}

fn case(random: &mut Rng) -> Case {
    let may_be_unknown = random.bool();
    let before = value(random, 0, may_be_unknown);
    let after = match random.u8(..3) {
        0 => before.clone(),
        _ => value(random, 0, may_be_unknown),
    };
    let uses = [
        "input = @",
        "triggers_replace = @",
        "input = { within = [@] }",
        "input = jsonencode(@)",
        "input = @\n  triggers_replace = [1, @]",
    ];
    Case {
        values: [before, after],
        is_sensitive: random.u8(..8) == 0,
        arguments: uses[random.usize(..uses.len())],
    }
}

fn upstream(cases: &[Case], edition: usize) -> String {
    let output = |(at, case): (usize, &Case)| {
        let Case {
            values,
            is_sensitive,
            ..
        } = case;
        format!(
            "output \"o{at}\" {{\n  value = {}\n  sensitive = {is_sensitive}\n}}\n",
            values[edition]
        )
    };
    network(edition as u32) + &String::from_iter(cases.iter().enumerate().map(output))
}

/// `reference` is how it reads an output, up to the output's name.
fn resources(cases: &[Case], reference: &str) -> String {
    let resource = |(at, case): (usize, &Case)| {
        let arguments = case.arguments.replace('@', &format!("{reference}o{at}"));
        format!("resource \"terraform_data\" \"r{at}\" {{\n  {arguments}\n}}\n")
    };
    cases.iter().enumerate().map(resource).collect()
}

/// Returns what the latest plan of a project that meets `condition` does, by address.
async fn actions(world: &World, project: &str, condition: &str) -> BTreeMap<String, String> {
    let source = format!(
        "report FROM plans WHERE dir = '{project}' AND {condition} ORDER BY id DESC LIMIT 1"
    );
    let report: Value = serde_json::from_str(&world.text(&source).await).unwrap();
    let text = |change: &Value, key: &str| change[key].as_str().unwrap().to_owned();
    let changes = report["changes"].as_array().unwrap().iter();
    changes
        .map(|it| (text(it, "address"), text(it, "action")))
        .collect()
}

async fn a_look_ahead_agrees_with_the_true_plan(world: &mut World) {
    let seed = setting("PLANWIRE_SEED", 1);
    let mut random = Rng::with_seed(seed);
    let cases = Vec::from_iter((0..setting("PLANWIRE_CASES", 120)).map(|_| case(&mut random)));
    let root = root_file(world);
    begin_with(world, &["plain"], &[("root.hcl", &root)]).await;

    // One object takes them all, as Terragrunt gives a lone string to an untyped variable only.
    let variable = "variable \"given\" { type = any }\n";
    let files = [
        ("net/terragrunt.hcl", first_unit()),
        ("net/main.tf", &upstream(&cases, 0)),
        (
            "plain/main.tf",
            &(state_of(world, "net", "") + &resources(&cases, &format!("{GIVEN}."))),
        ),
        (
            "unit/terragrunt.hcl",
            &unit("net", "inputs = { given = dependency.up.outputs }"),
        ),
        (
            "unit/main.tf",
            &(variable.to_owned() + &resources(&cases, "var.given.")),
        ),
    ];
    land(world, "Before", &files, "success").await;
    land(
        world,
        "After",
        &[("net/main.tf", &upstream(&cases, 1))],
        "success",
    )
    .await;

    for project in ["plain", "unit"] {
        let ahead = actions(world, project, "run_id IS NOT NULL").await;
        let truth = actions(world, project, "run_id IS NULL").await;
        let mut spared = 0;
        for (at, case) in cases.iter().enumerate() {
            let address = format!("terraform_data.r{at}");
            let [ahead, truth] = [&ahead, &truth].map(|all| all.get(&address));
            let is_known = !case.values[1].contains("vpc.id");
            assert!(
                ahead == truth || (!is_known && ahead.is_some()),
                "seed {seed}, {project}: {ahead:?} is not {truth:?} for {} with {:?}",
                case.arguments,
                case.values
            );
            spared += usize::from(ahead != truth);
        }
        assert!(
            truth.len() > cases.len() / 3,
            "too few cases change anything"
        );
        report(&format!(
            "look-ahead: {} cases in {project}, of which {} change, and {spared} did less than was shown",
            cases.len(),
            truth.len()
        ));
    }
}
