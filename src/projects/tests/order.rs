use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::domain::project::nearest_upstream;
use crate::projects::order::graph::Graph;

fn reading(config: &str) -> String {
    format!("data \"terraform_remote_state\" \"other\" {{\n  backend = \"s3\"\n  {config}\n}}\n")
}

fn reading_key(key: &str) -> String {
    reading(&format!(
        "config = {{ bucket = \"states\", key = \"{key}\" }}"
    ))
}

fn upstream_of_app(code: &str) -> String {
    let other = |kind: &str, settings: &str| {
        format!("terraform {{\n  backend \"{kind}\" {{\n{settings}\n}}\n}}")
    };
    let catalog = catalog(&[
        ("app/main.tf", &format!("{}{code}", s3("app"))),
        ("dev/net/main.tf", &s3("dev/net")),
        ("prod/net/main.tf", &s3("prod/net")),
        ("implicit/main.tf", ""),
        ("settings.yaml", "env: prod"),
        ("db/main.tf", &s3("db")),
        ("db/env/blue.tfvars", ""),
        ("db/env/green.tfvars", ""),
        ("filled/main.tf", EMPTY_BACKEND),
        (
            "filled/backend.hcl",
            "bucket = \"states\"\nkey = \"filled\"",
        ),
        (
            "gcs/main.tf",
            &other("gcs", "bucket = \"b\"\nprefix = \"gcs/\""),
        ),
        (
            "local/main.tf",
            &other("local", "path = \"../states/local.tfstate\""),
        ),
        (
            "cloud/main.tf",
            "terraform {\n  cloud {\n    organization = \"acme\"\n    workspaces { name = \"w\" }\n  }\n}",
        ),
        (
            "modules/reader/main.tf",
            &format!("variable \"env\" {{}}\n{}", reading_key("${var.env}/net")),
        ),
    ]);
    Vec::from_iter(
        catalog
            .dependencies(&Project::named("app", &[]).key)
            .into_keys(),
    )
    .join(" ")
}

#[test]
fn a_remote_state_is_matched_to_the_backend_that_it_reads() {
    let of_kind = |kind: &str, config: &str| reading(config).replace("s3", kind);
    let table = [
        (reading_key("dev/net"), "dev/net"),
        (reading_key("filled"), "filled"),
        (reading_key("another/repository"), ""),
        (
            reading("config = { bucket = \"elsewhere\", key = \"dev/net\" }"),
            "",
        ),
        (
            reading("config = { bucket = var.unknown, key = \"dev/net\" }"),
            "dev/net",
        ),
        (reading_key("${var.unknown}/net"), ""),
        (reading_key("${var.unknown}"), ""),
        (
            format!(
                "variable \"env\" {{ default = \"prod\" }}\nlocals {{ key = \"${{var.env}}/net\" }}\n{}",
                reading_key("${local.key}")
            ),
            "prod/net",
        ),
        (
            reading(
                "for_each = toset([\"dev\", \"prod\"])\n  config = { bucket = \"states\", key = \"${each.key}/net\" }",
            ),
            "dev/net prod/net",
        ),
        (
            reading("count = 0\n  config = { bucket = \"states\", key = \"dev/net\" }"),
            "",
        ),
        (
            reading("workspace = \"blue\"\n  config = { bucket = \"states\", key = \"db\" }"),
            "db@blue",
        ),
        (
            reading_key("${yamldecode(file(\"../settings.yaml\")).env}/net"),
            "prod/net",
        ),
        (
            reading_key("${[\"dev\", \"prod\"][count.index]}/net"),
            "dev/net prod/net",
        ),
        (
            of_kind(
                "local",
                "config = { path = \"../implicit/terraform.tfstate\" }",
            ),
            "implicit",
        ),
        (reading_key("env:/green/db"), "db@green"),
        (
            "module \"m\" {\n  source = \"../modules/reader\"\n  env = \"dev\"\n}".to_owned(),
            "dev/net",
        ),
        (
            of_kind("gcs", "config = { bucket = \"b\", prefix = \"gcs\" }"),
            "gcs",
        ),
        (
            of_kind(
                "local",
                "config = { path = \"${path.module}/../states/local.tfstate\" }",
            ),
            "local",
        ),
        (
            of_kind(
                "remote",
                "config = { organization = \"acme\", workspaces = { name = \"w\" } }",
            ),
            "cloud",
        ),
    ];
    for (code, expected) in table {
        assert_eq!(upstream_of_app(&code), expected, "{code}");
    }
}

#[test]
fn states_that_read_each_other_are_an_error_where_their_order_matters() {
    let [a, b] = [("a", "b"), ("b", "a")].map(|(own, other)| s3(own) + &reading_key(other));
    let before = s3("a");
    let mut files = vec![("a/main.tf", &a[..]), ("b/main.tf", &b[..])];
    let cycle = "a → b → a is a cycle, as they read each other's states; say with `depends_on` in planwire.yaml which comes first";
    assert_eq!(
        problems(catalog(&files).all()),
        [format!("a: {cycle}"), format!("b: {cycle}")]
    );

    let changing_a = |before: &[(&str, &str)], after: &[(&str, &str)]| {
        problems(impact(tree(before), tree(after), "a/main.tf").affected).len()
    };
    assert_eq!(
        changing_a(&[("a/main.tf", &before), files[1]], &files),
        2,
        "the change that makes the cycle"
    );
    assert_eq!(
        changing_a(&files, &files),
        0,
        "a later change to one of them"
    );

    files.push(("planwire.yaml", "projects:\n- {dir: a, depends_on: [b]}"));
    assert_eq!(
        (
            listed(catalog(&files).all()),
            problems(catalog(&files).all())
        ),
        ("0:b 1:a".into(), vec![])
    );
}

