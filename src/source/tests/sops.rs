//! Encrypted files in a repository: through kustomize, and in history.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::manifest::Content;
use crate::model::Fault;
use crate::release::{self, Stack};
use crate::sops::Keys;
use crate::sops::program::{ONLY_DATA, Sops, tool};

fn reader(repo: &Repo, sops_keys: Keys) -> Reader {
    let layout = Layout {
        sops_keys,
        ..layout(&[])
    };
    let mut reader = repo.remote().reader(layout).unwrap();
    reader.loader.parser.kustomize.path = tool("kustomize").into();
    reader
}

fn keys(sops: &Sops) -> Keys {
    Keys::read(&std::fs::read_to_string(&sops.key_file).unwrap()).unwrap()
}

fn set_using(name: &str, version: &str, sources: Value) -> String {
    let pod =
        json!({"spec": {"containers": [{"name": "app", "image": "app", "envFrom": sources}]}});
    let spec = json!({"stackTemplate": {"spec": {"version": version, "podTemplate": pod}}});
    json!({"apiVersion": "zalando.org/v1", "kind": "StackSet", "metadata": {"name": name}, "spec": spec}).to_string()
}

fn config(kind: &str, name: &str) -> String {
    let field = if kind == "Secret" {
        "stringData"
    } else {
        "data"
    };
    format!(
        "apiVersion: v1\nkind: {kind}\nmetadata:\n  name: {name}\n{field}:\n  password: hunter2\n"
    )
}

fn stack(snapshot: &Snapshot, name: &str) -> Result<Arc<Stack>, Vec<Fault>> {
    let set = snapshot.sets().find(|set| *set.name == *name).unwrap();
    let desired = release::desired(&set, snapshot, &BTreeMap::new(), &Default::default());
    desired.map(|desired| desired.current().clone())
}

#[track_caller]
fn value(snapshot: &Snapshot, name: &str, key: &str) -> Vec<u8> {
    let found = snapshot
        .objects
        .values()
        .find(|one| one.name.starts_with(name));
    match &found.unwrap().content {
        Content::Config(data) => data.0[key].to_vec(),
        other => panic!("{other:?}"),
    }
}

const ENV: &str = "# A comment.\nPASSWORD=hunter2\nLINES=a\\nb\nEMPTY=\nUSER_unencrypted=shop\n";
const YAML: &str = "z: hunter2\na:\n  - {b: 1, c: [true, 'no']}\n  - \"two\\nlines\"\n";
const JSON: &str = r#"{"z":"hunter2","a":[1.5,{"b":null}]}"#;

/// An overlay with a namespace and a prefix, and every kind of encrypted input.
fn overlay(sops: &Sops) -> Repo {
    let repo = Repo::new();
    let base = "resources: [shop.yaml, other.yaml, db.yaml]
secretGenerator:
- {name: env, envs: [app.env]}
- {name: files, files: [app.env, key.bin, app.yaml, app.json]}
configMapGenerator:
- {name: settings, envs: [settings.env]}
";
    let secrets = ["db", "env", "files"].map(|name| json!({"secretRef": {"name": name}}));
    let sources = [
        &secrets[..],
        &[json!({"configMapRef": {"name": "settings"}})],
    ]
    .concat();
    repo.write("base/kustomization.yaml", base)
        .write("base/shop.yaml", set_using("shop", "v1", sources.into()))
        .write("base/other.yaml", set_using("other", "v1", json!([])));
    let patch = config("Secret", "db").replace("password: hunter2", "token: patched");
    for (file, plain, flags) in [
        ("base/db.yaml", config("Secret", "db").as_bytes(), ONLY_DATA),
        ("base/app.env", ENV.as_bytes(), ""),
        ("base/settings.env", b"MODE=quiet\n", ""),
        ("base/key.bin", b"\xff\0hunter2", ""),
        ("base/app.yaml", YAML.as_bytes(), ""),
        ("base/app.json", JSON.as_bytes(), ""),
        ("prod/patch.yaml", patch.as_bytes(), ONLY_DATA),
        ("prod/more.env", b"PASSWORD=stronger\n", ""),
    ] {
        repo.write(file, sops.encrypt(&file[5..], plain, flags));
    }
    let prod =
        "namespace: prod\nnamePrefix: p-\nresources: [../base]\npatches: [{path: patch.yaml}]
secretGenerator: [{name: env, behavior: merge, envs: [more.env]}]";
    repo.write("prod/kustomization.yaml", prod);
    repo
}

