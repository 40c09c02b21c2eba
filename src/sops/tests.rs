//! With files that the real `sops` has made.

use proptest::prelude::*;
use serde_json::Value;

use super::Keys;
use super::ciphertext::Ciphertext;
use super::program::{ONLY_DATA, Sops};
use crate::manifest::{self, Content, Manifest};

const MARKER: &str = "hunter2";
const SECRET: &str = "\
# About the database.
apiVersion: v1
kind: Secret
metadata:
  name: db
  labels: {team: shop}
  creationTimestamp: null
immutable: false
stringData:
  # secret
  password: hunter2
  empty: ''
  lines: \"Grüße\\n  hunter2\\n\"
  'on': 'yes'
data:
  binary: AP8=
";
const THING: &str = "\
apiVersion: example.org/v1
kind: Thing
metadata: {name: a}
clear: [1.50, 0x10, 1e21, true, 'no', ~, '2024-01-02']
data:
  z: {i: -3, f: 0.25, t: true, none: ~, e: {}}
  a:
  # inside a list
  - [x, 1]
  - {k: hunter2}
";

fn keys(sops: &Sops) -> Keys {
    Keys::read(&std::fs::read_to_string(&sops.key_file).unwrap()).unwrap()
}

fn read(text: &str, keys: &Keys) -> Manifest {
    manifest::read_with("f.yaml", text.as_bytes(), keys)
}

fn faults(manifest: &Manifest) -> String {
    let inner = manifest
        .documents
        .iter()
        .flat_map(|one| match &one.content {
            Content::Invalid(faults) => &faults[..],
            _ => &[],
        });
    let all = Vec::from_iter(manifest.faults.iter().chain(inner).map(ToString::to_string));
    assert!(!all.concat().contains(MARKER), "{all:?}");
    all.join("\n")
}

#[track_caller]
fn bodies(text: &str, keys: &Keys) -> Vec<Value> {
    let manifest = read(text, keys);
    assert_eq!(faults(&manifest), "", "{text}");
    Vec::from_iter(manifest.documents.iter().map(|one| one.body.unpack()))
}

#[track_caller]
fn assert_locked(text: &str, keys: &Keys, wanted: &str) {
    let manifest = read(text, keys);
    assert!(faults(&manifest).contains(wanted), "{}", faults(&manifest));
    for document in &manifest.documents {
        assert!(matches!(document.content, Content::Invalid(_)));
        assert_eq!(document.body.unpack().get("data"), None);
    }
}

#[test]
fn every_way_to_choose_values_gives_back_the_plain_objects() {
    let Some(sops) = Sops::new() else { return };
    let plain = format!("{SECRET}---\n{THING}");
    for flags in [
        ONLY_DATA,
        "--encrypted-regex ^(password|a)$ --mac-only-encrypted",
        "--unencrypted-regex ^(apiVersion|kind|name)$",
        "--encrypted-suffix ata",
        "--unencrypted-suffix adata",
        "--encrypted-comment-regex secret",
        "--unencrypted-comment-regex secret",
        "",
    ] {
        let text = sops.encrypt("f.yaml", &plain, flags);
        let wanted = bodies(&plain, &Keys::Missing);
        assert_eq!(bodies(&text, &keys(&sops)), wanted, "{flags}");
        assert_eq!(bodies(&text.replace('\n', "\r\n"), &keys(&sops)), wanted);
        assert_eq!(faults(&read(&text, &Keys::Unneeded)), "", "{flags}");
    }
}

#[test]
fn classic_keys_work_beside_post_quantum_ones() {
    let Some((classic, other)) = Sops::with_key(&[]).zip(Sops::new()) else {
        return;
    };
    let both = [&other, &classic].map(|sops| std::fs::read_to_string(&sops.key_file).unwrap());
    let text = classic.encrypt("f.yaml", SECRET, ONLY_DATA);
    std::fs::write(&classic.key_file, both.concat()).unwrap();
    assert_eq!(
        bodies(&text, &keys(&classic)),
        bodies(SECRET, &Keys::Missing)
    );
}

#[test]
fn json_lists_and_joined_files_are_read_too() {
    let Some(sops) = Sops::new() else { return };
    let wanted = bodies(SECRET, &Keys::Missing);
    let list = serde_json::json!({"apiVersion": "v1", "kind": "List", "items": wanted});
    assert_eq!(
        bodies(
            &sops.encrypt("f.json", list.to_string(), ONLY_DATA),
            &keys(&sops)
        ),
        wanted
    );

    let one = || sops.encrypt("f.yaml", SECRET, ONLY_DATA);
    let joined = [one(), SECRET.into(), one()].join("---\n");
    assert_eq!(bodies(&joined, &keys(&sops)), [&wanted[..]; 3].concat());
}

