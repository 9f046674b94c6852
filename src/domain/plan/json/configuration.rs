//! Reads the configuration behind a change, which its diff does not show: the attributes that the
//! code sets, the provisioners, and the provider's settings.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::PlanJson;
use crate::domain::plan::shape::Path;
use crate::domain::project::volatile::PathStep;

/// The source text of each module, by module path (`""` for the root, `a.b` for a nested call).
///
/// A plan's JSON reduces `"rm ${var.x}"` to the reference alone, so the rest is known only from the
/// source.
pub type Sources = BTreeMap<String, ModuleSource>;

/// Provider settings that are not compared, because their whole effect shows in the changes to
/// resources, and is compared there.
const SHOWN_IN_CHANGES: [&str; 3] = ["default_labels", "default_tags", "ignore_tags"];

/// The parts of one module's source that a plan's JSON does not fully describe.
#[derive(Debug, Default)]
pub struct ModuleSource {
    /// The `provider` blocks, by local name.
    pub providers: BTreeMap<String, String>,
    /// The arguments and nested blocks of the `provider` blocks, by provider configuration (as in
    /// `aws.east`), and then by name.
    pub provider_settings: BTreeMap<String, BTreeMap<String, String>>,
    /// The `provisioner` and `connection` blocks, by `type.name` of their resource.
    pub provisioners: BTreeMap<String, String>,
    /// The labels of the `dynamic` blocks in each resource. A plan's JSON has no trace of these.
    pub dynamic_blocks: BTreeMap<String, BTreeSet<String>>,
    /// The literal strings in each resource's code, each paired with the name of the attribute or
    /// key that it is under.
    pub literals: BTreeMap<String, BTreeSet<(String, String)>>,
    /// The arguments of the module's own module calls, by `call.argument`.
    pub arguments: BTreeMap<String, String>,
}

/// A plan's configuration, read from both its JSON and the source of its modules.
pub struct Configuration<'a> {
    pub plan: &'a PlanJson,
    pub sources: &'a Sources,
    /// The input variables that the server sets. They may differ between plan and apply on purpose.
    pub server_inputs: &'a BTreeSet<String>,
}

/// The block of a resource or an action in the code. It is empty if the block has been removed from
/// the code.
pub struct Block<'a> {
    configuration: &'a Configuration<'a>,
    module: Vec<String>,
    name: String,
    json: &'a Value,
}

impl<'a> Block<'a> {
    /// Returns the block's provisioners as one value: their expressions, their source, and the
    /// variables that they use.
    pub fn provisioners(&self) -> Value {
        self.configuration.with_variables(
            &self.module,
            &self.json["provisioners"],
            self.provisioner_source(),
        )
    }

    /// Returns the content of `provisioners` in two parts: the code, and the value of each variable
    /// that the code uses.
    pub fn provisioner_parts(&self) -> (Value, Vec<Value>) {
        let expressions = &self.json["provisioners"];
        let source = self.provisioner_source();
        let values = self
            .configuration
            .variables_in(&self.module, expressions, source);
        (json!([expressions, source]), values.into_values().collect())
    }

    /// Whether the plan's JSON does not have the block.
    pub fn is_missing(&self) -> bool {
        self.json.is_null()
    }

    pub fn has_provisioner(&self) -> bool {
        !self.json["provisioners"].is_null()
    }

    pub fn has_destroy_provisioner(&self) -> bool {
        self.provisioner_source()
            .is_some_and(|text| text.contains("when") && text.contains("destroy"))
    }