#[test]
fn resources_patches_and_generator_inputs_are_decrypted_under_an_overlay() {
    let Some(sops) = Sops::new() else { return };
    let repo = overlay(&sops);
    let snapshot = reader(&repo, keys(&sops)).snapshot(&repo.commit()).unwrap();
    assert_eq!(faults(&snapshot), "");
    for (name, key, wanted) in [
        ("p-db", "password", &b"hunter2"[..]),
        ("p-db", "token", b"patched"),
        ("p-env-", "PASSWORD", b"stronger"),
        ("p-env-", "LINES", b"a\\nb"),
        ("p-env-", "EMPTY", b""),
        ("p-env-", "USER_unencrypted", b"shop"),
        ("p-files-", "key.bin", b"\xff\0hunter2"),
        ("p-files-", "app.env", ENV.split_once('\n').unwrap().1.as_bytes()),
        ("p-files-", "app.json", format!("{JSON}\n").as_bytes()),
        ("p-files-", "app.yaml", b"z: hunter2\na:\n  -\n    b: 1\n    c:\n      - true\n      - \"no\"\n  - \"two\\nlines\"\n"),
    ] {
        assert_eq!(value(&snapshot, name, key), wanted, "{name} {key}");
    }
    let shop = stack(&snapshot, "p-shop").unwrap();
    assert_eq!(*shop.copies[0].data.0["MODE"], *b"quiet");
}

#[test]
fn names_need_no_key_and_survive_rotation_and_moves() {
    let Some(sops) = Sops::new() else { return };
    let repo = overlay(&sops);
    let name = |keys| {
        let snapshot = reader(&repo, keys).snapshot(&repo.commit()).unwrap();
        stack(&snapshot, "p-shop").unwrap().name.clone()
    };
    let rotate = |file: &str| {
        repo.write(
            file,
            sops.on(&file[5..], fs::read(repo.path(file)).unwrap(), "rotate"),
        );
    };
    let first = name(keys(&sops));
    assert_eq!(name(Keys::Unneeded), first);

    [
        "base/db.yaml",
        "base/app.env",
        "base/key.bin",
        "prod/more.env",
    ]
    .into_iter()
    .for_each(rotate);
    repo.git(&["mv", "prod", "live"]);
    assert_eq!(name(keys(&sops)), first);

    rotate("base/settings.env");
    assert_ne!(name(Keys::Unneeded), first);
    assert_eq!(name(Keys::Unneeded), name(keys(&sops)));
}

#[test]
fn kustomize_never_sees_plaintext() {
    let Some(sops) = Sops::new() else { return };
    let repo = overlay(&sops);
    let commit = repo.commit();
    let (spy, seen) = (repo.path(".git/spy"), repo.path(".git/seen"));
    let script = format!(
        "#!/bin/sh\nfind \"$2/..\" -type f -exec cat {{}} + > {}\nexec {} \"$@\"\n",
        seen.display(),
        tool("kustomize").display()
    );
    // Written by another process: a file that any thread's child still has open cannot be run.
    let written = Command::new("sh")
        .args(["-c", "printf %s \"$1\" > \"$0\" && chmod +x \"$0\""])
        .arg(&spy)
        .arg(script)
        .status();
    assert!(written.unwrap().success());
    let mut reader = reader(&repo, keys(&sops));
    reader.loader.parser.kustomize.path = spy.into();
    assert_eq!(
        value(&reader.snapshot(&commit).unwrap(), "p-db", "password"),
        b"hunter2"
    );
    let seen = fs::read_to_string(seen).unwrap();
    assert!(seen.contains("PASSWORD=sops-token-") && !seen.contains("hunter2"));
}

