use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::*;
use crate::source::Checkout;

/// The real program; None, after saying so, where there is none.
fn program() -> Option<PathBuf> {
    let fetched = Path::new(env!("CARGO_MANIFEST_DIR")).join(".tools/env/bin/kustomize");
    let runs = |path: &PathBuf| Command::new(path).arg("version").output().is_ok();
    let found = [fetched, "kustomize".into()].into_iter().find(runs);
    if found.is_none() {
        let why = "kustomize is missing; `make test` fetches it";
        assert!(std::env::var("CI").as_deref() != Ok("true"), "{why}");
        // Straight to the stream, which the test harness does not swallow.
        std::io::Write::write_all(
            &mut std::io::stderr(),
            format!("SKIPPED: {why}\n").as_bytes(),
        )
        .unwrap();
    }
    found
}

fn reader(repo: &Repo, paths: &[&str]) -> Option<Reader> {
    let mut reader = repo.reader(paths);
    reader.loader.parser.kustomize.path = program()?.into();
    Some(reader)
}

const OVERLAY: &str = "namePrefix: prod-\nresources:\n- ../base\n";

fn base_and_overlay() -> Repo {
    let repo = Repo::new();
    let base =
        "resources: [shop.yaml]\nconfigMapGenerator:\n- {name: settings, files: [key=app.conf]}\n";
    repo.write("base/kustomization.yaml", base)
        .write("base/shop.yaml", set("shop", "v1"));
    repo.write("base/app.conf", "one")
        .write("prod/kustomization.yaml", OVERLAY);
    repo
}

fn body(snapshot: &Snapshot, name: &str) -> Value {
    let found = snapshot
        .objects
        .values()
        .find(|document| document.name == name);
    found
        .unwrap_or_else(|| panic!("no {name} in {snapshot:?}"))
        .body
        .unpack()
}

#[test]
fn references_follow_generated_names_and_patches_merge_in_sets_and_deployments() {
    let repo = base_and_overlay();
    let Some(mut reader) = reader(&repo, &["prod"]) else {
        return;
    };
    let patches = "- worker.yaml
patches:
- path: shop.yaml
- patch: |
    {apiVersion: apps/v1, kind: Deployment, metadata: {name: worker},
     spec: {template: {spec: {containers: [{name: a, env: [{name: B, value: b}]}]}}}}
";
    repo.write("prod/kustomization.yaml", format!("{OVERLAY}{patches}"));
    repo.write(
        "prod/shop.yaml",
        "{apiVersion: zalando.org/v1, kind: StackSet, metadata: {name: shop},
          spec: {stackTemplate: {spec: {podTemplate: {spec: {containers: [{name: app, image: patched}]}}}}}}",
    );
    repo.write(
        "prod/worker.yaml",
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: worker, annotations: {a: b, z: \"1\\n\\n2\"}},
          spec: {template: {spec: {containers: [{name: a, image: a, env: [{name: A, value: a}]}, {name: b, image: b}]}}}}",
    );
    let snapshot = reader.snapshot(&repo.commit()).unwrap();
    assert_eq!(faults(&snapshot), "");
    let generated = names(&snapshot)[0];
    assert!(generated.starts_with("prod-settings-"));
    let shop = body(&snapshot, "prod-shop");
    let app = &shop["spec"]["stackTemplate"]["spec"]["podTemplate"]["spec"]["containers"][0];
    assert_eq!(app["image"], "patched");
    assert_eq!(app["readinessProbe"]["httpGet"]["port"], 80);
    assert_eq!(app["ports"][0]["containerPort"], 80);
    assert_eq!(
        app["env"][0]["valueFrom"]["configMapKeyRef"]["name"],
        generated
    );
    assert_eq!(shop["metadata"].get("annotations"), None);
    let worker = body(&snapshot, "prod-worker");
    assert_eq!(
        worker["metadata"]["annotations"],
        serde_json::json!({"a": "b", "z": "1\n\n2"})
    );
    let containers = &worker["spec"]["template"]["spec"]["containers"];
    assert_eq!(
        (&containers[0]["image"], &containers[1]["image"]),
        (&"a".into(), &"b".into())
    );
    assert_eq!(containers[0]["env"].as_array().unwrap().len(), 2);
    let files = snapshot
        .objects
        .values()
        .map(|document| (&*document.file, document.built_by.is_some()));
    assert_eq!(
        Vec::from_iter(files),
        [
            ("base/kustomization.yaml", true),
            ("prod/worker.yaml", true),
            ("base/shop.yaml", true)
        ]
    );

    // The shipped files do the same in a user's own build.
    for name in ["openapi.json", "name-references.yaml"] {
        let shipped = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("deploy/kustomize")
            .join(name);
        fs::copy(shipped, repo.path("prod").join(name)).unwrap();
    }
    let own = "configurations: [name-references.yaml]\nopenapi: {path: openapi.json}\n";
    repo.write(
        "prod/kustomization.yaml",
        format!("{own}{OVERLAY}{patches}"),
    );
    let output = Command::new(program().unwrap())
        .arg("build")
        .arg(repo.path("prod"))
        .output();
    let theirs = crate::manifest::read("out.yaml", &output.unwrap().stdout).documents;
    assert_eq!(theirs.last().unwrap().body.unpack(), shop);
    assert_eq!(
        body(&reader.snapshot(&repo.commit()).unwrap(), "prod-shop"),
        shop
    );
}

