//! The variables with which a platform gives a pod or a container its role. The engine inherits
//! them.

use std::collections::BTreeMap;

use crate::config::Variables;

const AWS_WEB_IDENTITY: [&str; 3] = [
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_ROLE_ARN",
    "AWS_ROLE_SESSION_NAME",
];
/// The variables of each kind of role. A group works only as a whole, and counts as present if its
/// first variable is set.
const ROLES: [&[&str]; 6] = [
    &AWS_WEB_IDENTITY,
    &["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"],
    &[
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    ],
    &[
        "AZURE_FEDERATED_TOKEN_FILE",
        "AZURE_CLIENT_ID",
        "AZURE_TENANT_ID",
        "AZURE_AUTHORITY_HOST",
    ],
    &[
        "IDENTITY_ENDPOINT",
        "IDENTITY_HEADER",
        "MSI_ENDPOINT",
        "MSI_SECRET",
    ],
    &["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"],
];
/// The region variables that AWS sets along with a role, for the call that assumes it.
const AWS_REGION: [&str; 3] = [
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_STS_REGIONAL_ENDPOINTS",
];

/// The variables that each choose other AWS credentials, with a region of their own.
const AWS_PROFILE: [&str; 3] = [
    "AWS_PROFILE",
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
];

/// Returns the variables of a pod's role that AWS's tools would prefer to those that someone has
/// set. They have to be left out for that person's choice to count.
pub fn outranking(is_set: impl Fn(&str) -> bool) -> Vec<&'static str> {
    if AWS_PROFILE.into_iter().any(&is_set) {
        [AWS_WEB_IDENTITY, AWS_REGION].concat()
    } else {
        Vec::from_iter(is_set("AWS_DEFAULT_REGION").then_some("AWS_REGION"))
    }
}

pub fn is_of_a_role(name: &str) -> bool {
    ROLES.iter().any(|role| role.contains(&name))
}

/// Returns the variables of each role that the server's process has. A role is left out if any of
/// its variables `is_for_applies`, as plans would otherwise get it too.
pub fn inherited(
    process: &Variables,
    is_for_applies: impl Fn(&str, &str) -> bool,
) -> BTreeMap<&str, &str> {
    let set = |names: &[&str]| -> Vec<(&str, &str)> {
        let found = names.iter().filter_map(|name| process.get_key_value(*name));
        found
            .map(|(name, value)| (name.as_str(), value.as_str()))
            .collect()
    };
    let mut variables = BTreeMap::new();
    for role in ROLES
        .into_iter()
        .filter(|role| process.contains_key(role[0]))
        .map(set)
    {
        if !role.iter().any(|(name, value)| is_for_applies(name, value)) {
            variables.extend(role);
        }
    }
    if variables.keys().any(|name| name.starts_with("AWS_")) {
        variables.extend(set(&AWS_REGION));
    }
    variables
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_role_is_inherited_whole_or_not_at_all() {
        let names = [
            "AWS_ROLE_ARN",
            "AWS_WEB_IDENTITY_TOKEN_FILE",
            "AWS_REGION",
            "AZURE_CLIENT_ID",
            "AWS_SECRET_ACCESS_KEY",
        ];
        let process: Variables = names.map(|name| (name.to_owned(), "x".to_owned())).into();
        let passed = |withheld: &str| {
            Vec::from_iter(inherited(&process, |name, _| name == withheld).into_keys())
        };
        assert_eq!(
            passed(""),
            ["AWS_REGION", "AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE"]
        );
        assert_eq!(passed("AWS_ROLE_ARN"), [""; 0]);
    }
}
