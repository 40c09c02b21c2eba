use std::sync::Arc;

use super::*;
use crate::manifest::Lookup;
use crate::source::Checkout;

/// Commits, and reads both the commit and the disk, which must agree.
fn read_both(repo: &Repo, path: &str) -> Snapshot {
    let committed = repo.reader(&[path]).snapshot(&repo.commit()).unwrap();
    let mut checkout = Checkout::open(&repo.path(path), "default", Default::default()).unwrap();
    let on_disk = checkout.snapshot().unwrap();
    assert_eq!(names(&committed), names(&on_disk));
    assert_eq!(faults(&committed), faults(&on_disk));
    assert_eq!(committed.held, on_disk.held);
    committed
}

#[test]
fn manifests_are_known_by_extension_in_any_case() {
    let repo = Repo::new();
    let json = r#"{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"c"}}"#;
    repo.write("a.yaml", config("a", "1"))
        .write("x/b.YML", config("b", "1"));
    repo.write("x/c.Json", json)
        .write("d.txt", config("d", "1"));
    repo.write("values.yaml", "replicas: 3\n");
    let snapshot = read_both(&repo, "");
    assert_eq!(names(&snapshot), ["a", "b", "c"]);
    assert_eq!(&*snapshot.skipped[0].file, "values.yaml");
}

#[test]
fn overlapping_paths_read_a_file_once_and_a_missing_one_is_an_error() {
    let repo = Repo::new();
    repo.write("apps/x/a.yaml", config("a", "1"))
        .write("b.yaml", config("b", "1"));
    let commit = repo.commit();
    let snapshot = repo
        .reader(&["./apps/", "apps/x", "/apps/x/a.yaml"])
        .snapshot(&commit);
    assert_eq!(names(&snapshot.unwrap()), ["a"]);
    let error = repo
        .reader(&["apps", "gone"])
        .snapshot(&commit)
        .unwrap_err();
    assert_has(error, "--path gone does not exist");
    assert_has(
        repo.remote().reader(layout(&["a/../.."])).err().unwrap(),
        "leads out",
    );
}

#[test]
fn a_missing_object_is_an_error_and_not_a_smaller_snapshot() {
    let repo = Repo::new();
    let commit = repo.write("a.yaml", config("a", "1")).commit();
    let blob = repo.git(&["rev-parse", "HEAD:a.yaml"]);
    repo.remove(&format!(".git/objects/{}/{}", &blob[..2], &blob[2..]));
    assert_has(repo.reader(&[]).snapshot(&commit).unwrap_err(), &blob);
    let unknown = CommitId::new(&"1".repeat(40));
    assert_has(
        repo.reader(&[]).snapshot(&unknown).unwrap_err(),
        "does not have the commit",
    );
}

#[test]
fn unchanged_files_keep_their_documents_and_caches_stay_flat() {
    let repo = Repo::new();
    repo.write("a.yaml", config("a", "1"))
        .write("settings.yaml", config("settings", "1"));
    let mut reader = repo.reader(&[]);
    let first = reader
        .snapshot(&repo.write("shop.yaml", set("shop", "v0")).commit())
        .unwrap();
    for round in 1..20 {
        repo.remove(&format!("f{}", round - 1))
            .write(&format!("f{round}/b.yaml"), config("b", "1"));
        let commit = repo
            .write("shop.yaml", set("shop", &format!("v{round}")))
            .commit();
        assert_has(
            recall(&mut reader, &commit, &wanted("shop", "v0")),
            "shop-v0-",
        );
        let snapshot = reader.snapshot(&commit).unwrap();
        let key = config_key("a");
        assert!(Arc::ptr_eq(
            first.objects.get(&key).unwrap(),
            snapshot.objects.get(&key).unwrap()
        ));
        assert_eq!(reader.store.parsed.len(), 4);
    }
}