#[test]
fn a_build_is_cached_by_what_it_read() {
    let repo = base_and_overlay();
    let Some(mut reader) = reader(&repo, &["prod"]) else {
        return;
    };
    let key = SetId::new("default", "prod-shop").key();
    let first = reader.snapshot(&repo.commit()).unwrap();
    let second = reader
        .snapshot(&repo.write("base/unused.yaml", "a: [").commit())
        .unwrap();
    assert!(Arc::ptr_eq(
        first.objects.get(&key).unwrap(),
        second.objects.get(&key).unwrap()
    ));
    assert_eq!(reader.loader.parser.builds, 1);
    let third = reader
        .snapshot(&repo.write("base/app.conf", "two").commit())
        .unwrap();
    assert_ne!(names(&first), names(&third));
}

#[test]
fn old_versions_are_built_from_their_own_commit() {
    let repo = base_and_overlay();
    let Some(mut reader) = reader(&repo, &["prod"]) else {
        return;
    };
    repo.commit();
    let last = repo.write("base/app.conf", "two").commit();
    repo.remove("base/app.conf").commit();
    repo.write("base/app.conf", "three")
        .write("base/shop.yaml", set("shop", "v2"))
        .commit();
    let tip = repo.write("base/shop.yaml", set("shop", "v3")).commit();
    let v1 = Wanted {
        name: "shop-v1".into(),
        ..wanted("prod-shop", "v1")
    };
    assert_eq!(
        recall(&mut reader, &tip, &v1),
        name_at(&mut reader, &last, &v1)
    );
}

#[test]
fn a_base_is_not_applied_beside_its_overlay_even_when_the_overlay_breaks() {
    let repo = base_and_overlay();
    let Some(mut reader) = reader(&repo, &[]) else {
        return;
    };
    repo.write("prod/kustomization.yaml", format!("{OVERLAY}typo: ["));
    let never_built = reader.snapshot(&repo.commit()).unwrap();
    assert_eq!(
        (
            never_built.objects.keys().len(),
            never_built.unreadable.len()
        ),
        (0, 1)
    );
    let good = reader
        .snapshot(&repo.write("prod/kustomization.yaml", OVERLAY).commit())
        .unwrap();
    assert!(
        good.objects.keys().len() == 2 && names(&good).iter().all(|name| name.starts_with("prod-"))
    );
    let cut = reader
        .snapshot(&repo.write("prod/kustomization.yaml", "").commit())
        .unwrap();
    assert!(cut.objects.is_empty());
    assert!(cut.held.keys().eq(good.objects.keys()));
    repo.write("prod/kustomization.yaml", OVERLAY)
        .write("twin/kustomization.yaml", OVERLAY);
    let twice = faults(&reader.snapshot(&repo.commit()).unwrap());
    assert_has(
        twice,
        "here (as built in prod/) and at base/shop.yaml (as built in twin/)",
    );
}

