//! Finds the string literals in a block's code.

use hcl::{Body, Expression, ObjectKey};

/// Returns each string literal in `body`, after the name of the nearest attribute or key around it.
/// Those in `sensitive(…)` are left out.
pub fn literals(body: &Body) -> Vec<(String, String)> {
    let own = body
        .attributes()
        .flat_map(|attribute| under(attribute.key(), attribute.expr()));
    own.chain(body.blocks().flat_map(|block| literals(&block.body)))
        .collect()
}

fn under(name: &str, expression: &Expression) -> Vec<(String, String)> {
    let parts: Vec<&Expression> = match expression {
        Expression::String(text) => return vec![(name.to_owned(), text.clone())],
        Expression::Object(fields) => {
            return fields
                .iter()
                .flat_map(|(key, value)| under(&name_of(key), value))
                .collect();
        }
        Expression::Array(items) => items.iter().collect(),
        Expression::Parenthesis(inner) => vec![inner],
        Expression::Conditional(choice) => vec![&choice.true_expr, &choice.false_expr],
        Expression::FuncCall(call) if call.name.name.as_str() != "sensitive" => {
            call.args.iter().collect()
        }
        _ => Vec::new(),
    };
    parts
        .into_iter()
        .flat_map(|part| under(name, part))
        .collect()
}

fn name_of(key: &ObjectKey) -> String {
    key.to_string().trim_matches('"').to_owned()
}