const SIZE: usize = 12;

fn any_edges() -> impl Strategy<Value = Vec<(usize, usize)>> {
    prop::collection::vec((0..SIZE, 0..SIZE), 0..30)
}

/// Whether each project leads to each other, worked out the slow way.
fn closure(edges: &[(usize, usize)]) -> BTreeSet<(usize, usize)> {
    let mut leads: BTreeSet<_> = edges.iter().copied().collect();
    for via in 0..SIZE {
        let pairs = (0..SIZE).flat_map(|from| (0..SIZE).map(move |to| (from, to)));
        leads.extend(
            pairs
                .filter(|&(from, to)| leads.contains(&(from, via)) && leads.contains(&(via, to)))
                .collect::<Vec<_>>(),
        );
    }
    leads
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

    #[test]
    fn every_cycle_is_found_and_shown_by_a_real_path(edges in any_edges()) {
let leads = closure(&edges);
let (graph, cycles) = Graph::new(SIZE, edges.clone());
        let members: BTreeSet<usize> = cycles.iter().flat_map(|cycle| cycle.members.clone()).collect();
        prop_assert_eq!(members, (0..SIZE).filter(|&at| leads.contains(&(at, at))).collect::<BTreeSet<_>>());
        for cycle in &cycles {
            prop_assert!(cycle.path.len() > 1 && cycle.path.first() == cycle.path.last());
            prop_assert!(cycle.path.windows(2).all(|step| edges.contains(&(step[0], step[1]))));
        }
        prop_assert!((0..SIZE).all(|at| graph.dependencies(at).iter().all(|&next| !graph.leads(next, at))));
        prop_assert_eq!(&Graph::new(SIZE, edges.into_iter().rev()).1, &cycles);
    }

    /// Each edge is declared, or read from a remote state, or a Terragrunt unit's, by turns.
    #[test]
    fn layers_are_the_longest_chains_whatever_is_left_out(
        edges in any_edges(),
        names in Just((0..SIZE).collect::<Vec<_>>()).prop_shuffle(),
        chosen in prop::collection::btree_set(0..SIZE, 1..SIZE),
    ) {
        let edges: Vec<_> = edges.into_iter().filter(|(from, to)| from > to).collect();
let name = |at: usize| format!("p{}", names[at]);
let leads = closure(&edges);
let mut files = Vec::new();
let mut manifest = "projects:\n".to_owned();
        for at in 0..SIZE {
            let upstream = edges.iter().filter(|(from, _)| *from == at).map(|(_, to)| name(*to));
let mut code = s3(&name(at));
let mut unit = String::new();
            match at % 3 {
                0 => manifest += &format!("- {{dir: {}, depends_on: {:?}}}\n", name(at), Vec::from_iter(upstream)),
                1 => code.extend(upstream.map(|other| reading_key(&other))),
                _ => unit = format!("dependencies {{ paths = {:?} }}", Vec::from_iter(upstream.map(|other| format!("../{other}")))),
            }
            files.extend([(format!("{}/main.tf", name(at)), code), (format!("{}/terragrunt.hcl", name(at)), unit)]);
        }
        files.push(("planwire.yaml".into(), manifest));
        let catalog = catalog(&files.iter().map(|(path, text)| (&path[..], &text[..])).collect::<Vec<_>>());

        let mut layers = [0; SIZE];
        for &at in &chosen {
            layers[at] = chosen.iter().filter(|&&other| leads.contains(&(at, other))).map(|&other| layers[other] + 1).max().unwrap_or(0);
        }
        let expected: BTreeSet<(usize, String)> = chosen.iter().map(|&at| (layers[at], name(at))).collect();
        let expected = Vec::from_iter(expected.iter().map(|(layer, name)| format!("{layer}:{name}"))).join(" ");
        let changed = Vec::from_iter(chosen.iter().rev().map(|&at| format!("{}/main.tf", name(at)))).join(" ");
        prop_assert_eq!(affected(&catalog, &changed), expected);

        // What is drawn has the same order, and no arrow to spare.
        let projects: Vec<Project> = (0..SIZE).filter_map(|at| catalog.project(&Project::named(&name(at), &[]).key)).collect();
        let nearest = nearest_upstream(&Vec::from_iter(&projects));
        let drawn: Vec<_> = nearest.iter().enumerate().flat_map(|(from, all)| all.iter().map(move |to| (from, *to))).collect();
        prop_assert_eq!(&closure(&drawn), &leads);
        prop_assert!(drawn.iter().all(|&(from, to)| (0..SIZE).all(|via| !leads.contains(&(from, via)) || !leads.contains(&(via, to)))));
    }
}