#[test]
fn components_links_and_built_in_transformers_get_their_files() {
    let repo = Repo::new();
    let Some(mut reader) = reader(&repo, &[]) else {
        return;
    };
    let component = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\n";
    repo.write("parts/used/kustomization.yml", format!("{component}configMapGenerator: [{{name: b, envs: [b.env], options: {{disableNameSuffixHash: true}}}}]"));
    repo.write("parts/used/b.env", "key=b\n")
        .write("parts/idle/Kustomization", component);
    repo.write("shared/a.yaml", config("a", "1"))
        .link("app/a.yaml", "../shared/a.yaml");
    repo.link("app/part", "../parts/used");
    repo.write(
        "app/kustomization.yaml",
        "Resources: [a.yaml]\ncomponents: [part]\ntransformers: [t/t.yaml]",
    );
    repo.write(
        "app/t/t.yaml",
        "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: t}, path: p.yaml}",
    );
    let snapshot = reader
        .snapshot(&repo.write("app/p.yaml", config("a", "2")).commit())
        .unwrap();
    assert_eq!(
        (faults(&snapshot), names(&snapshot)),
        ("".into(), vec!["a", "b"])
    );
    assert_eq!(body(&snapshot, "a")["data"]["key"], "2");
    assert_eq!(&*snapshot.skipped[0].file, "parts/idle/Kustomization");
}

#[test]
fn what_cannot_be_built_is_refused_before_kustomize_runs() {
    let repo = Repo::new();
    let mut reader = repo.reader(&[]);
    reader.loader.parser.kustomize.path = repo.path("no-such-program").into();
    repo.write(
        "plugin.yaml",
        "{apiVersion: example.com/v1, kind: Run, metadata: {name: r}}",
    );
    for (text, expected) in [
        (
            "resources: ['https://TOKEN@example.invalid/a']",
            ":1:13: this address has a login in it",
        ),
        (
            "bases: ['git@example.invalid:a/b']",
            ":1:9: this base names no version",
        ),
        (
            "PATCHES: [{Path: 'http://example.invalid/a.yaml'}]",
            "give `--allow-remote example.invalid`",
        ),
        (
            "resources: [/a.yaml]",
            "`/a.yaml` is outside the repository",
        ),
        (
            "resources: [../a.yaml]",
            "`../a.yaml` is outside the repository",
        ),
        ("resources: [gone.yaml]", "`gone.yaml` does not exist"),
        ("resources: []\nresources: [a.yaml]", "each key only once"),
        (
            "secretGenerator: [{name: s, files: [password=TOKEN]}]",
            "this path does not exist",
        ),
        (
            "namespace: a\nnamespace: b",
            ":2:1: this key is written twice",
        ),
        (
            "helmCharts: [{name: a}]",
            ":1:14: there is no chart at `charts/a`",
        ),
        (
            "generators: [plugin.yaml]",
            "plugin.yaml:1:1: plugins are not run",
        ),
    ] {
        let commit = repo.write("kustomization.yaml", text).commit();
        let found = faults(&reader.snapshot(&commit).unwrap());
        assert_has(&found, expected);
        assert!(!found.contains("TOKEN"), "{found}");
    }
}

