//! Tells from a variable's name whether its value is a secret.

/// A variable with one of these words in its name is taken to hold a secret.
const SECRET_WORDS: &[&str] = &[
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PGPASSWORD",
    "PASSPHRASE",
    "KEY",
    "APIKEY",
    "CREDENTIALS",
];
/// A name with one of these endings says where a secret is, so its value is not taken to be one.
const POINTER_ENDINGS: &[&str] = &["_FILE", "_PATH", "_DIR", "_NAME", "_ARN"];

pub fn is_named_like_a_secret(name: &str) -> bool {
    has_secret_word(name)
        && !POINTER_ENDINGS
            .iter()
            .any(|ending| name.to_ascii_uppercase().ends_with(ending))
}

pub fn has_secret_word(name: &str) -> bool {
    name.to_ascii_uppercase()
        .split('_')
        .any(|word| SECRET_WORDS.contains(&word))
}