#[test]
fn the_committed_values_are_the_same_with_a_key_without_one_and_offline() {
    let Some(sops) = Sops::new() else { return };
    let text = sops.encrypt("f.yaml", SECRET, ONLY_DATA);
    let committed = |text: &str, keys| read(text, &keys).documents[0].committed.clone().unwrap();
    let offline = committed(&text, Keys::Unneeded);
    assert_eq!(offline, committed(&text, keys(&sops)));
    assert_eq!(offline, committed(&text, Keys::Missing));
    assert_ne!(
        offline,
        committed(&sops.on("f.yaml", &text, "rotate"), Keys::Unneeded)
    );
}

/// A stored format. The digits are those of `printf %s 'ENC[…]' | sha256sum`.
#[test]
fn a_stand_in_is_a_digest_of_the_ciphertext() {
    let value = Ciphertext::of("ENC[AES256_GCM,data:YQ==,iv:Yg==,tag:Yw==,type:str]").unwrap();
    assert_eq!(
        value.stand_in(),
        "SOPSENCRYPTED0001c3caab24c4aaabae5a11f4ef15c7ca76d6250a8900e"
    );
}

#[test]
fn what_was_changed_without_sops_is_refused() {
    let Some((sops, stranger)) = Sops::new().zip(Sops::new()) else {
        return;
    };
    let text = sops.encrypt("f.yaml", SECRET, ONLY_DATA);
    let line = |key: &str| {
        format!(
            "{}\n",
            text.lines().find(|line| line.contains(key)).unwrap()
        )
    };
    let by_hand = text.replace("stringData:\n", "stringData:\n    token: hunter2\n");
    let cut_short = text.split("sops:").next().unwrap();
    for (changed, wanted) in [
        (
            text.replace("name: db", "name: other"),
            "does not match its MAC",
        ),
        (
            text.replace(&line("password:"), ""),
            "does not match its MAC",
        ),
        (
            text.replace("lastmodified: \"2", "lastmodified: \"1"),
            "does not match its MAC",
        ),
        (
            text.replace("password:", "username:"),
            "f.yaml:12:15: this value cannot be decrypted",
        ),
        (
            text.replace(
                "password: ENC[AES256_GCM,data:",
                "password: ENC[AES256_GCM,data:AAAA",
            ),
            "cannot be decrypted",
        ),
        (text.replace(&line(" mac:"), ""), "has no `mac`"),
        (text.replace("    age:", "    pgp:"), "for no age key"),
        (by_hand.clone(), "this value is not encrypted"),
        (cut_short.into(), "no `sops` metadata"),
    ] {
        assert_locked(&changed, &keys(&sops), wanted);
    }
    assert_locked(&by_hand, &Keys::Unneeded, "this value is not encrypted");
    assert_locked(cut_short, &Keys::Unneeded, "no `sops` metadata");
    assert_locked(&text, &keys(&stranger), "none of the agent's age keys");
    assert_locked(&text, &Keys::Missing, "--sops-age-key-file");
}

#[test]
fn faults_of_the_plaintext_do_not_show_it() {
    let Some(sops) = Sops::new() else { return };
    let map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {a: hunter2 !}}, binaryData: {a: hunter2!}}";
    let text = sops.encrypt("f.yaml", map, "--encrypted-regex ^(labels|binaryData)$");
    assert_locked(&text, &keys(&sops), "not a valid label value");
    for plain in [
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, immutable: hunter2}",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: hunter2}",
    ] {
        assert_locked(&sops.encrypt("f.yaml", plain, ""), &keys(&sops), "must be");
    }
    let number = sops.encrypt(
        "f.yaml",
        SECRET.replace("password: hunter2", "password: 1234"),
        ONLY_DATA,
    );
    assert_locked(&number, &Keys::Unneeded, "quotes");
}

#[test]
fn other_tools_encrypted_files_are_left_alone() {
    let Some(sops) = Sops::new() else { return };
    let values = read(
        &sops.encrypt("f.yaml", "password: hunter2", ""),
        &Keys::Missing,
    );
    assert_eq!((faults(&values).as_str(), values.skipped.len()), ("", 1));

    let plain = "{apiVersion: isindir.github.com/v1alpha3, kind: SopsSecret, metadata: {name: a}, spec: {data: hunter2}}";
    let body = &bodies(&sops.encrypt("f.yaml", plain, ONLY_DATA), &keys(&sops))[0];
    assert!(body["sops"].is_object() && !body.to_string().contains(MARKER));
}

#[test]
fn a_key_file_may_be_untidy_and_is_never_quoted() {
    let Some(sops) = Sops::new() else { return };
    let text = std::fs::read_to_string(&sops.key_file).unwrap();
    let with = |content: String| Keys::read(&content);
    with(format!("\u{feff}  {}", text.replace('\n', " \r\n  "))).unwrap();
    let damaged = with(text.trim().to_owned() + "X").unwrap_err();
    assert!(
        damaged.contains("line 3") && !damaged.contains("AGE-SECRET"),
        "{damaged}"
    );
    assert!(
        with("# nothing\n".into())
            .unwrap_err()
            .contains("holds no key")
    );
}