#[test]
fn an_input_that_cannot_be_decrypted_holds_only_the_set_that_uses_it() {
    let Some((sops, stranger)) = Sops::new().zip(Sops::new()) else {
        return;
    };
    let repo = overlay(&sops);
    repo.commit();
    let text = |file| fs::read_to_string(repo.path(file)).unwrap();
    for (file, broken, wanted) in [
        (
            "base/db.yaml",
            text("base/db.yaml").replace("kind: Secret", "kind: Secret\ntype: x"),
            "MAC",
        ),
        (
            "base/db.yaml",
            text("base/db.yaml").split("sops:").next().unwrap().into(),
            "no `sops` metadata",
        ),
        (
            "base/key.bin",
            stranger.encrypt("key.bin", "x", ""),
            "none of the agent's age keys",
        ),
        (
            "base/key.bin",
            sops.encrypt("key.ini", "[a]\nb = c\n", ""),
            "--input-type binary",
        ),
        (
            "base/app.env",
            text("base/app.env").replace("=shop", "=root"),
            "MAC",
        ),
        (
            "prod/more.env",
            text("prod/more.env").split("sops_").next().unwrap().into(),
            "dotenv",
        ),
    ] {
        let whole = text(file);
        repo.write(file, broken);
        let snapshot = reader(&repo, keys(&sops)).snapshot(&repo.commit()).unwrap();
        let found = stack(&snapshot, "p-shop").unwrap_err();
        assert!(
            *found[0].file == *file && found[0].to_string().contains(wanted),
            "{found:?}"
        );
        stack(&snapshot, "p-other").unwrap();
        repo.write(file, whole);
    }
}

#[test]
fn history_means_the_same_stacks_after_a_key_is_retired() {
    let Some((old, new)) = Sops::new().zip(Sops::new()) else {
        return;
    };
    let repo = Repo::new();
    let release = |sops: &Sops, version| {
        repo.write(
            "live.json",
            set_using("live", version, json!([{"secretRef": {"name": "a"}}])),
        )
        .write(
            "copy.json",
            set_using("copy", version, json!([{"configMapRef": {"name": "a"}}])),
        )
        .write(
            "secret.yaml",
            sops.encrypt("a.yaml", config("Secret", "a"), ONLY_DATA),
        )
        .write(
            "map.yaml",
            sops.encrypt("a.yaml", config("ConfigMap", "a"), ONLY_DATA),
        );
        repo.commit()
    };
    let (first, tip) = (release(&old, "v1"), release(&new, "v2"));
    let then = reader(&repo, keys(&old)).snapshot(&first).unwrap();
    for name in ["live", "copy"] {
        let wanted = Wanted {
            set: SetId::new("default", name),
            name: format!("{name}-v1"),
            commit: None,
            rollback: None,
        };
        let answers = reader(&repo, keys(&new)).recall(&tip, std::slice::from_ref(&wanted));
        let Recalled::Found(found) = &answers[&wanted] else {
            panic!("{answers:?}");
        };
        assert_eq!(found.name, stack(&then, name).unwrap().name);
        assert!(
            found.copies.is_empty(),
            "a stand-in could reach the cluster"
        );
    }
}

#[test]
fn an_object_that_is_encrypted_whole_is_live_and_a_stack_set_cannot_be_encrypted() {
    let Some(sops) = Sops::new() else { return };
    let repo = Repo::new();
    let set = set_using("shop", "v1", json!([{"configMapRef": {"name": "a"}}]));
    repo.write("shop.json", &set).write(
        "map.yaml",
        sops.encrypt("a.yaml", config("ConfigMap", "a"), ""),
    );
    let read = |keys| reader(&repo, keys).snapshot(&repo.commit()).unwrap();
    let (agent, offline) = (read(keys(&sops)), read(Keys::Unneeded));
    assert_eq!(value(&agent, "a", "password"), b"hunter2");
    let [mut known, unknown] = [&agent, &offline].map(|it| (*stack(it, "shop").unwrap()).clone());
    // Only the agent can tell which object the file holds.
    assert_eq!(std::mem::take(&mut known.live_config).len(), 1);
    assert_eq!(known, unknown);
    assert!(
        offline.skipped[0]
            .message
            .contains("only the agent can read it")
    );

    repo.write(
        "shop.json",
        sops.encrypt("a.json", &set, "--encrypted-regex ^image$"),
    );
    for keys in [keys(&sops), Keys::Unneeded] {
        assert!(faults(&read(keys)).contains("a StackSet cannot have encrypted values"));
    }
}

