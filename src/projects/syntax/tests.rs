use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::projects::eval;
use crate::projects::eval::Value;

/// OpenTofu accepts each text on the left.
#[test]
fn what_the_engines_accept_is_read_as_they_read_it() {
    for (written, meant) in [
        ("a = { x = 1, y = 2, x = 3 }", "a = { y = 2, x = 3 }"),
        (
            "a = {\n x = { k = 1, k = 2 }\n x : 2 # last\n}",
            "a = { x = 2 }",
        ),
        ("a = \"${f({ x = 1, x = 2 })}\"", "a = \"${f({ x = 2 })}\""),
        (
            "\u{feff}b {\r\n a = [for\r\n x in y : x]\r\n}\r\n",
            "b {\n a = [for x in y : x]\n}",
        ),
        ("a = (!\n true)", "a = (!true)"),
        (
            "a = { for k in y : k =>\n k\n ? 1 // one\n : 2 }",
            "a = { for k in y : k => k ? 1 : 2 }",
        ),
        (
            "a = [for x in y\n ? z\n : [] : x]",
            "a = [for x in y ? z : [] : x]",
        ),
        (
            "a = <<EOT\nEOT\nb = <<EOT\nx\nEOT\n",
            "a = \"\"\nb = <<EOT\nx\nEOT\n",
        ),
        (
            "a = <<EOT\nx\nEOT is here\nEOT\n",
            "a = <<EOT_OF_HEREDOC\nx\nEOT is here\nEOT_OF_HEREDOC\n",
        ),
    ] {
        assert_eq!(
            parse("main.tf", written),
            Some(hcl::parse(meant).unwrap()),
            "{written}"
        );
    }
}

#[test]
fn what_needs_no_rewriting_keeps_its_tree() {
    let text = r##"
        /* a "comment" { */
        b "x" y { a = { form = 1 }.z }
        c {
          a = "# no comment // nor this, \" \\ $${ %%{ ${f("}", { k = "v" })} %{ if x }y%{ endif }"
          b = { format = 1, "format" = 2, (format) = 3, p::f(1) = 4, p::g(1) = 5, c = x == y ? 1 : 2 }
          c = [<<-A
            # kept ${ { a = 1 }.a } "
            AB
            A
          , 1 < 2]
          b {}
          b {}
        }"##;
    assert_eq!(parse("main.tf", text), Some(hcl::parse(text).unwrap()));
}

#[test]
fn a_large_map_has_the_same_value_in_parts() {
    let entries = |separator: &str| {
        let all = (0..1_000).map(|at| format!("\"k{}\": \"{at}\"", at % 900));
        all.collect::<Vec<_>>().join(separator)
    };
    for (file, text) in [
        ("a.tfvars", format!("m = {{\n{}\n}}", entries("\n"))),
        ("a.tfvars", format!("m = {{{}}}", entries(", "))),
        ("a.tfvars.json", format!("{{\"m\": {{{}}}}}", entries(", "))),
    ] {
        let in_parts = parse_leniently(file, &text).body;
        assert!(matches!(
            attribute(&in_parts, "m"),
            Some(Expression::FuncCall(_))
        ));
        let value = eval::constants(&in_parts);
        assert_eq!(value, eval::constants(&parse(file, &text).unwrap()));
        assert_eq!(
            (value.get("m").entries().len(), value.get("m").get("k5")),
            (900, Value::from("905"))
        );
    }
}

#[test]
fn a_key_that_json_repeats_is_a_block_each_time() {
    let text = "\u{feff}{\"module\": {\"a\": {}}, \"module\": {\"b\": {\"x\": null}}}";
    let body = parse("main.tf.json", text).unwrap();
    assert_eq!(
        blocks(&body, "module").map(label).collect::<Vec<_>>(),
        ["a", "b"]
    );
}

#[test]
fn a_mistake_has_its_line_and_costs_only_its_own_block() {
    let text = "a {\n x = [\n 1,\n ]\n}\n/*\n*/\nb {\n x = = 1\n}\nc {}\n";
    let Parsed { body, error } = parse_leniently("main.tf", text);
    assert_eq!(
        body.blocks().map(Block::identifier).collect::<Vec<_>>(),
        ["a", "c"]
    );
    assert_eq!(
        error.map(|error| (error.line, error.lost)),
        Some((9, "b {\n x = = 1\n}\n".to_owned()))
    );
    assert_eq!(parse("main.tf", text), None);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 2048, ..ProptestConfig::default() })]

    #[test]
    fn no_text_panics_or_gains_lines(text in r#"(a|for|é|<<A\n|A\n|\$\{|/\*|\*/|\r\n|[ \n"\\=:,#{}()\[\]]){0,40}"#) {
        let lines = normalize::statements(&text, 1).concat().matches('\n').count();
        prop_assert!(lines <= text.matches('\n').count());
    }
}
