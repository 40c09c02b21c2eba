//! Files that the real `sops` has encrypted.

use base64::prelude::{BASE64_STANDARD, Engine as _};

use crate::sops_program::{ONLY_DATA, Sops};
use crate::support::*;

const MARKER: &str = "hunter2hunter2";

fn write(w: &World, sops: &Sops, file: &str, plain: &Manifest) -> String {
    let text = sops.encrypt(file, plain.yaml(), ONLY_DATA);
    w.repo.write(file, &text);
    text
}

fn start<'w>(w: &'w World, sops: &Sops) -> Agent<'w> {
    let key_file = sops.key_file.to_str().unwrap();
    w.agent().flag("--sops-age-key-file", key_file).start()
}

#[test]
fn pods_get_plaintext_under_the_name_that_render_gives_and_rotation_writes_nothing() {
    let Some(sops) = Sops::new() else { return };
    let w = control_plane!();
    let encrypted = write(&w, &sops, "db.yaml", &secret("db", MARKER));
    write(&w, &sops, "settings.yaml", &config_map("settings", MARKER));
    w.commit(&[&w.stackset("shop").mounting("settings").password_from("db")]);
    let agent = start(&w, &sops);

    let [stack] = w.serves("shop", [("shop-v1", 100)]);
    assert_eq!(w.mounted_config(&stack)["data"], json!({"message": MARKER}));
    assert_eq!(
        w.wait_for(Secret, "db")["data"],
        json!({"password": BASE64_STANDARD.encode(MARKER)})
    );
    let render = std::process::Command::new(env!("CARGO_BIN_EXE_stackpull"))
        .arg("render")
        .arg(&w.repo.path)
        .output()
        .unwrap();
    assert!(
        String::from_utf8(render.stdout)
            .unwrap()
            .contains(&format!("name: {stack}\n"))
    );

    agent.wait_for_silence();
    let (pods, version) = (w.pods(&stack), || {
        w.wait_for(Secret, "db")["metadata"]["resourceVersion"].clone()
    });
    let before = version();
    w.repo
        .write("db.yaml", &sops.on("db.yaml", encrypted, "rotate"));
    w.repo.commit();
    assert_eq!(agent.catch_up(), "");
    agent.wait_for_silence();
    assert_eq!((w.pods(&stack), version()), (pods, before));
    assert!(!agent.log().contains(MARKER));
}

#[test]
fn a_file_that_cannot_be_decrypted_stalls_only_its_set_and_deletes_nothing() {
    let Some((sops, stranger)) = Sops::new().zip(Sops::new()) else {
        return;
    };
    let w = control_plane!();
    let (shop, other) = (w.stackset("shop").password_from("db"), w.stackset("other"));
    write(&w, &sops, "db.yaml", &secret("db", MARKER));
    w.commit(&[&shop, &other]);
    let agent = start(&w, &sops);
    let [v1] = w.serves("shop", [("shop-v1", 100)]);

    write(&w, &stranger, "db.yaml", &secret("db", "new"));
    w.commit(&[&shop.version("v2"), &other.version("v2")]);

    w.wait_for_condition("shop", "Stalled", true, "none of the agent's age keys");
    w.serves("other", [("other-v2", 100)]);
    agent.wait_for_silence();
    w.serves("shop", [(&v1, 100)]);
    assert_eq!(
        w.wait_for(Secret, "db")["data"]["password"],
        BASE64_STANDARD.encode(MARKER)
    );

    write(&w, &sops, "db.yaml", &secret("db", "new"));
    w.repo.commit();
    w.serves("shop", [("shop-v2", 100)]);
}

#[test]
fn a_refusal_by_the_api_server_does_not_repeat_a_decrypted_value() {
    let Some(sops) = Sops::new() else { return };
    let w = control_plane!();
    let spec = json!({"spec": {"type": MARKER, "ports": [{"port": 80}]}});
    let service = object("v1", "Service", "odd").with(spec);
    w.repo.write(
        "odd.yaml",
        &sops.encrypt("odd.yaml", service.yaml(), "--encrypted-regex ^type$"),
    );
    w.repo.commit();
    let agent = start(&w, &sops);

    let status = agent.wait_for_status("it is refused", |status| {
        status.to_string().contains("about spec.type")
    });
    let events = w.kubectl("get events -o json");
    assert!(
        !format!("{status}{events}{}", agent.log()).contains(MARKER),
        "{status}"
    );
}

#[test]
fn a_key_file_that_cannot_be_used_ends_the_agent_at_once() {
    let w = control_plane!();
    w.repo.commit();
    let agent = w.agent().flag("--sops-age-key-file", "missing.txt").once();
    assert_eq!(agent.exit_code(), Some(2));
    assert!(
        agent
            .log()
            .contains("cannot use --sops-age-key-file missing.txt")
    );
}

#[test]
fn secrets_hold_the_bytes_that_were_encrypted_and_never_ciphertext() {
    let Some((sops, stranger)) = Sops::new().zip(Sops::new()) else {
        return;
    };
    let w = control_plane!();
    let write_wrapped = |sops: &Sops| {
        let file = BASE64_STANDARD.encode(sops.encrypt("password", MARKER, ""));
        let wrapped = object("v1", "Secret", "wrapped").with(json!({"data": {"password": file}}));
        w.repo.write("wrapped.yaml", &wrapped.yaml());
    };
    write_wrapped(&sops);
    let merged =
        "apiVersion: v1\nkind: Secret\nmetadata: {name: merged}\nstringData: {<<: {a: b}}\n---\n";
    let generator = "secretGenerator:
- {name: generated, envs: [a.env], files: [a.json], options: {disableNameSuffixHash: true}}";
    w.repo.write("app/kustomization.yaml", generator);
    for (file, plain, flags) in [
        ("a.yaml", merged, ONLY_DATA),
        ("app/a.env", "\u{feff}A=b\r\n", ""),
        ("app/a.json", "{ }", "--input-type binary"),
    ] {
        let name = file.trim_start_matches("app/");
        w.repo.write(file, &sops.encrypt(name, plain, flags));
    }
    w.repo.commit();
    let agent = start(&w, &sops);
    let assert_plain = || {
        for (name, key, plain) in [
            ("wrapped", "password", MARKER),
            ("merged", "a", "b"),
            ("generated", "A", "b"),
            ("generated", "a.json", "{ }"),
        ] {
            let data = &w.wait_for(Secret, name)["data"];
            assert_eq!(data[key], BASE64_STANDARD.encode(plain), "{name} {key}");
        }
    };
    assert_plain();

    write_wrapped(&stranger);
    w.repo.commit();

    let faults = agent.catch_up();
    assert!(faults.contains("wrapped.yaml:"), "{faults}");
    agent.wait_for_silence();
    assert_plain();
    assert!(!agent.log().contains(MARKER));
}
