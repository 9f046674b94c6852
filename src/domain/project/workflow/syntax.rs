//! Reads steps and hooks as they are written for Atlantis, and writes them in that same form.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{EngineVerb, Hook, Script, Step};
use crate::util::text::suggest;

const STEPS: [&str; 7] = ["init", "plan", "apply", "show", "run", "env", "multienv"];

/// The keys of one step or hook, taken one by one.
struct Fields(Map<String, Value>);

impl Fields {
    fn of(value: Value, what: &str, known: &[&str]) -> Result<Self, String> {
        let fields = match value {
            Value::Object(fields) => fields,
            Value::Null => Map::new(),
            _ => {
                return Err(format!(
                    "{what} takes keys and values, such as `{}`",
                    known[0]
                ));
            }
        };
        match fields.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => Err(format!(
                "{what} has no key `{key}`; {}",
                suggest(key, known)
            )),
            None => Ok(Self(fields)),
        }
    }

    fn text(&mut self, key: &str) -> Result<Option<String>, String> {
        self.0
            .remove(key)
            .filter(|value| !value.is_null())
            .map(|value| text(value, key))
            .transpose()
    }

    fn list(&mut self, key: &str) -> Vec<Value> {
        match self.0.remove(key) {
            Some(Value::Array(items)) => items,
            None | Some(Value::Null) => Vec::new(),
            Some(one) => vec![one],
        }
    }

    fn texts(&mut self, key: &str) -> Result<Vec<String>, String> {
        self.list(key)
            .into_iter()
            .map(|item| text(item, key))
            .collect()
    }

    fn script(&mut self, key: &str) -> Result<Script, String> {
        let command = self
            .text(key)?
            .ok_or_else(|| format!("the key `{key}` is required; add it"))?;
        let mut shell_args = match self.0.get("shellArgs") {
            Some(Value::String(words)) => words.split_whitespace().map(str::to_owned).collect(),
            _ => self.texts("shellArgs")?,
        };
        if shell_args.is_empty() {
            shell_args.push("-c".to_owned());
        }
        Ok(Script {
            command,
            shell: self.text("shell")?.unwrap_or_else(|| "sh".to_owned()),
            shell_args,
        })
    }

    /// Returns whether the output is hidden, and the patterns that are masked in it.
    fn output(&mut self) -> Result<(bool, Vec<String>), String> {
        let mut is_hidden = false;
        let mut masks = Vec::new();
        for item in self.list("output") {
            match (
                item.as_str(),
                item.get("filter_regex").and_then(Value::as_str),
            ) {
                (Some("hide"), _) => is_hidden = true,
                (Some("show" | "strip_refreshing"), _) => {}
                (_, Some(pattern)) if regex::Regex::new(pattern).is_ok() => {
                    masks.push(pattern.to_owned())
                }
                (_, Some(pattern)) => {
                    return Err(format!(
                        "filter_regex: `{pattern}` is not a regular expression"
                    ));
                }
                _ => {
                    return Err(
                        "output: write show, hide, strip_refreshing or `filter_regex: PATTERN`"
                            .to_owned(),
                    );
                }
            }
        }
        Ok((is_hidden, masks))
    }
}

fn text(value: Value, key: &str) -> Result<String, String> {
    match value {
        Value::String(text) if !text.contains('\0') => Ok(text),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        _ => Err(format!("{key}: text is expected here; put it in quotes")),
    }
}

impl TryFrom<Value> for Step {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        let (kind, body) = match written {
            Value::String(kind) => (kind, Value::Null),
            Value::Object(fields) if fields.len() == 1 => {
                fields.into_iter().next().unwrap_or_default()
            }
            _ => {
                return Err(
                    "a step is a name such as `init`, or has one key such as `run`".to_owned(),
                );
            }
        };
        let what = format!("the step `{kind}`");
        if let Ok(verb) = EngineVerb::deserialize(Value::from(kind.as_str())) {
            return Ok(Self::Engine {
                verb,
                extra_args: Fields::of(body, &what, &["extra_args"])?.texts("extra_args")?,
            });
        }
        match kind.as_str() {
            "run" | "multienv" => {
                let body = if body.is_object() {
                    body
                } else {
                    json!({"command": body})
                };
                let mut fields =
                    Fields::of(body, &what, &["command", "shell", "shellArgs", "output"])?;
                let script = fields.script("command")?;
                let (is_hidden, masks) = fields.output()?;
                Ok(if kind == "run" {
                    Self::Run {
                        script,
                        is_hidden,
                        masks,
                    }
                } else {
                    Self::SetMany(script)
                })
            }
            "env" => {
                let mut fields = Fields::of(
                    body,
                    &what,
                    &["name", "value", "command", "shell", "shellArgs"],
                )?;
                let name = fields
                    .text("name")?
                    .filter(|name| !name.is_empty() && !name.contains('='));
                let name = name.ok_or("the step `env` needs the `name` of a variable")?;
                match (fields.text("value")?, fields.0.contains_key("command")) {
                    (Some(_), true) => {
                        Err("the step `env` takes a `value` or a `command`, not both".to_owned())
                    }
                    (None, true) => Ok(Self::SetFrom {
                        name,
                        script: fields.script("command")?,
                    }),
                    (value, false) => Ok(Self::Set {
                        name,
                        value: value.unwrap_or_default(),
                    }),
                }
            }
            _ => Err(format!(
                "there is no step `{kind}`; {}",
                suggest(&kind, &STEPS)
            )),
        }
    }
}

