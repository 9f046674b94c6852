//! Implements the HCL functions from which people build paths and the names of states. Any other
//! function gives an unknown value.

use regex::{Captures, Regex, RegexBuilder};

use super::value::{HOLE, Value};
use crate::projects::path;

const MAX_REGEX_SIZE: usize = 1 << 18;
const MAX_REPLACEMENT: usize = 1 << 20;

/// Calls the function `name`. No argument may be an `Either`.
pub fn call(name: &str, args: &[Value]) -> Value {
    match name {
        "can" if args == [Value::Absent] => Value::Bool(false),
        "can" => {
            if args.iter().all(Value::is_known) {
                Value::Bool(true)
            } else {
                Value::Unknown
            }
        }
        _ if args.contains(&Value::Absent) => Value::Absent,
        _ => on_values(name, args)
            .or_else(|| on_texts(name, args))
            .unwrap_or(Value::Unknown),
    }
}

/// Returns the first value that is neither absent nor empty, as `try` and `coalesce` do. If that is
/// uncertain, the result may be any of them up to the first that surely is one.
pub fn first_of(values: Vec<Value>, is_empty: fn(&Value) -> bool) -> Value {
    let mut found = Vec::new();
    for value in values
        .into_iter()
        .filter(|value| *value != Value::Absent && !is_empty(value))
    {
        let is_sure = !matches!(value, Value::Unknown | Value::Either(_));
        found.push(value);
        if is_sure {
            break;
        }
    }
    Value::either(found)
}

/// Calls one of the functions that can work with partly known arguments.
fn on_values(name: &str, args: &[Value]) -> Option<Value> {
    let items = |value: &Value| value.entries().into_iter().map(|(_, item)| item);
    let number = |value: &Value| value.text()?.parse::<usize>().ok();
    let is_exact = |list: &[Value]| list.iter().all(Value::is_known);
    let is_true = |value: &Value| *value == Value::Bool(true) || value.text() == Some("true");
    Some(match (name, args) {
        (
            "tostring" | "tolist" | "toset" | "tomap" | "distinct" | "sensitive" | "nonsensitive",
            [value],
        ) => value.clone(),
        ("tobool", [Value::Bool(flag)]) => Value::Bool(*flag),
        ("tobool", [text]) => Value::Bool(text.text()?.parse().ok()?),
        ("anytrue", [Value::List(list)]) if is_exact(list) => Value::Bool(list.iter().any(is_true)),
        ("alltrue", [Value::List(list)]) if is_exact(list) => Value::Bool(list.iter().all(is_true)),
        ("coalesce", _) => first_of(args.to_vec(), |value| {
            *value == Value::Null || value.text() == Some("")
        }),
        ("merge", _) => Value::merge(args),
        ("concat" | "setunion", _) => Value::List(args.iter().flat_map(items).collect()),
        ("keys", [map]) => Value::List(map.entries().into_iter().map(|(key, _)| key).collect()),
        ("values", [map]) => Value::List(items(map).collect()),
        ("element", [Value::List(list), at]) if at.is_known() => {
            // The index wraps round, in both directions.
            let at: isize = at.text()?.parse().ok()?;
            let length = isize::try_from(list.len()).ok()?;
            list[at.checked_rem_euclid(length)?.unsigned_abs()].clone()
        }
        ("lookup" | "element", [collection, key]) => collection.index(key),
        ("compact", [Value::List(list)]) => Value::List(
            list.iter()
                .filter(|item| item.is_set() && item.text() != Some(""))
                .cloned()
                .collect(),
        ),
        ("flatten", [Value::List(list)]) => Value::List(flattened(list)),
        ("lookup", [map, key, default]) if key.is_known() => {
            first_of(vec![map.index(key), default.clone()], |_| false)
        }
        ("lookup", [map, key, default]) => Value::either([map.index(key), default.clone()]),
        ("length", [Value::List(list)]) if is_exact(list) => list.len().into(),
        ("contains", [Value::List(list), item]) if is_exact(list) && item.is_known() => {
            Value::Bool(list.contains(item))
        }
        ("reverse", [Value::List(list)]) => Value::List(list.iter().rev().cloned().collect()),
        ("slice", [Value::List(list), from, to]) => {
            Value::List(list.get(number(from)?..number(to)?)?.to_vec())
        }
        ("join", [separator, Value::List(list)]) => Value::joined(list, separator.text()?),
        ("format", [layout, values @ ..]) => format(layout.text()?, values)?,
        ("dirname", [Value::Text(text)]) if !path::file_name(text).contains(HOLE) => {
            path::parent(text).into()
        }
        ("basename", [Value::Text(text)]) => path::file_name(text.trim_end_matches('/')).into(),
        ("pathexpand", [Value::Text(text)]) => text.as_str().into(),
        _ => return None,
    })
}

