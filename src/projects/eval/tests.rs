use super::*;

/// The texts that an expression may give, with `?` for what is unknown.
fn cases(expression: &str) -> String {
    let body = hcl::parse(&format!("it = {expression}")).unwrap();
    constants(&body)
        .get("it")
        .patterns()
        .join(" | ")
        .replace(HOLE, "?")
}

#[test]
fn what_is_known_survives_what_is_not() {
    let table = [
        (r#""a/${var.x}/b""#, "a/?/b"),
        (r#""${var.on ? "a" : "b"}/${1 + 1}""#, "a/2 | b/2"),
        (r#""a" == "a" && !false ? "yes" : "no""#, "yes"),
        (r#""%{ if var.on }a%{ else }b%{ endif }.tf""#, "a.tf | b.tf"),
        (
            r#"format("%s/%s.json", "policies", var.name)"#,
            "policies/?.json",
        ),
        (r#"join("/", ["a", var.x])"#, "a/?"),
        (r#"{ dev = "a", prod = "b" }[var.env]"#, "a | b"),
        (r#"lookup({ dev = "a" }, "prod", "b")"#, "b"),
        (r#"merge({ a = "1" }, var.more).b"#, "?"),
        (r#"try({ a = "1" }.b, "fallback")"#, "fallback"),
        (r#"try(var.x, "fallback")"#, "? | fallback"),
        (r#"coalesce("", null, "c")"#, "c"),
        (
            r#"[for name in ["a", "b"] : "../${name}" if name != "a"][0]"#,
            "../b",
        ),
        (r#"{ for key, value in { a = "x" } : value => key }.x"#, "a"),
        (r#"reverse(split("/", "live/prod/db"))[1]"#, "prod"),
        (
            r#"regex("live/(?P<env>[^/]+)", "live/prod/db").env"#,
            "prod",
        ),
        (
            r#"replace(replace("a-1", "-", "/"), "/[0-9]/", "n")"#,
            "a/n",
        ),
        (r#"basename(dirname("a/b/c"))"#, "b"),
        (r#"dirname("a/${var.x}")"#, "?"),
        (
            r#"element(compact(split("/", "/live/prod/db")), -2)"#,
            "prod",
        ),
        (
            r#"length(regexall("prod", "live/dev")) > 0 ? "a" : substr("abcd", 1, 2)"#,
            "bc",
        ),
        (r#"flatten([["a"], [["b"]]])[1]"#, "b"),
        (r#"upper("a${var.x}")"#, "?"),
        (r#"provider::aws::lower("A")"#, "?"),
    ];
    for (expression, expected) in table {
        assert_eq!(cases(expression), expected, "{expression}");
    }
}

#[test]
fn an_expression_that_would_grow_without_end_is_unknown() {
    let ten = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]";
    let nested = (0..12).fold("\"x\"".to_owned(), |inner, _| {
        format!("[for a in {ten} : {inner}]")
    });
    let doubled = (0..28).fold("\"aa\"".to_owned(), |inner, _| {
        format!("replace({inner}, \"a\", \"aaaaaaaa\")")
    });
    let choices = "${var.x ? \"a\" : \"b\"}".repeat(40);
    assert!(cases(&format!("{nested}{}", "[0]".repeat(12))).contains('?'));
    assert_eq!(cases(&doubled), "?");
    assert!(cases(&format!("\"{choices}\"")).starts_with("aaaa????"));
}