    pub fn provider_key(&self) -> Option<&'a str> {
        self.json["provider_config_key"].as_str()
    }

    /// Returns the block's provider as format 1 of `Effects` hashes it: the provider's name, which
    /// of its configurations the block uses, and the settings of all its configurations.
    pub fn provider_in_format_1(&self, provider_name: &str) -> Value {
        let configurations = self.configuration.providers(provider_name);
        let settings: BTreeMap<&String, Value> = configurations
            .filter(|(_, config)| !config["expressions"].is_null())
            .map(|(key, config)| {
                let (module, _) = locate(config["module_address"].as_str().unwrap_or_default());
                let name = config["name"].as_str().unwrap_or_default();
                let source = self
                    .configuration
                    .source(&module)
                    .and_then(|source| source.providers.get(name));
                (
                    key,
                    self.configuration
                        .with_variables(&module, &config["expressions"], source),
                )
            })
            .collect();
        json!([provider_name, self.provider_key(), settings])
    }

    /// Whether the code gives a value to the attribute at `path`, or to something above it.
    pub fn sets(&self, path: &[PathStep]) -> bool {
        let key = |step: &PathStep<'_>| {
            if let PathStep::Key(key) = step {
                Some((*key).to_owned())
            } else {
                None
            }
        };
        let keys: Vec<String> = path.iter().filter_map(key).collect();
        let is_dynamic = self.dynamic_blocks().any(|label| keys.contains(label));
        is_dynamic
            || keys
                .split_first()
                .is_none_or(|(first, rest)| reaches(&self.json["expressions"][first], rest))
    }

    /// Whether the code gives a value to any of the attributes that a change's `after_unknown`
    /// marks.
    pub fn sets_an_unknown(&self, marks: &Value) -> bool {
        any_mark(marks, &mut Vec::new(), &|path| self.sets(path))
    }

    /// Returns what the expression at exactly `path` refers to, as in
    /// `aws_lambda_function.this.version`.
    pub fn references(&self, path: &[PathStep]) -> Vec<&'a str> {
        let written = path
            .iter()
            .fold(&self.json["expressions"], |written, step| {
                step.within(written)
            });
        written["references"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .collect()
    }

    /// Returns the names of the block's arguments and nested blocks, at any depth.
    pub fn names(&self) -> BTreeSet<&str> {
        let mut names = BTreeSet::from_iter(self.dynamic_blocks().map(String::as_str));
        collect_names(&self.json["expressions"], &mut names);
        names
    }

    fn dynamic_blocks(&self) -> impl Iterator<Item = &String> {
        let source = self.configuration.source(&self.module);
        source
            .and_then(|source| source.dynamic_blocks.get(&self.name))
            .into_iter()
            .flatten()
    }

    fn provisioner_source(&self) -> Option<&String> {
        self.configuration
            .source(&self.module)?
            .provisioners
            .get(&self.name)
    }
}

/// Whether `written` gives a value to the attribute at `keys`, or to something above it. `written`
/// is an expression, a nested block, or a list of such blocks.
fn reaches(written: &Value, keys: &[String]) -> bool {
    match (written, keys.split_first()) {
        (Value::Null, _) => false,
        (Value::Array(blocks), Some(_)) => blocks.iter().any(|block| reaches(block, keys)),
        (Value::Object(fields), Some((first, rest))) => {
            is_expression(fields) || reaches(&written[first], rest)
        }
        _ => true,
    }
}

fn collect_names<'a>(written: &'a Value, names: &mut BTreeSet<&'a str>) {
    match written {
        Value::Array(blocks) => blocks.iter().for_each(|block| collect_names(block, names)),
        Value::Object(fields) if !is_expression(fields) => {
            for (name, field) in fields {
                names.insert(name);
                collect_names(field, names);
            }
        }
        _ => {}
    }
}

fn is_expression(fields: &Map<String, Value>) -> bool {
    fields
        .keys()
        .all(|name| name == "constant_value" || name == "references")
}

/// Whether `test` holds for any path at which `marks` is `true`. List indexes are left out of the
/// paths.
fn any_mark<'a>(marks: &'a Value, path: &mut Path<'a>, test: &dyn Fn(&[PathStep]) -> bool) -> bool {
    match marks {
        Value::Array(items) => items.iter().any(|item| any_mark(item, path, test)),
        Value::Object(fields) => fields.iter().any(|(name, field)| {
            path.push(PathStep::Key(name));
            let is_found = any_mark(field, path, test);
            path.pop();
            is_found
        }),
        mark => *mark == true && test(path),
    }
}

impl<'a> Configuration<'a> {
    /// Returns as much of the configuration as the plan's JSON has.
    pub fn without_sources(plan: &'a PlanJson) -> Self {
        static NO_SOURCES: Sources = BTreeMap::new();
        static NO_INPUTS: BTreeSet<String> = BTreeSet::new();
        Self {
            plan,
            sources: &NO_SOURCES,
            server_inputs: &NO_INPUTS,
        }
    }

