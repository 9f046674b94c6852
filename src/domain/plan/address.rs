//! The addresses of resources and modules, and the instance keys in them.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

/// The pattern of an instance key or an index, with its brackets.
const KEY: &str = r#"\[(\d+|"(\\.|[^"\\])*")\]"#;

/// An address that a person has given in a command. It starts with a letter or `_`, so it is never
/// taken for a flag.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResourceAddress(String);

impl ResourceAddress {
    /// Reads the address of a module, a resource or an instance.
    pub fn parse(text: &str) -> Option<Self> {
        static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
            let name = r"[\pL_][\w-]*";
            let key = format!("({KEY})?");
            let pattern = format!(r"^(module\.{name}{key}\.)*(data\.)?{name}\.{name}{key}$");
            Regex::new(&pattern).expect("the pattern is valid")
        });
        ADDRESS.is_match(text).then(|| Self(text.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether `other` is this address, an instance of it, or something in the module that it names.
    pub fn contains(&self, other: &str) -> bool {
        let rest = other.strip_prefix(&self.0);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    }
}

/// Returns an address, or the path of an attribute, with `[*]` for each key and index.
pub fn without_keys(address: &str) -> String {
    static ANY_KEY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(KEY).expect("the pattern is valid"));
    ANY_KEY.replace_all(address, "[*]").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_are_read() {
        let good = [
            "aws_vpc.main",
            "module.net",
            r#"module.net["eu west"].module.b[0].data.aws_ami.x["a/\"b\""]"#,
        ];
        for text in good {
            assert_eq!(ResourceAddress::parse(text).unwrap().as_str(), text);
        }
        let bad = [
            "vpc",
            "-state=a.b",
            "a.b c",
            "a.b[x]",
            "a.b.c",
            "acme/infra.js",
            "a.b\n",
        ];
        for text in bad {
            assert_eq!(ResourceAddress::parse(text), None, "{text}");
        }
    }

    #[test]
    fn an_address_contains_its_instances_and_not_its_neighbours() {
        let module = ResourceAddress::parse("module.db").unwrap();
        let others = [
            "module.db",
            "module.db[0].a.b",
            "module.db.a.b",
            "module.db2.a.b",
        ];
        assert_eq!(
            others.map(|it| module.contains(it)),
            [true, true, true, false]
        );
    }
}