impl Script {
    fn written(self, key: &str) -> Value {
        let mut fields = json!({key: self.command});
        if self.shell != "sh" || self.shell_args != ["-c"] {
            fields["shell"] = self.shell.into();
            fields["shellArgs"] = self.shell_args.into();
        }
        fields
    }
}

impl From<Step> for Value {
    fn from(step: Step) -> Self {
        match step {
            Step::Engine { verb, extra_args } if extra_args.is_empty() => json!(verb),
            Step::Engine { verb, extra_args } => {
                json!({json!(verb).as_str().unwrap_or_default(): {"extra_args": extra_args}})
            }
            Step::Run {
                script,
                is_hidden,
                masks,
            } => {
                let masks = masks
                    .into_iter()
                    .map(|pattern| json!({"filter_regex": pattern}));
                let output: Vec<Value> = is_hidden
                    .then(|| json!("hide"))
                    .into_iter()
                    .chain(masks)
                    .collect();
                let mut fields = script.written("command");
                if !output.is_empty() {
                    fields["output"] = output.into();
                }
                json!({"run": fields})
            }
            Step::Set { name, value } => json!({"env": {"name": name, "value": value}}),
            Step::SetFrom { name, script } => {
                let mut fields = script.written("command");
                fields["name"] = name.into();
                json!({"env": fields})
            }
            Step::SetMany(script) => json!({"multienv": script.written("command")}),
        }
    }
}

impl TryFrom<Value> for Hook {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        let written = if written.is_string() {
            json!({"run": written})
        } else {
            written
        };
        let mut fields = Fields::of(
            written,
            "a hook",
            &["run", "description", "commands", "shell", "shellArgs"],
        )?;
        let commands = fields.texts("commands")?.join(",");
        let commands = commands
            .split([',', ' '])
            .filter(|word| !word.is_empty())
            .map(str::to_owned)
            .collect();
        Ok(Self {
            script: fields.script("run")?,
            description: fields.text("description")?,
            commands,
        })
    }
}

impl From<Hook> for Value {
    fn from(
        Hook {
            script,
            description,
            commands,
        }: Hook,
    ) -> Self {
        let mut fields = script.written("run");
        if let Some(description) = description {
            fields["description"] = description.into();
        }
        if !commands.is_empty() {
            fields["commands"] = commands.into();
        }
        fields
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_step_reads_back_as_it_was_stored() {
        let steps = json!([
            "init", {"plan": null}, {"apply": {"extra_args": ["-parallelism", 2]}}, {"run": true},
            {"run": {"command": "a", "shell": "bash", "shellArgs": "-e -c", "output": ["hide", {"filter_regex": "x+"}]}},
            {"env": {"name": "A", "value": true}}, {"env": {"name": "B", "command": "b"}}, {"multienv": "c"},
        ]);
        let read: Vec<Step> = serde_json::from_value(steps).unwrap();
        assert_eq!(
            serde_json::from_value::<Vec<Step>>(json!(read)).unwrap(),
            read
        );
        assert_eq!(
            read[5],
            Step::Set {
                name: "A".into(),
                value: "true".into()
            }
        );
        assert!(
            matches!(&read[4], Step::Run { script, is_hidden: true, .. } if script.shell_args == ["-e", "-c"])
        );
    }

    #[test]
    fn each_mistake_in_a_step_is_named() {
        for (step, expected) in [
            (json!("aply"), "did you mean `apply`?"),
            (json!({"run": "a", "env": "b"}), "has one key"),
            (json!({"run": {"comand": "a"}}), "did you mean `command`?"),
            (json!("run"), "`command` is required"),
            (
                json!({"run": {"command": "a", "output": {"filter_regex": "("}}}),
                "not a regular expression",
            ),
            (
                json!({"env": {"name": "A", "value": "a", "command": "b"}}),
                "not both",
            ),
            (json!({"plan": {"extra_args": [["a"]]}}), "text is expected"),
        ] {
            let error = Step::try_from(step).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