#[test]
fn a_damaged_file_gives_the_true_values_or_none() {
    let Some(sops) = Sops::new() else { return };
    let (text, keys) = (sops.encrypt("f.yaml", SECRET, ONLY_DATA), keys(&sops));
    let wanted = bodies(&text, &keys).remove(0);
    let config = ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(100)
    };
    let content = text.find("sops:").unwrap() + 20;
    proptest!(config, |(at in 0..content, length in 0..9usize, new in "[a:, \\]\n]{0,2}")| {
        let mut changed = text.clone();
        changed.replace_range(at..at + length, &new);
        let manifest = read(&changed, &keys);
        faults(&manifest);
        for document in &manifest.documents {
            if let Content::Config(_) = document.content {
                // The MAC does not cover the key of an empty value.
                for key in ["password", "lines", "on", "binary"] {
                    prop_assert_eq!(&document.body.unpack()["data"][key], &wanted["data"][key]);
                }
            }
        }
    });
}

#[test]
fn empty_documents_and_merge_keys_mean_what_they_do_in_the_plain_file() {
    let Some(sops) = Sops::new() else { return };
    let merged = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\n  labels: &all {a: b, c: d}
  annotations: {<<: *all, c: e}\nstringData:\n  a: early\n  <<: [*all, {k: hunter2}]\n  c: late\n";
    for plain in [
        format!("{SECRET}---\n"),
        format!("---\n{SECRET}---\n# Nothing.\n---\n{THING}"),
        merged.into(),
    ] {
        for flags in [ONLY_DATA, ""] {
            let text = sops.encrypt("f.yaml", &plain, flags);
            assert_eq!(bodies(&text, &keys(&sops)), bodies(&plain, &Keys::Missing));
            assert_eq!(faults(&read(&text, &Keys::Unneeded)), "");
        }
    }
}

/// As `kubectl create secret generic db --from-file KEY=FILE` writes it.
fn wrapping(key: &str, file: &str) -> String {
    let value = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, file.as_bytes());
    format!(
        "apiVersion: v1\nkind: Secret\nmetadata: {{name: db}}\ndata:\n  a: Yg==\n  {key}: {value}\n"
    )
}

#[test]
fn an_encrypted_file_within_a_secret_is_decrypted() {
    let Some(sops) = Sops::new() else { return };
    for (key, plain, flags) in [
        ("password", "hunter2\n", ""),
        ("app.env", "A=hunter2\r\n", ""),
        ("app.yaml", "a: hunter2\n", ""),
        ("app.json", "{\"a\":\"hunter2\"}\n", ""),
        ("app.json", "{ \"a\": 1.0 }", "--input-type binary"),
    ] {
        let file = sops.encrypt(key, plain, flags);
        let (text, wanted) = (wrapping(key, &file), wrapping(key, plain));
        let wanted = bodies(&wanted, &Keys::Missing);
        assert_eq!(bodies(&text, &keys(&sops)), wanted);
        let twice = sops.encrypt("f.yaml", &text, ONLY_DATA);
        assert_eq!(bodies(&twice, &keys(&sops)), wanted);
        assert_eq!(faults(&read(&text, &Keys::Unneeded)), "");
        // What a stack's hash sees is a stored format.
        for keys in [keys(&sops), Keys::Missing] {
            let committed = read(&text, &keys).documents[0].committed.clone();
            assert_eq!(*committed.unwrap().0[key], *file.as_bytes());
        }
    }
}

#[test]
fn an_encrypted_file_within_an_object_is_never_applied_unless_that_is_asked_for() {
    let Some((sops, stranger)) = Sops::new().zip(Sops::new()) else {
        return;
    };
    let file = sops.encrypt("a.yaml", "a: hunter2", "");
    let whole = wrapping("a.yaml", &file);
    let map = (whole.replace("Secret", "ConfigMap")).replace("\ndata:", "\nbinaryData:");
    let cut_short = file.split("sops:").next().unwrap();
    let ini = sops.encrypt("a.ini", "[a]\nb = hunter2", "");
    for (text, keys, wanted) in [
        (
            whole.clone(),
            keys(&stranger),
            "f.yaml:6:11: the value of `a.yaml`",
        ),
        (whole, Keys::Missing, "--sops-age-key-file"),
        (wrapping("k", cut_short), Keys::Unneeded, "not a whole"),
        (wrapping("k", &ini), Keys::Unneeded, "not a whole"),
        (wrapping("a.env", &file), Keys::Unneeded, "another format"),
        (map, Keys::Unneeded, "only in a Secret"),
    ] {
        assert_locked(&text, &keys, wanted);
        let mark = "annotations: {kustomize.toolkit.fluxcd.io/decrypt: Disabled}, name:";
        bodies(&text.replace("name:", mark), &keys);
    }
}
