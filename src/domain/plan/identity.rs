//! Picks out the attributes that matter in an object that is to be destroyed: those that say which
//! object it is, and those that guard its data.

use serde_json::{Map, Value};

use super::json::ValueChange;

/// The attributes that are each enough to identify an object, with the surest first.
pub(super) const IDS: &[&str] = &["arn", "self_link", "uid", "id"];
/// The attributes that tell an object from an earlier one that had the same name, and so often the
/// same id.
const FURTHER_IDS: &[&str] = &[
    "create_date",
    "create_time",
    "created_at",
    "created_date",
    "created_time",
    "creation_date",
    "creation_time",
    "creation_timestamp",
    "dbi_resource_id",
    "cluster_resource_id",
    "guid",
    "instance_id",
    "name",
    "region",
    "resource_guid",
    "resource_id",
    "unique_id",
    "uuid",
];
/// The values that providers put in `id` for an object that has no id.
const PLACEHOLDERS: &[&str] = &["", "-", "none", "id-attribute-not-set", "static"];
/// The stems of the words that mark a safeguard, which is an attribute that affects what a delete
/// does. One word of the attribute's name has to start with one of these.
const SAFEGUARD_WORDS: &[&str] = &[
    "abandon",
    "backup",
    "cascade",
    "delet",
    "dependent",
    "destroy",
    "drain",
    "final",
    "force",
    "keep",
    "orphan",
    "preserv",
    "prevent",
    "protect",
    "purge",
    "reclaim",
    "recover",
    "retain",
    "retention",
    "skip",
    "terminat",
];
/// The endings of names that only report something, as `last_backup_time` does. Such an attribute
/// is never a safeguard.
const REPORT_ENDINGS: &[&str] = &[
    "_at",
    "_count",
    "_date",
    "_info",
    "_points",
    "_status",
    "_time",
    "_timestamp",
];
/// The maps whose keys are the user's own words, and so are never safeguards.
const FREE_FORM: &[&str] = &[
    "annotations",
    "effective_labels",
    "labels",
    "tags",
    "tags_all",
    "terraform_labels",
];

fn is_real(value: &Value) -> bool {
    value.is_number() || value.as_str().is_some_and(|id| !PLACEHOLDERS.contains(&id))
}

/// Returns a text that two resources of any states share if they are the same object. A plain `id`
/// is often just a name, so two objects in different accounts can share it too.
pub(super) fn object_id(resource: &Value) -> Option<String> {
    let values = &resource["values"];
    let name = *IDS.iter().find(|name| is_real(&values[**name]))?;
    Some(match name {
        "id" => format!("{} {}", resource["type"], values[name]),
        _ => values[name].to_string(),
    })
}

/// Returns the attributes of the old object that say which object it is, or `None` if nothing
/// identifies it.
pub(super) fn identity(change: &ValueChange) -> Option<Value> {
    let attributes = change.before.as_object()?;
    let mut found = Map::new();
    // Kubernetes keeps an object's uid in its metadata.
    let uid = &change.before["metadata"][0]["uid"];
    if is_real(uid) {
        found.insert("uid".to_owned(), uid.clone());
    }
    let named = |names: &'static [&str]| {
        let ids = attributes
            .iter()
            .filter(move |(name, value)| names.contains(&name.as_str()) && is_real(value));
        ids.map(|(name, value)| (name.clone(), value.clone()))
    };
    found.extend(named(IDS));
    if change.before_identity.is_object() {
        found.insert("identity".to_owned(), change.before_identity.clone());
    }
    if found.is_empty() {
        return None;
    }
    found.extend(named(FURTHER_IDS));
    Some(found.into())
}

/// Whether this key, in what `identity` returns, is enough to identify the object.
pub(super) fn is_id(key: &str) -> bool {
    IDS.contains(&key) || key == "identity"
}

/// Returns the object with nothing left in it but its safeguards, such as `force_destroy` and
/// `skip_final_snapshot`.
pub(super) fn safeguards(object: &Value) -> Value {
    only_safeguards(object, false).unwrap_or_else(|| Map::new().into())
}

fn only_safeguards(value: &Value, is_in_safeguard: bool) -> Option<Value> {
    match value {
        Value::Array(blocks) => {
            let kept: Vec<Value> = blocks
                .iter()
                .filter_map(|block| only_safeguards(block, is_in_safeguard))
                .collect();
            (!kept.is_empty()).then(|| kept.into())
        }
        Value::Object(attributes) => {
            let keep = |(name, value): (&String, &Value)| {
                Some((
                    name.clone(),
                    only_safeguards(value, is_in_safeguard || has_safeguard_word(name))?,
                ))
            };
            let kept: Map<_, _> = attributes
                .iter()
                .filter(|(name, _)| is_setting(name))
                .filter_map(keep)
                .collect();
            (!kept.is_empty()).then(|| kept.into())
        }
        _ => (is_in_safeguard && !value.is_null()).then(|| value.clone()),
    }
}

fn is_setting(name: &str) -> bool {
    !FREE_FORM.contains(&name) && !REPORT_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

fn has_safeguard_word(name: &str) -> bool {
    name.split('_')
        .any(|word| SAFEGUARD_WORDS.iter().any(|start| word.starts_with(start)))
}