#[test]
fn faults_point_to_the_users_files_and_quote_no_secret() {
    let repo = base_and_overlay();
    let Some(mut reader) = reader(&repo, &["prod"]) else {
        return;
    };
    let mut faults_of = |file, text: String| {
        let found = faults(&reader.snapshot(&repo.write(file, text).commit()).unwrap());
        assert!(
            !found.contains("stackpull-") && !found.contains("TOKEN"),
            "{found}"
        );
        found
    };
    let (shop, overlay) = ("base/shop.yaml", "prod/kustomization.yaml");
    assert_has(faults_of(shop, "a: b\na: c".into()), "base/shop.yaml:2:");
    assert_has(
        faults_of(shop, "a: b".into()),
        "fails: accumulating resources from 'shop.yaml': missing Resource metadata; run",
    );
    let misspelt = faults_of(shop, set("shop", "v1").replace("version:", "verison:"));
    assert_has(&misspelt, "base/shop.yaml: in StackSet prod-shop: ");
    assert_has(&misspelt, "(as built by prod/kustomization.yaml)");
    assert_has(
        faults_of(
            overlay,
            format!("{OVERLAY}patches:\n- patch: |\n    TOKEN: a\n    TOKEN: b"),
        ),
        "at line 2: this key is written twice",
    );
    let unknown = faults_of(overlay, format!("{OVERLAY}nameSufix: x"));
    assert_has(
        &unknown,
        "unknown field \"nameSufix\"; run `kustomize build prod`",
    );
    let secret = faults_of(
        overlay,
        "secretGenerator: [{name: s, literals: [TOKEN]}]".into(),
    );
    assert_has(secret, "invalid literal source");
    assert_has(
        faults_of(overlay, "resources: [.]".into()),
        "cycle detected",
    );
}

#[test]
fn a_missing_or_hanging_program_is_an_error_and_leaves_no_files() {
    let repo = base_and_overlay();
    let commit = repo.commit();
    let mut reader = repo.reader(&["prod"]);
    reader.loader.parser.kustomize.path = repo.path("slow").into();
    assert_has(reader.snapshot(&commit).unwrap_err(), "STACKPULL_KUSTOMIZE");
    // Written by another process: a file that this one has open, in any thread's fork, cannot be run.
    repo.write(
        "script",
        format!(
            "#!/bin/sh\necho \"$TMPDIR\" > '{}'\nexec sleep 60\n",
            repo.path("folder").display()
        ),
    );
    assert!(
        Command::new("cp")
            .args([repo.path("script"), repo.path("slow")])
            .status()
            .unwrap()
            .success()
    );
    fs::set_permissions(repo.path("slow"), fs::Permissions::from_mode(0o755)).unwrap();
    let folder = (1..8).find_map(|attempt| {
        reader.loader.parser.kustomize.deadline = Duration::from_millis(100 << attempt);
        assert_has(reader.snapshot(&commit).unwrap_err(), "was stopped after");
        fs::read_to_string(repo.path("folder"))
            .ok()
            .filter(|text| !text.is_empty())
    });
    assert!(!Path::new(folder.unwrap().trim()).exists());
}

#[test]
fn an_overlay_outside_any_checkout_finds_its_base() {
    let repo = base_and_overlay();
    repo.remove(".git");
    let Some(program) = program() else { return };
    for path in ["prod", "prod/kustomization.yaml"] {
        let mut checkout = Checkout::open(&repo.path(path), "default", Default::default()).unwrap();
        checkout.reader.loader.parser.kustomize.path = program.clone().into();
        let snapshot = checkout.snapshot().unwrap();
        let shop = snapshot
            .objects
            .get(&SetId::new("default", "prod-shop").key())
            .unwrap();
        assert_eq!(
            fs::read_to_string(checkout.disk_path(&shop.file)).unwrap(),
            set("shop", "v1")
        );
    }
}