#[test]
fn ignore_files_work_as_in_git() {
    let repo = Repo::new();
    repo.write(
        ".stackpullignore",
        "\u{feff}charts/\r\n*.tmpl.yaml\r\n/apps/top.yaml\r\nout\r\n",
    );
    repo.write("apps/x/.stackpullignore", "!keep.tmpl.yaml\n/local.yaml\n");
    for (index, file) in [
        "apps/charts/a.yaml",
        "apps/a.tmpl.yaml",
        "apps/top.yaml",
        "apps/x/local.yaml",
        "apps/x/keep.tmpl.yaml",
        "apps/x/top.yaml",
        "apps/y/local.yaml",
    ]
    .iter()
    .enumerate()
    {
        repo.write(file, config(&format!("c{index}"), "1"));
    }
    repo.link("apps/out", "/nowhere");
    let snapshot = read_both(&repo, "apps");
    assert_eq!(
        (names(&snapshot), faults(&snapshot)),
        (vec!["c4", "c5", "c6"], "".into())
    );
    let commit = repo.write(".stackpullignore", "ok\n[z-a]\n").commit();
    assert_has(
        repo.reader(&["apps"]).snapshot(&commit).unwrap_err(),
        ".stackpullignore:2:1",
    );
}

#[test]
fn links_are_followed_inside_the_tree_and_nowhere_else() {
    let repo = Repo::new();
    repo.write("shared/a.yaml", config("a", "1"))
        .write("shared/b.txt", config("b", "1"));
    repo.link("apps/all", "../shared")
        .link("apps/again.yaml", "all/a.yaml");
    repo.link("apps/b.yaml", "../shared/b.txt");
    repo.link("apps/absolute", "/nowhere")
        .link("apps/above.yaml", "../../x.yaml");
    repo.link("apps/self", "self")
        .link("apps/up", "..")
        .link("apps/gone.yaml", "nothing");
    let snapshot = read_both(&repo, "apps");
    assert_eq!(names(&snapshot), ["a", "b"]);
    let found = snapshot.faults();
    let found: Vec<_> = found
        .iter()
        .map(|one| format!("{}: {}", one.file, one.message))
        .collect();
    assert_eq!(
        found,
        [
            "apps/above.yaml: the link leads out of the repository",
            "apps/absolute: the link leads out of the repository",
            "apps/gone.yaml: the link leads to nothing",
            "apps/self: the link leads in a circle",
            "apps/up: the link leads in a circle",
        ]
    );
}

#[test]
fn submodules_lfs_pointers_and_huge_files_are_unreadable_and_hold_what_was_there() {
    let repo = Repo::new();
    repo.write("sub/a.yaml", config("a", "1"))
        .write("lfs.yaml", config("b", "1"));
    let commit = repo.write("huge.yaml", config("c", "1")).commit();
    repo.git(&["rm", "-qr", "sub"]);
    fs::create_dir(repo.path("sub")).unwrap();
    repo.git(&[
        "update-index",
        "--add",
        "--cacheinfo",
        &format!("160000,{commit},sub"),
    ]);
    repo.write(
        "lfs.yaml",
        "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    );
    repo.write("huge.yaml", vec![b'\n'; (16 << 20) + 1]);
    let snapshot = read_both(&repo, "");
    assert_has(
        &snapshot.held[&config_key("a")],
        "sub: submodules are not read",
    );
    assert_has(
        &snapshot.held[&config_key("b")],
        "lfs.yaml: this is a Git LFS pointer",
    );
    assert_has(
        &snapshot.held[&config_key("c")],
        "huge.yaml: the file is larger than 16 MiB",
    );
    assert_eq!(snapshot.faults().len(), 3);
}

#[test]
fn a_broken_file_holds_what_it_last_defined_unless_that_has_moved() {
    let repo = Repo::new();
    repo.write("a.yaml", config("older", "1")).commit();
    repo.write(
        "a.yaml",
        config("kept", "1") + "---\n" + &config("moved", "1"),
    )
    .commit();
    repo.write("a.yaml", "a: [").commit();
    repo.write("a.yaml", "b: [")
        .write("b.yaml", config("moved", "1"))
        .commit();
    repo.write("new.yaml", config("fresh", "1") + "x: [");
    let snapshot = read_both(&repo, "");
    assert_eq!(Vec::from_iter(snapshot.held.keys()), [&config_key("kept")]);
    assert_eq!(names(&snapshot), ["moved"]);
    assert!(matches!(
        snapshot.lookup(&config_key("fresh")),
        Lookup::Broken(_)
    ));
    assert!(matches!(
        snapshot.lookup(&config_key("older")),
        Lookup::Absent
    ));
    assert_eq!(snapshot.faults().len(), 2);
}

#[test]
fn two_definitions_are_held_and_both_places_named() {
    let repo = Repo::new();
    repo.write("a.yaml", config("a", "1"));
    repo.write(
        "b.yaml",
        config("a", "1").replace("metadata:", "metadata:\n  namespace: default"),
    );
    let snapshot = read_both(&repo, "");
    assert!(snapshot.objects.is_empty());
    let expected = "a.yaml:4:9: ConfigMap default/a is defined here and at b.yaml:5:9;";
    assert_has(&snapshot.held[&config_key("a")], expected);
}

#[test]
fn only_namespaced_kinds_get_the_default_namespace() {
    let repo = Repo::new();
    repo.write(
        "all.yaml",
        "{apiVersion: example.com/v1, kind: Wide, metadata: {name: w}}
---
{apiVersion: example.com/v1, kind: Narrow, metadata: {name: a}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: r, namespace: x}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: wides.example.com}
spec: {group: example.com, scope: Cluster, names: {kind: Wide, plural: wides}}
",
    );
    let keys: Vec<_> = read_both(&repo, "")
        .objects
        .keys()
        .map(ToString::to_string)
        .collect();
    let crd = "CustomResourceDefinition wides.example.com";
    assert_eq!(keys, [crd, "Narrow default/a", "Wide w", "ClusterRole r"]);
}