    pub fn resource(&self, address: &str) -> Block<'_> {
        self.block("resources", address)
    }

    pub fn action(&self, address: &str) -> Block<'_> {
        self.block("actions", address)
    }

    /// Returns the settings of the provider configuration `key`, by configuration and then by name.
    /// If there is no such configuration, returns those of all the provider's configurations,
    /// because a resource that is being deleted does not say which one it used.
    pub fn provider_settings(
        &self,
        name: &str,
        key: Option<&str>,
    ) -> BTreeMap<String, BTreeMap<String, Value>> {
        let own = self
            .providers(name)
            .find(|(other, _)| Some(other.as_str()) == key);
        let configurations = own.map_or_else(|| self.providers(name).collect(), |own| vec![own]);
        configurations
            .into_iter()
            .map(|(key, config)| (key.clone(), self.settings_of(key, config)))
            .collect()
    }

    fn settings_of(&self, key: &str, config: &Value) -> BTreeMap<String, Value> {
        let (module, _) = locate(config["module_address"].as_str().unwrap_or_default());
        let local_key = key.rsplit(':').next().unwrap_or(key);
        let written = self
            .source(&module)
            .and_then(|source| source.provider_settings.get(local_key));
        let expressions = &config["expressions"];
        let names = expressions
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.keys());
        let names = names.chain(written.into_iter().flat_map(BTreeMap::keys));
        let setting = |name: &String| {
            let source = written.and_then(|written| written.get(name));
            (
                name.clone(),
                self.with_variables(&module, &expressions[name], source),
            )
        };
        names
            .filter(|name| !SHOWN_IN_CHANGES.contains(&name.as_str()))
            .map(setting)
            .collect()
    }

    fn providers(&self, name: &str) -> impl Iterator<Item = (&String, &Value)> {
        let all = self.plan.configuration["provider_config"]
            .as_object()
            .into_iter()
            .flatten();
        all.filter(move |(_, config)| config["full_name"] == name)
    }

    fn block(&self, kind: &str, address: &str) -> Block<'_> {
        let (module, name) = locate(address);
        let mut blocks = self.module(&module)[kind].as_array().into_iter().flatten();
        let json = blocks
            .find(|block| block["address"] == name)
            .unwrap_or(&Value::Null);
        Block {
            configuration: self,
            module,
            name,
            json,
        }
    }

    fn module(&self, path: &[String]) -> &Value {
        path.iter()
            .fold(&self.plan.configuration["root_module"], |parent, call| {
                &parent["module_calls"][call]["module"]
            })
    }

    fn source(&self, module: &[String]) -> Option<&ModuleSource> {
        self.sources.get(&module.join("."))
    }

    /// Returns some expressions of a module together with their source, and with the value of each
    /// variable that they name.
    fn with_variables(
        &self,
        module: &[String],
        expressions: &Value,
        source: Option<&String>,
    ) -> Value {
        json!([
            expressions,
            source,
            self.variables_in(module, expressions, source)
        ])
    }

    fn variables_in(
        &self,
        module: &[String],
        expressions: &Value,
        source: Option<&String>,
    ) -> BTreeMap<String, Value> {
        let text = format!("{expressions} {}", source.map_or("", String::as_str));
        let names: BTreeSet<&str> = names_after("var.", &text).collect();
        names
            .into_iter()
            .map(|name| (name.to_owned(), self.variable(module, name)))
            .collect()
    }

    fn variable(&self, module: &[String], name: &str) -> Value {
        let Some((call, caller)) = module.split_last() else {
            return if self.server_inputs.contains(name) {
                Value::Null
            } else {
                self.plan.variables[name]["value"].clone()
            };
        };
        let argument = &self.module(caller)["module_calls"][call]["expressions"][name];
        let source = self
            .source(caller)
            .and_then(|source| source.arguments.get(&format!("{call}.{name}")));
        json!([
            self.with_variables(caller, argument, source),
            self.module(module)["variables"][name]["default"]
        ])
    }
}

impl ModuleSource {
    /// Appends to `text` the definitions of the locals that it uses, directly or through others.
    pub fn with_locals(mut text: String, locals: &BTreeMap<String, String>) -> String {
        let mut included = BTreeSet::new();
        let mut next = |text: &str| {
            let mut used =
                names_after("local.", text).filter_map(|name| locals.get_key_value(name));
            used.find(|(name, _)| included.insert(*name))
        };
        while let Some((name, definition)) = next(&text) {
            text += &format!("\n{name} = {definition}");
        }
        text
    }
}

fn names_after<'a>(prefix: &'a str, text: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(prefix).skip(1).filter_map(|rest| {
        rest.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-')
            .next()
    })
}

/// Splits an instance's address into its module calls and the resource's name in the configuration.
pub fn locate(address: &str) -> (Vec<String>, String) {
    let mut bare = String::new();
    let mut in_key = false;
    let mut in_string = false;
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
    let mut module = Vec::new();
    let mut rest = bare.as_str();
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
        let (module, resource) =
            locate(r#"module.a["x].module.\"y"].module.b[0].terraform_data.c["d.e"]"#);
        assert_eq!(
            (module.join("/").as_str(), resource.as_str()),
            ("a/b", "terraform_data.c")
        );
    }

    #[test]
    fn locals_are_followed_even_round_a_cycle() {
        let locals = [("a", "local.b"), ("b", "local.a"), ("unused", "1")]
            .map(|(k, v)| (k.to_owned(), v.to_owned()));
        assert_eq!(
            ModuleSource::with_locals("x = local.a".into(), &locals.into()),
            "x = local.a\na = local.b\nb = local.a"
        );
    }
}