#[test]
fn traffic_keeps_its_names_and_inline_config_its_place_under_a_prefix() {
    let repo = base_and_overlay();
    let Some(mut reader) = reader(&repo, &["prod"]) else {
        return;
    };
    repo.commit();
    let rest = "  traffic:
  - {stackName: shop-v1, weight: 1}
  - {stackName: shop-v2, weight: 1}
  - {stackName: prod-shop-fix, weight: 2}
  extraStacks:
  - spec:
      version: fix
      configurationResources: [{configMap: {name: settings, data: {own: inline}}}]
      podTemplate:
        spec:
          containers:
          - {name: app, image: app, env: [{name: A, valueFrom: {configMapKeyRef: {name: settings, key: own}}}]}
";
    let tip = repo
        .write("base/shop.yaml", set("shop", "v2") + rest)
        .commit();
    let snapshot = reader.snapshot(&tip).unwrap();
    let id = SetId::new("default", "prod-shop");
    let recalled = reader.recall(&tip, &crate::release::wanted(&id, &snapshot));
    let desired = crate::release::desired(&id, &snapshot, &recalled, &Default::default()).unwrap();
    let goal = desired.goal(&[]).unwrap();
    let versions = goal.stacks.values().map(|stack| stack.version().unwrap());
    assert_eq!(Vec::from_iter(versions), ["fix", "v1", "v2"]);
}

#[test]
fn what_a_kustomization_names_obeys_the_rules_for_links_submodules_and_lfs() {
    let repo = Repo::new();
    let mut reader = repo.reader(&["app"]);
    reader.loader.parser.kustomize.path = repo.path("no-such-program").into();
    let first = repo.commit();
    fs::create_dir(repo.path("sub")).unwrap();
    let entry = format!("160000,{first},sub");
    repo.git(&["update-index", "--add", "--cacheinfo", &entry]);
    repo.link("app/out.yaml", "../../a.yaml")
        .link("app/loop", "loop")
        .write("app/lfs", "version https://git-lfs.github.com/spec/v1\n");
    for (text, expected) in [
        ("resources: [../sub/base]", "is in a submodule"),
        ("resources: [out.yaml]", "is outside the repository"),
        ("resources: [loop]", "a circle of links"),
        (
            "configMapGenerator: [{name: a, files: [lfs]}]",
            "app/lfs: this is a Git LFS pointer",
        ),
    ] {
        let commit = repo.write("app/kustomization.yaml", text).commit();
        assert_has(faults(&reader.snapshot(&commit).unwrap()), expected);
    }
}

#[test]
fn an_ignored_overlay_is_not_built_but_an_ignored_base_is_still_taken_in() {
    let repo = base_and_overlay();
    let Some(mut reader) = reader(&repo, &[]) else {
        return;
    };
    repo.write("dev/kustomization.yaml", OVERLAY.replace("prod", "dev"));
    let commit = repo.write(".stackpullignore", "/dev/\n/base/\n").commit();
    let snapshot = reader.snapshot(&commit).unwrap();
    assert_eq!(
        (snapshot.objects.keys().len(), faults(&snapshot)),
        (2, "".into())
    );
    assert_eq!(names(&snapshot)[1], "prod-shop");
}

#[test]
fn a_renamed_set_answers_to_its_name_before_the_build_and_to_no_piece_of_it() {
    let repo = Repo::new();
    let Some(mut reader) = reader(&repo, &[]) else {
        return;
    };
    let names = ["shop-api", "prod", "ui"];
    let job = |name, set| {
        format!(
            "apiVersion: batch/v1\nkind: Job\nmetadata: {{name: {name}, annotations: {{stackpull.dev/before: {set}}}}}\n"
        )
    };
    let mut all = Vec::from(names.map(|name| set(name, "v1")));
    all.extend([job("whole", "ui"), job("piece", "hop")]);
    repo.write("all.yaml", all.join("---\n"));
    // The second loses the annotation that tells which file a set is from.
    let patch = "patches: [{target: {kind: StackSet}, patch: '- {op: add, path: /metadata/annotations, value: {a: b}}'}]";
    for rest in ["", patch] {
        let overlay = format!("namePrefix: prod-\nresources: [all.yaml]\n{rest}");
        let commit = repo.write("kustomization.yaml", overlay).commit();
        let snapshot = reader.snapshot(&commit).unwrap();
        let knows = |set, name: &str| {
            let name = format!("{name}-v1");
            let wanted = Wanted {
                name,
                ..wanted(set, "v1")
            };
            wanted.answer(&snapshot).is_some()
        };
        assert!(knows("prod-shop-api", "shop-api") && knows("prod-shop-api", "prod-shop-api"));
        assert!(knows("prod-ui", "ui") && !knows("prod-ui", "prod"));
        for piece in ["shop", "hop-api", "api", "prod"] {
            assert!(!knows("prod-shop-api", piece), "{piece}");
        }
        let strays = Vec::from_iter(crate::release::order::strays(&snapshot));
        assert_eq!(strays.len(), 1, "{strays:?}");
    }
}