/// Builds `kustomization` twice: by kustomize alone with the plain file, and with the encrypted one.
#[track_caller]
fn assert_as_plain(sops: &Sops, kustomization: &str, file: &str, plain: &str, encrypted: &str) {
    let repo = Repo::new();
    repo.write("kustomization.yaml", kustomization)
        .write(file, plain);
    let kustomize = tool("kustomize");
    let built = run(&repo.path(""), kustomize.to_str().unwrap(), &["build"]);
    let wanted = crate::manifest::read("out.yaml", built.as_bytes()).documents;
    let commit = repo.write(file, encrypted).commit();
    let snapshot = reader(&repo, keys(sops)).snapshot(&commit).unwrap();
    assert_eq!(faults(&snapshot), "", "{plain:?}");
    let data = |one: &Arc<crate::manifest::Document>| match &one.content {
        Content::Config(data) => data.0.clone(),
        other => panic!("{other:?}"),
    };
    assert_eq!(
        Vec::from_iter(snapshot.objects.values().map(data)),
        Vec::from_iter(wanted.iter().map(data)),
        "{plain:?}"
    );
    let offline = reader(&repo, Keys::Unneeded).snapshot(&commit).unwrap();
    assert_eq!(names(&offline), names(&snapshot));
}

#[test]
fn a_file_that_was_encrypted_as_binary_keeps_every_byte_whatever_its_name() {
    let Some(sops) = Sops::new() else { return };
    let generating = |file| format!("secretGenerator: [{{name: a, files: [{file}]}}]");
    for (file, plain) in [
        ("a.json", "{\n  \"a\": 1.0\n}"),
        ("a.yaml", "# Why.\na:   b\n"),
        ("a.env", "# Why.\nA=b\n\nC=d"),
        ("a.txt", ""),
    ] {
        let binary = sops.encrypt(file, plain, "--input-type binary");
        // This one has a rule for its keys, as those of older versions of sops have.
        let rotated = sops.on(file, &binary, "rotate");
        for encrypted in [binary, rotated] {
            assert_as_plain(&sops, &generating(file), file, plain, &encrypted);
        }
    }
    for (file, plain) in [
        ("a.json", "{\"data\":\"b\"}\n"),
        ("a.yaml", "data: b\n"),
        ("a.env", "data=b\n"),
    ] {
        let encrypted = sops.encrypt(file, plain, "");
        assert_as_plain(&sops, &generating(file), file, plain, &encrypted);
    }
}

#[test]
fn a_dotenv_file_from_windows_gives_what_kustomize_makes_of_the_plain_one() {
    let Some(sops) = Sops::new() else { return };
    let both = "secretGenerator: [{name: a, envs: [a.env]}, {name: b, files: [a.env]}]
configMapGenerator: [{name: c, envs: [a.env]}, {name: d, files: [a.env]}]";
    for plain in [
        "A=b\r\nEMPTY=\r\nTWO=c\r\r\n",
        "\u{feff}A=b\n",
        "\u{feff}A=b\r\nB_unencrypted=c\r\n",
    ] {
        let encrypted = sops.encrypt("a.env", plain, "");
        assert_as_plain(&sops, both, "a.env", plain, &encrypted);
    }
    // An editor has saved the encrypted file so.
    let plain = "A=b\nB_unencrypted=c\n";
    let saved = sops.encrypt("a.env", plain, "").replace('\n', "\r\n");
    assert_as_plain(&sops, both, "a.env", plain, &format!("\u{feff}{saved}"));
}

#[test]
fn an_encrypted_resource_with_an_empty_document_or_a_merge_key_builds_as_the_plain_one() {
    let Some(sops) = Sops::new() else { return };
    for rest in ["---\n", "  <<: {password: other, user: a, b: c}\n  b: d\n"] {
        let plain = config("Secret", "db") + rest;
        let encrypted = sops.encrypt("a.yaml", &plain, ONLY_DATA);
        assert_as_plain(&sops, "resources: [a.yaml]", "a.yaml", &plain, &encrypted);
    }
}

#[test]
fn an_encrypted_file_within_a_secret_is_decrypted_in_a_build_too() {
    let Some(sops) = Sops::new() else { return };
    let secret = |value: &str| {
        let data = json!({"key": base64::Engine::encode(&base64::prelude::BASE64_STANDARD, value.as_bytes())});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "data": data})
            .to_string()
    };
    let wrapped = secret(&sops.encrypt("key", "hunter2", ""));
    let plain = secret("hunter2");
    assert_as_plain(&sops, "resources: [a.json]", "a.json", &plain, &wrapped);
}
