//! The configuration behind a change that its diff does not show: provisioners, and the provider's settings.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::json::PlanJson;

/// Source text by module path (`""` for the root, `a.b` for a nested call).
///
/// A plan's JSON reduces `"rm ${var.x}"` to the reference alone, so the rest is known only from the source.
pub type Sources = BTreeMap<String, ModuleSource>;

#[derive(Debug, Default)]
pub struct ModuleSource {
    /// The `provider` blocks, by local name.
    pub providers: BTreeMap<String, String>,
    /// The `provisioner` and `connection` blocks, by `type.name` of their resource.
    pub provisioners: BTreeMap<String, String>,
    /// The arguments of its module calls, by `call.argument`.
    pub arguments: BTreeMap<String, String>,
}

pub(super) struct Configuration<'a> {
    pub plan: &'a PlanJson,
    pub sources: &'a Sources,
    /// Variables that the server sets. They may differ between plan and apply on purpose, as a role to assume does.
    pub server_variables: &'a BTreeSet<String>,
}

impl Configuration<'_> {
    pub fn provisioners(&self, address: &str) -> Value {
        let (module, resource) = locate(address);
        let expressions = &self.resource(&module, &resource)["provisioners"];
        let source = self.sources.get(&module.join(".")).and_then(|source| source.provisioners.get(&resource));
        self.with_variables(&module, expressions, source)
    }

    /// Which configuration of its provider a resource uses, and the settings of them all: a resource that is being
    /// deleted no longer says which one is its own.
    pub fn provider(&self, address: &str, provider_name: &str) -> Value {
        let configurations = self.plan.configuration["provider_config"].as_object().into_iter().flatten();
        let settings: BTreeMap<&String, Value> = configurations
            .filter(|(_, config)| config["full_name"] == provider_name && !config["expressions"].is_null())
            .map(|(key, config)| {
                let (module, _) = locate(config["module_address"].as_str().unwrap_or_default());
                let name = config["name"].as_str().unwrap_or_default();
                let source = self.sources.get(&module.join(".")).and_then(|source| source.providers.get(name));
                (key, self.with_variables(&module, &config["expressions"], source))
            })
            .collect();
        let (module, resource) = locate(address);
        json!([provider_name, self.resource(&module, &resource)["provider_config_key"], settings])
    }

    fn module(&self, path: &[String]) -> &Value {
        path.iter()
            .fold(&self.plan.configuration["root_module"], |parent, call| &parent["module_calls"][call]["module"])
    }

    fn resource(&self, module: &[String], resource: &str) -> &Value {
        let mut resources = self.module(module)["resources"].as_array().into_iter().flatten();
        resources.find(|config| config["address"] == resource).unwrap_or(&Value::Null)
    }

    /// Expressions of a module and their source, with what each variable that they name is set to.
    fn with_variables(&self, module: &[String], expressions: &Value, source: Option<&String>) -> Value {
        let text = format!("{expressions} {}", source.map_or("", String::as_str));
        let names: BTreeSet<&str> = names_after("var.", &text).collect();
        let values: BTreeMap<&str, Value> = names.into_iter().map(|name| (name, self.variable(module, name))).collect();
        json!([expressions, source, values])
    }

    fn variable(&self, module: &[String], name: &str) -> Value {
        let Some((call, caller)) = module.split_last() else {
            return if self.server_variables.contains(name) {
                Value::Null
            } else {
                self.plan.variables[name]["value"].clone()
            };
        };
        let argument = &self.module(caller)["module_calls"][call]["expressions"][name];
        let source =
            self.sources.get(&caller.join(".")).and_then(|source| source.arguments.get(&format!("{call}.{name}")));
        json!([self.with_variables(caller, argument, source), self.module(module)["variables"][name]["default"]])
    }
}

impl ModuleSource {
    /// Appends to `text` the definitions of the locals that it uses, directly or through others.
    pub fn with_locals(mut text: String, locals: &BTreeMap<String, String>) -> String {
        let mut included = BTreeSet::new();
        let mut next = |text: &str| {
            let mut used = names_after("local.", text).filter_map(|name| locals.get_key_value(name));
            used.find(|(name, _)| included.insert(*name))
        };
        while let Some((name, definition)) = next(&text) {
            text += &format!("\n{name} = {definition}");
        }
        text
    }
}

fn names_after<'a>(prefix: &'a str, text: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(prefix)
        .skip(1)
        .filter_map(|rest| rest.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-').next())
}

/// Splits an instance's address into its module calls and the resource's name in the configuration.
fn locate(address: &str) -> (Vec<String>, String) {
    let (mut bare, mut in_key, mut in_string) = (String::new(), false, false);
    let mut characters = address.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' if in_string => drop(characters.next()),
            '"' => in_string = !in_string,
            '[' | ']' if !in_string => in_key = character == '[',
            _ if !in_key => bare.push(character),
            _ => {}
        }
    }
    let (mut module, mut rest) = (Vec::new(), bare.as_str());
    while let Some(call) = rest.strip_prefix("module.") {
        let name;
        (name, rest) = call.split_once('.').unwrap_or((call, ""));
        module.push(name.to_owned());
    }
    (module, rest.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instance_keys_do_not_confuse_an_address() {
        let (module, resource) = locate(r#"module.a["x].module.\"y"].module.b[0].terraform_data.c["d.e"]"#);
        assert_eq!((module.join("/").as_str(), resource.as_str()), ("a/b", "terraform_data.c"));
    }

    #[test]
    fn locals_are_followed_even_round_a_cycle() {
        let locals = [("a", "local.b"), ("b", "local.a"), ("unused", "1")].map(|(k, v)| (k.to_owned(), v.to_owned()));
        assert_eq!(
            ModuleSource::with_locals("x = local.a".into(), &locals.into()),
            "x = local.a\na = local.b\nb = local.a"
        );
    }
}
