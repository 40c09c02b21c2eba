//! `run`'s flags as variables, and as keys of a file.

use std::process::Command;

use crate::support::*;

#[test]
fn the_annotated_config_works_and_a_flag_overrides_it() {
    let w = control_plane!();
    let config = w.folder().join("config.yaml");
    let example = std::fs::read_to_string(format!("{CHECKOUT}/config/stackpull.yaml")).unwrap();
    std::fs::write(&config, example + "once: true\npath: [one, two]\n").unwrap();
    w.commit(&[
        &config_map("a", "x").at("one/a.yaml"),
        &config_map("b", "x").at("two/b.yaml"),
        &config_map("c", "x"),
    ]);

    let agent = w.agent().flag("--config", config.to_str().unwrap()).start();

    assert_eq!(agent.exit_code(), Some(0));
    assert_eq!(
        ["a", "b", "c"].map(|name| w.get(ConfigMap, name).is_some()),
        [true, true, false]
    );
}

#[test]
fn a_bad_variable_or_key_is_a_usage_error_that_names_its_place() {
    let folder = tempfile::tempdir().unwrap();
    let run = |config: &str, variables: &[(&str, &str)]| {
        std::fs::write(folder.path().join("c.yaml"), config).unwrap();
        let mut command = Command::new(STACKPULL);
        command
            .arg("run")
            .current_dir(folder.path())
            .env_clear()
            .env("KUBECONFIG", "/dev/null");
        let output = command
            .env("STACKPULL_CONFIG", "c.yaml")
            .envs(variables.iter().copied())
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(2));
        String::from_utf8(output.stderr).unwrap()
    };
    assert_has(
        &run("repo: .\nintervall: 1s\n", &[]),
        "c.yaml:2:1: `intervall` is no flag of `stackpull run`; did you mean `interval`?",
    );
    assert_has(&run("repo: .\ndrain: soon\n", &[]), "c.yaml:2:");
    assert_has(
        &run("repo: .\n", &[("STACKPULL_NAMESPACE", "good,Bad")]),
        "'Bad'",
    );
    assert_has(&run("", &[]), "--repo");
    for (lines, said) in [
        (
            "path: a\npath: b",
            "3:1: `path` is written twice, here and on line 2",
        ),
        (
            "path: a\n---\npath: b",
            "4:1: `path` is written twice, here and on line 2",
        ),
        ("allowed-signers:", "2:1: `allowed-signers` has no value"),
        ("namespace: \"\"", "2:1: `namespace` has no value"),
        (
            "allowed-signers: {{file}}",
            "2:1: `allowed-signers` takes text",
        ),
        (
            "allowed-signers: false",
            "2:1: `allowed-signers` takes text",
        ),
        ("allowed-signers: [a]", "2:1: `allowed-signers` takes text"),
        ("path: .inf", "2:1: `path` takes text"),
        ("path: !!int a", "2:1: `path` takes text"),
        ("path: [a, {b: c}]", "2:1: `path` takes text"),
        ("ref: 1.0", "2:1: `ref` takes text"),
        ("once: [true]", "2:1: `once` takes true or false"),
    ] {
        assert_has(&run(&format!("repo: .\n{lines}\n"), &[]), said);
    }
}