#[test]
fn more_than_20_000_sets_are_refused() {
    let repo = Repo::new();
    let one = |n| {
        format!("---\n{{apiVersion: zalando.org/v1, kind: StackSet, metadata: {{name: s{n}}}}}\n")
    };
    let commit = repo
        .write("all.yaml", String::from_iter((0..20_001).map(one)))
        .commit();
    assert_has(
        repo.reader(&[]).snapshot(&commit).unwrap_err(),
        "more than 20,000 StackSets",
    );
}

#[test]
fn a_checkout_gives_the_disk_and_revisions_of_the_same_path() {
    let repo = Repo::new();
    repo.write("apps/a.yaml", config("a", "1"));
    let mut checkout = Checkout::open(&repo.path("apps"), "default", Default::default()).unwrap();
    assert_eq!(names(&checkout.snapshot().unwrap()), ["a"]);
    repo.git(&["commit", "-q", "--allow-empty", "-m", "Start"]);
    repo.write("other.yaml", config("other", "1")).commit();
    repo.write("apps/b.yaml", config("b", "1"));
    assert_eq!(names(&checkout.snapshot().unwrap()), ["a", "b"]);
    assert_eq!(names(&checkout.snapshot_at("main").unwrap()), ["a"]);
    assert!(checkout.snapshot_at("HEAD~1").unwrap().objects.is_empty());
    assert_has(
        checkout.snapshot_at("nope").unwrap_err(),
        "cannot find the revision nope",
    );
    assert!(checkout.disk_path("apps/b.yaml").is_file());
}

#[test]
fn a_file_outside_any_checkout_has_no_history() {
    let folder = Repo(TempDir::new().unwrap());
    folder
        .write("a.txt", config("a", "1"))
        .write("b.yaml", config("b", "1"));
    let mut checkout =
        Checkout::open(&folder.path("a.txt"), "default", Default::default()).unwrap();
    assert_eq!(names(&checkout.snapshot().unwrap()), ["a"]);
    assert_has(
        checkout.snapshot_at("HEAD").unwrap_err(),
        "in no Git checkout",
    );
    let old = wanted("shop", "v1");
    assert_eq!(
        outcome(&checkout.recall(None, std::slice::from_ref(&old))[&old]),
        "Unknown"
    );
    assert_has(
        Checkout::open(&folder.path("gone"), "default", Default::default())
            .err()
            .unwrap(),
        "gone",
    );
}
