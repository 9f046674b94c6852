//! The evaluator's values, of which only a part may be known.

use std::collections::BTreeMap;
use std::sync::Arc;

/// Stands in text for a part that is not known.
pub const HOLE: char = '\0';
/// The most cases that an `Either` may have. Past this or `MAX_WEIGHT` a value counts as unknown,
/// so that no file can make one grow without end.
const MAX_CASES: usize = 16;
const MAX_WEIGHT: usize = 100_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Unknown,
    /// No value: evaluating it would fail, as for a key that is not there.
    Absent,
    Null,
    Bool(bool),
    /// A string or a number. It may have a `HOLE` for each part that is not known.
    Text(String),
    List(Vec<Value>),
    /// A map or an object. A key with a hole in it means that there may be more keys. It is in an
    /// `Arc`, as a loop may look into a large one for each item.
    Map(Arc<BTreeMap<String, Value>>),
    /// One of several possible values, none of which is an `Either`.
    Either(Vec<Value>),
}

impl Value {
    /// Makes a map. Of two fields with the same key, the later wins.
    pub fn map(fields: impl IntoIterator<Item = (String, Self)>) -> Self {
        Self::Map(Arc::new(fields.into_iter().collect()))
    }

    /// Makes a value that may be any of `values`. It drops repeats and absent ones, and is unknown
    /// if more than `MAX_CASES` are left.
    pub fn either(values: impl IntoIterator<Item = Self>) -> Self {
        let mut cases: Vec<Self> = Vec::new();
        for case in values.into_iter().flat_map(|value| {
            if let Self::Either(cases) = value {
                cases
            } else {
                vec![value]
            }
        }) {
            if case != Self::Absent && !cases.contains(&case) {
                cases.push(case);
            }
            if cases.len() > MAX_CASES {
                return Self::Unknown;
            }
        }
        if cases.len() > 1 {
            Self::Either(cases)
        } else {
            cases.pop().unwrap_or(Self::Absent)
        }
    }

    /// Returns the values that it may be: those of an `Either`, or else itself.
    pub fn cases(&self) -> &[Self] {
        if let Self::Either(cases) = self {
            cases
        } else {
            std::slice::from_ref(self)
        }
    }

    /// Calls `work` on each combination of the cases of `values`, and returns a value that may be
    /// any of the results.
    pub fn combine(values: &[Self], work: impl Fn(&[Self]) -> Self) -> Self {
        if values.iter().all(|value| value.cases().len() == 1) {
            return work(values);
        }
        let mut combinations: Vec<Vec<Self>> = vec![Vec::new()];
        for value in values {
            // A value whose cases would make too many combinations counts as unknown.
            let unknown = [Self::Unknown];
            let fits = value.cases().len() * combinations.len() <= MAX_CASES;
            let cases = if fits { value.cases() } else { &unknown[..] };
            let mut longer: Vec<Vec<Self>> = Vec::new();
            for start in &combinations {
                for case in cases {
                    longer.push([&start[..], std::slice::from_ref(case)].concat());
                }
            }
            combinations = longer;
        }
        Self::either(combinations.iter().map(|combination| work(combination)))
    }

    /// Joins the parts into one text, as a template does, with holes for those that are unknown.
    pub fn joined(parts: &[Self], separator: &str) -> Self {
        let texts: Option<Vec<String>> = parts.iter().map(Self::pattern).collect();
        let fits = |texts: &Vec<String>| texts.len() * separator.len() <= MAX_WEIGHT;
        texts.map_or(Self::Absent, |texts| {
            if fits(&texts) {
                Self::Text(texts.join(separator))
            } else {
                Self::Unknown
            }
        })
    }

    /// Returns the value as text, with holes for what is not known. `None` if it cannot be text.
    pub fn pattern(&self) -> Option<String> {
        match self {
            Self::Text(text) => Some(text.clone()),
            Self::Bool(flag) => Some(flag.to_string()),
            Self::Unknown | Self::Either(_) => Some(HOLE.to_string()),
            Self::Absent | Self::Null | Self::List(_) | Self::Map(_) => None,
        }
    }

    pub fn patterns(&self) -> Vec<String> {
        self.cases().iter().filter_map(Self::pattern).collect()
    }

