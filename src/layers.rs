//! Holds the folders to their order, by reading the sources.

use std::path::{Path, PathBuf};

use regex_lite::Regex;

/// Each may name only those before it.
const LAYERS: [&str; 19] = [
    "model",
    "yaml",
    "sops",
    "manifest",
    "release",
    "plan/base",
    "plan/rules",
    "plan/set",
    "plan/object",
    "plan/prune",
    "engine",
    "source",
    "cluster",
    "report",
    "notify",
    "agent",
    "edit",
    "install",
    "cli",
];

/// The product's files, as paths below `src`, each without its tests and comments.
fn sources() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut found, mut folders): (Vec<_>, Vec<PathBuf>) = (Vec::new(), vec![root.clone()]);
    while let Some(folder) = folders.pop() {
        for path in folder
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path())
        {
            let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
            if ["tests", "tests.rs", "simulation"]
                .iter()
                .any(|it| path.ends_with(it))
            {
            } else if path.is_dir() {
                folders.push(path);
            } else if name.ends_with(".rs") && name.contains('/') && name != "plan/mod.rs" {
                let text = std::fs::read_to_string(&path).unwrap();
                let lines = text
                    .split("#[cfg(test)]\nmod tests {")
                    .next()
                    .unwrap()
                    .lines();
                let code = Vec::from_iter(lines.filter(|line| !line.trim().starts_with("//")));
                found.push((name.to_owned(), code.join("\n")));
            }
        }
    }
    assert!(found.len() > 100);
    found
}

fn layer_of(path: &str) -> Option<usize> {
    LAYERS
        .iter()
        .position(|it| format!("{path}/").starts_with(&format!("{it}/")))
}

/// The layers above its own that a file names, by `crate::` or by `super::`.
fn arrows_up(file: &str, code: &str) -> Vec<String> {
    let own = layer_of(file).unwrap_or_else(|| panic!("{file} is in no layer"));
    let module = file.trim_end_matches(".rs").trim_end_matches("/mod");
    let paths = Regex::new(r"\b(crate::|(?:super::)+)((?:\w+::)*)(\{[^;]*\}|\w+)").unwrap();
    let mut found = Vec::new();
    for path in paths.captures_iter(code) {
        let mut start = Vec::from_iter(module.split('/'));
        start.truncate(match &path[1] {
            "crate::" => 0,
            supers => start.len() - supers.matches("super").count(),
        });
        start.extend(path[2].split_terminator("::"));
        for last in path[3].trim_matches(['{', '}']).split(',') {
            let target = [&start.join("/"), last.trim()].join("/").replace("::", "/");
            let layer = layer_of(target.trim_start_matches('/'));
            found.extend(
                layer
                    .filter(|it| *it > own)
                    .map(|it| format!("{file} names {}", LAYERS[it])),
            );
        }
    }
    found
}

#[test]
fn no_folder_names_a_later_one() {
    let found = sources()
        .into_iter()
        .flat_map(|(file, code)| arrows_up(&file, &code));
    assert_eq!(Vec::from_iter(found), [""; 0]);
}

#[test]
fn an_arrow_up_is_found_however_it_is_spelt() {
    for (file, code) in [
        ("engine/mod.rs", "use crate::cluster::Api;"),
        ("engine/mod.rs", "use crate::{model, agent::Inbox};"),
        ("engine/mod.rs", "let it = super::source::read();"),
        ("plan/base/wait.rs", "use super::super::set::Input;"),
        ("plan/rules/mod.rs", "use crate::plan::{base, object};"),
    ] {
        assert_eq!(arrows_up(file, code).len(), 1, "{code}");
    }
}

#[test]
fn down_to_the_engine_there_is_no_client_clock_or_randomness() {
    let impure = r"\b(tokio|reqwest|git2|axum|futures|getrandom|rand|Instant|SystemTime|HashMap|HashSet)\b|::now\(|\bkube::[^c]|kube::c[^o]|std::(fs|env|process|thread)|Tcp(Stream|Listener)";
    let impure = Regex::new(impure).unwrap();
    let pure = sources()
        .into_iter()
        .filter(|(file, _)| layer_of(file) <= layer_of("engine"));
    let found =
        pure.filter_map(|(file, code)| Some(format!("{file}: {}", impure.find(&code)?.as_str())));
    assert_eq!(Vec::from_iter(found), [""; 0]);
}

#[test]
fn one_file_deletes_and_one_file_is_the_engine() {
    let files_with = |pattern: &str| {
        let pattern = Regex::new(pattern).unwrap();
        let all = sources()
            .into_iter()
            .filter(|(_, code)| pattern.is_match(code));
        Vec::from_iter(all.map(|(file, _)| file))
    };
    let removals = r#"push\([^;]*Action::Delete|"replicas": 0\b|replicas: Some\(0\)"#;
    assert_eq!(files_with(removals), ["plan/rules/removal/mod.rs"]);
    assert_eq!(files_with(r"impl Engine\b"), ["engine/mod.rs"]);
}