#[test]
fn the_origin_annotation_is_not_applied_wherever_it_is_copied() {
    let repo = Repo::new();
    let Some(mut reader) = reader(&repo, &[]) else {
        return;
    };
    let copying = |to| {
        format!(
            "resources: [shop.yaml, a.yaml]
replacements:
- source: {{kind: StackSet, fieldPath: metadata.annotations}}
  targets:
  - {{select: {{kind: StackSet}}, fieldPaths: [{to}.metadata.annotations], options: {{create: true}}}}
  - {{select: {{kind: Certificate}}, fieldPaths: [spec.secretTemplate.annotations], options: {{create: true}}}}
patches: [{{target: {{kind: StackSet}}, patch: '- {{op: add, path: /spec/stackTemplate/spec/replicas, value: 2}}'}}]"
        )
    };
    let shop = set("shop", "v1").replacen("metadata:\n", "metadata:\n  annotations: {a: b}\n", 1);
    let other = "{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: a}}";
    repo.write("shop.yaml", shop).write("a.yaml", other);
    for to in ["spec.stackTemplate", "spec.stackTemplate.spec.podTemplate"] {
        let commit = repo.write("kustomization.yaml", copying(to)).commit();
        let snapshot = reader.snapshot(&commit).unwrap();
        assert_eq!(faults(&snapshot), "");
        for name in ["a", "shop"] {
            let body = body(&snapshot, name).to_string();
            assert!(body.contains(r#"{"annotations":{"a":"b""#), "{body}");
            assert!(
                !body.contains("io/origin") && !body.contains("io/transformations"),
                "{body}"
            );
        }
    }
}

#[test]
fn the_past_of_a_kustomization_that_has_never_built_is_searched_once_and_not_to_its_end() {
    let repo = Repo::new();
    let mut reader = repo.reader(&[]);
    reader.loader.parser.kustomize.path = "false".into();
    let commit = |number| {
        format!(
            "commit refs/heads/main\ncommitter T <t@example.com> 1 +0000\ndata 0\n\
             M 644 inline kustomization.yaml\ndata <<END\nnamePrefix: p{number}\nEND\n"
        )
    };
    repo.write(".git/script", String::from_iter((0..1300).map(commit)));
    let script = fs::File::open(repo.path(".git/script")).unwrap();
    let mut import = git_in(&repo.path(""));
    let import = import.args(["fast-import", "--quiet"]).stdin(script);
    assert!(import.status().unwrap().success());
    let mut builds_at = |revision| {
        let before = reader.loader.parser.builds;
        let commit = CommitId::new(&repo.git(&["rev-parse", revision]));
        let snapshot = reader.snapshot(&commit).unwrap();
        assert!(!snapshot.faults().is_empty());
        reader.loader.parser.builds - before
    };
    assert_eq!(builds_at("main~1"), 1000);
    // A new commit, and an old one, as in the search for a version.
    assert_eq!((builds_at("main"), builds_at("main~5")), (1, 1));
}