    /// Returns its text, if all of that is known.
    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self {
            Some(text.as_str()).filter(|text| !text.contains(HOLE))
        } else {
            None
        }
    }

    /// Whether it is null, a boolean, or text with no holes. A list or a map never counts.
    pub fn is_known(&self) -> bool {
        matches!(self, Self::Null | Self::Bool(_)) || self.text().is_some()
    }

    pub fn is_set(&self) -> bool {
        !matches!(self, Self::Absent | Self::Null)
    }

    pub fn get(&self, key: &str) -> Self {
        self.index(&Self::Text(key.to_owned()))
    }

    pub fn index(&self, key: &Self) -> Self {
        let one = |collection: &Self, key: &Self| match (collection, key.text()) {
            (Self::Unknown, _) => Self::Unknown,
            (Self::Map(fields), Some(key)) => match fields.get(key) {
                Some(value) => value.clone(),
                None if fields.keys().any(|key| key.contains(HOLE)) => Self::Unknown,
                None => Self::Absent,
            },
            (Self::List(items), Some(at)) => at
                .parse()
                .ok()
                .and_then(|at: usize| items.get(at).cloned())
                .unwrap_or(Self::Absent),
            (_, None) => Self::either(collection.entries().into_iter().map(|(_, value)| value)),
            _ => Self::Absent,
        };
        Self::either(
            self.cases()
                .iter()
                .flat_map(|case| key.cases().iter().map(move |key| one(case, key))),
        )
    }

    /// Returns the keys and values that it may have as a collection.
    pub fn entries(&self) -> Vec<(Self, Self)> {
        match self {
            Self::List(items) => items
                .iter()
                .enumerate()
                .map(|(at, item)| (at.into(), item.clone()))
                .collect(),
            Self::Map(fields) => fields
                .iter()
                .map(|(key, value)| (Self::Text(key.clone()), value.clone()))
                .collect(),
            Self::Either(cases) => cases.iter().flat_map(Self::entries).collect(),
            Self::Unknown => vec![(Self::Unknown, Self::Unknown)],
            _ => Vec::new(),
        }
    }

    /// Returns a map with the entries of both values, in which those of `over` win.
    pub fn merged(&self, over: &Self) -> Self {
        Self::merge([self, over])
    }

    pub fn merge<'a>(maps: impl IntoIterator<Item = &'a Self>) -> Self {
        let entries = maps.into_iter().flat_map(Self::entries);
        Self::map(entries.filter_map(|(key, value)| Some((key.pattern()?, value))))
    }

    /// Returns every text in it, however deep.
    pub fn texts(&self) -> Vec<&str> {
        match self {
            Self::Text(text) => vec![text],
            Self::List(items) | Self::Either(items) => items.iter().flat_map(Self::texts).collect(),
            Self::Map(fields) => fields.values().flat_map(Self::texts).collect(),
            _ => Vec::new(),
        }
    }

    /// Returns its size, or `None` if it is too large or too deep to keep.
    pub(super) fn weight(&self) -> Option<usize> {
        const MAX_DEPTH: usize = 64;
        fn weigh(value: &Value, depth: usize) -> Option<usize> {
            let inner = |value| weigh(value, depth.checked_sub(1)?);
            let own: Option<usize> = match value {
                Value::Text(text) => Some(text.len() / 16),
                Value::List(items) | Value::Either(items) => items.iter().map(inner).sum(),
                Value::Map(fields) => fields
                    .iter()
                    .map(|(key, value)| Some(key.len() / 16 + inner(value)?))
                    .sum(),
                _ => Some(0),
            };
            own.map(|own| own + 1)
        }
        weigh(self, MAX_DEPTH).filter(|weight| *weight <= MAX_WEIGHT)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<usize> for Value {
    fn from(number: usize) -> Self {
        Self::Text(number.to_string())
    }
}

impl From<serde_json::Value> for Value {
    fn from(json: serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Self::Null,
            Json::Bool(flag) => Self::Bool(flag),
            Json::Number(number) => Self::Text(number.to_string()),
            Json::String(text) => Self::Text(text),
            Json::Array(items) => Self::List(items.into_iter().map(Self::from).collect()),
            Json::Object(fields) => {
                Self::map(fields.into_iter().map(|(key, value)| (key, value.into())))
            }
        }
    }
}