fn on_texts(name: &str, args: &[Value]) -> Option<Value> {
    let texts: Vec<&str> = args.iter().map(Value::text).collect::<Option<_>>()?;
    Some(match (name, &texts[..]) {
        ("lower", [text]) => Value::Text(text.to_lowercase()),
        ("upper", [text]) => Value::Text(text.to_uppercase()),
        ("trimspace", [text]) => text.trim().into(),
        ("chomp", [text]) => text.trim_end_matches(['\r', '\n']).into(),
        ("trim", [text, cut]) => text.trim_matches(|c| cut.contains(c)).into(),
        ("trimprefix", [text, prefix]) => text.strip_prefix(prefix).unwrap_or(text).into(),
        ("trimsuffix", [text, suffix]) => text.strip_suffix(suffix).unwrap_or(text).into(),
        ("startswith", [text, prefix]) => Value::Bool(text.starts_with(prefix)),
        ("endswith", [text, suffix]) => Value::Bool(text.ends_with(suffix)),
        ("strcontains", [text, part]) => Value::Bool(text.contains(part)),
        ("split", [separator, text]) if !separator.is_empty() => {
            Value::List(text.split(separator).map(Value::from).collect())
        }
        ("replace", [text, old, new])
            if text.len().saturating_mul(new.len()) <= MAX_REPLACEMENT =>
        {
            Value::Text(
                match old.strip_prefix('/').and_then(|old| old.strip_suffix('/')) {
                    Some(pattern) => compile(pattern)?.replace_all(text, *new).into_owned(),
                    None => text.replace(old, new),
                },
            )
        }
        ("regex", [pattern, text]) => {
            let pattern = compile(pattern)?;
            pattern
                .captures(text)
                .map_or(Value::Absent, |found| captured(&pattern, &found))
        }
        ("regexall", [pattern, text]) => {
            let pattern = compile(pattern)?;
            Value::List(
                pattern
                    .captures_iter(text)
                    .map(|found| captured(&pattern, &found))
                    .collect(),
            )
        }
        ("substr", [text, offset, length]) => {
            let all = text.chars().count();
            let offset = offset.parse::<isize>().ok()?;
            let start = if offset < 0 {
                all.checked_add_signed(offset)?
            } else {
                offset.unsigned_abs()
            };
            Value::Text(
                text.chars()
                    .skip(start)
                    .take(length.parse().unwrap_or(all))
                    .collect(),
            )
        }
        _ => return None,
    })
}

fn flattened(list: &[Value]) -> Vec<Value> {
    list.iter()
        .flat_map(|item| {
            if let Value::List(inner) = item {
                flattened(inner)
            } else {
                vec![item.clone()]
            }
        })
        .collect()
}

fn format(layout: &str, values: &[Value]) -> Option<Value> {
    let mut pieces = layout.split('%');
    let mut values = values.iter();
    let mut parts = vec![Value::from(pieces.next()?)];
    for piece in pieces {
        parts.extend([
            values.next()?.clone(),
            piece.strip_prefix(['s', 'd', 'v'])?.into(),
        ]);
    }
    Some(Value::joined(&parts, ""))
}

fn compile(pattern: &str) -> Option<Regex> {
    RegexBuilder::new(pattern)
        .size_limit(MAX_REGEX_SIZE)
        .build()
        .ok()
}

fn captured(pattern: &Regex, found: &Captures) -> Value {
    let group =
        |group: Option<regex::Match>| group.map_or(Value::Null, |group| group.as_str().into());
    let names: Vec<&str> = pattern.capture_names().flatten().collect();
    match found.len() {
        1 => group(found.get(0)),
        _ if names.is_empty() => Value::List(found.iter().skip(1).map(group).collect()),
        _ => Value::map(
            names
                .into_iter()
                .map(|name| (name.to_owned(), group(found.name(name)))),
        ),
    }
}
