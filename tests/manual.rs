//! Keeps the manual's links, and the messages that it quotes, true.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn files_below(folder: &str, extension: &str) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(root().join(folder)).into_iter();
    let paths = entries.map(|entry| entry.unwrap().into_path());
    paths
        .filter(|path| path.extension().is_some_and(|own| own == extension))
        .collect()
}

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap()
}

fn headings(page: &Path) -> Vec<String> {
    let mut headings = Vec::new();
    let mut text = String::new();
    for event in Parser::new(&read(page)) {
        match event {
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::Text(words) | Event::Code(words) => text.push_str(&words),
            Event::End(TagEnd::Heading(_)) => headings.push(text.clone()),
            _ => {}
        }
    }
    headings
}

fn links(page: &Path) -> Vec<String> {
    let markdown = read(page);
    let targets =
        Parser::new_ext(&markdown, Options::ENABLE_TABLES).filter_map(|event| match event {
            Event::Start(Tag::Link { dest_url, .. }) => Some(dest_url.to_string()),
            _ => None,
        });
    targets.filter(|target| !target.contains("://")).collect()
}

/// Returns a heading's anchor, as the forges make it.
fn anchor(heading: &str) -> String {
    let is_kept = |c: &char| c.is_alphanumeric() || " -_".contains(*c);
    let kept: String = heading.chars().filter(is_kept).collect();
    kept.to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let at_root = [
        "README.md",
        "ARCHITECTURE.md",
        "CHANGELOG.md",
        "CONTRIBUTING.md",
    ];
    let mut pages = files_below("docs", "md");
    pages.extend(at_root.map(|name| root().join(name)));
    let mut broken = Vec::new();
    for page in &pages {
        for link in links(page) {
            let (file, wanted) = link.split_once('#').unwrap_or((&link, ""));
            let target = match file {
                "" => page.clone(),
                _ => page.parent().unwrap().join(file),
            };
            let has_heading = || {
                headings(&target)
                    .iter()
                    .any(|heading| anchor(heading) == wanted)
            };
            if !(target.exists() && (wanted.is_empty() || has_heading())) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_index_lists_every_page() {
    let index = root().join("docs/README.md");
    let mut unlisted = BTreeSet::from_iter(files_below("docs", "md"));
    unlisted.remove(&index);
    for link in links(&index) {
        unlisted.remove(&root().join("docs").join(link));
    }
    assert!(unlisted.is_empty(), "{unlisted:#?}");
}

#[test]
fn troubleshooting_quotes_messages_that_exist() {
    let sources = [files_below("templates", "hbs"), files_below("src", "rs")].concat();
    let wording: String = sources.iter().map(|file| read(file)).collect();
    let headings = headings(&root().join("docs/troubleshooting.md"));
    let mut quotes: Vec<&str> = headings
        .iter()
        .filter_map(|heading| heading.strip_prefix('"')?.strip_suffix('"'))
        .collect();
    assert!(quotes.len() > 10);
    quotes.retain(|quote| !wording.contains(quote));
    assert!(quotes.is_empty(), "no message says {quotes:#?}");
}

#[test]
fn the_architecture_names_files_that_exist() {
    let page = read(&root().join("ARCHITECTURE.md"));
    let mut paths: Vec<&str> = page
        .split('`')
        .filter(|code| code.ends_with(".rs") || code.ends_with('/'))
        .collect();
    paths.retain(|path| !path.contains(' ') && !path.starts_with('.'));
    assert!(paths.len() > 10);
    paths.retain(|path| !root().join(path).exists() && !root().join("src").join(path).exists());
    assert!(paths.is_empty(), "{paths:#?}");
}
