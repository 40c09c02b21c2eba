//! A reader and a catalog that follow a branch must agree with new ones at every commit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::model::{Digest, marks};
use crate::release::Settings;
use crate::release::catalog::Catalog;
use crate::release::edits::{self, Edits};

const FILES: usize = 8;

/// One of `count`, by a seed. Two times in three it is the first, which is the harmless one.
fn pick(seed: &str, what: &str, count: usize) -> usize {
    let digest = Digest::of(format!("{seed}{what}").as_bytes());
    let number = usize::from_str_radix(digest.short(), 16).unwrap();
    usize::from(number.is_multiple_of(3)) * (number / 3 % count)
}

/// Each file has the same objects at most commits, and they bear on those of other files.
fn file(number: usize, seed: &str) -> String {
    let pick = |what, count| pick(seed, what, count);
    let name = |offset: usize| format!("app{}", (number + offset) % 3);
    let object = |version: &str, kind: &str, name: String, mut rest: Value| {
        let marks = [
            (marks::AFTER, "app1"),
            (marks::AFTER, "app2"),
            ("argocd.argoproj.io/hook", "PreSync"),
        ];
        rest["metadata"]["name"] = name.into();
        if let Some((mark, value)) = pick("mark", 4).checked_sub(1).map(|it| marks[it]) {
            rest["metadata"]["annotations"][mark] = value.into();
        }
        (rest["apiVersion"], rest["kind"]) = (version.into(), kind.into());
        crate::yaml::to_yaml(&rest)
    };
    let container = json!({
        "name": "app",
        "image": format!("app:{seed}"),
        "ports": [{"containerPort": 80 + pick("port", 2)}],
        "envFrom": [{"configMapRef": {"name": name(pick("config", 3))}}],
    });
    let pod = json!({"spec": {"containers": [container], "restartPolicy": "Always"}});
    let text = match number {
        0..3 => {
            let route = ["ingress", "routegroup"][pick("route", 2)];
            let version = ["v1", "v2", "no version!"][pick("version", 3)];
            let mut spec =
                json!({"stackTemplate": {"spec": {"version": version, "podTemplate": pod}}});
            spec[route] = json!({"hosts": [format!("{}.example.org", name(pick("host", 2)))]});
            if pick("traffic", 2) > 0 {
                spec["traffic"] = json!([{"stackName": format!("{}-v2", name(0)), "weight": 100}]);
            }
            object("zalando.org/v1", "StackSet", name(0), json!({"spec": spec}))
        }
        3 | 4 => {
            let key = ["key", "no key!"][pick("key", 2)];
            object(
                "v1",
                "ConfigMap",
                name(pick("name", 2)),
                json!({"data": {key: seed}}),
            )
        }
        5 => {
            let metadata = match pick("hook", 2) {
                0 => json!({"annotations": {marks::BEFORE: name(pick("before", 3))}}),
                _ => json!({"annotations": {"argocd.argoproj.io/hook": "PreSync"}}),
            };
            object(
                "batch/v1",
                "Job",
                "migrate".into(),
                json!({"metadata": metadata, "spec": {"template": pod}}),
            )
        }
        6 => {
            let spec =
                json!({"selector": {marks::SET: name(pick("set", 3))}, "ports": [{"port": 80}]});
            object("v1", "Service", "other".into(), json!({"spec": spec}))
        }
        _ => {
            let window = ["Fri 16:00/Mon 08:00 UTC", "never"][pick("window", 2)];
            object(
                "v1",
                "Namespace",
                "default".into(),
                json!({"metadata": {"annotations": {marks::FREEZE: window}}}),
            )
        }
    };
    let ending = ["", "", "", "]"][pick("syntax", 4)];
    format!(
        "{}{text}{ending}",
        "# Moves every line.\n".repeat(pick("lines", 3))
    )
}

/// All that a planner can learn of each unit.
fn units(catalog: &Catalog) -> BTreeMap<ObjectKey, String> {
    let sets = catalog.set_ids().map(|set| {
        let bodies = catalog.desired(set).and_then(Result::ok).map(|it| {
            let jobs = it.order.jobs.iter().map(|job| job.spec.digest());
            (it.document.body.digest(), Vec::from_iter(jobs))
        });
        (set.key(), format!("{:?} {bodies:?}", catalog.desired(set)))
    });
    let plain = catalog.manifests.iter().map(|(key, it)| {
        let place = (catalog.places.get(key), catalog.companions.role(key));
        (
            key.clone(),
            format!("{it:?} {} {place:?}", it.body.digest()),
        )
    });
    sets.chain(plain).collect()
}

#[test]
fn following_a_branch_gives_what_a_fresh_start_does() {
    let repo = Repo::new();
    let path = |number: usize| format!("{}{number}.yaml", ["", "a/", "a/b/"][number % 3]);
    let harmless = |number, first_seed: usize| {
        let mut texts = (first_seed..).map(|seed| (seed, file(number, &seed.to_string())));
        let all = [
            "mark", "syntax", "version", "host", "key", "name", "window", "traffic",
        ];
        let found =
            texts.find(|(seed, _)| all.iter().all(|it| pick(&seed.to_string(), it, 12) == 0));
        found.unwrap().1
    };
    let (mut reader, settings) = (repo.reader(&[]), Settings::default());
    let mut history = repo.reader(&[]);
    history.loader.latest = reader.loader.latest.follower();
    let (mut catalog, mut shortcuts) = (Catalog::new(settings.clone(), Vec::new()), 0);
    for commit in 0..800_usize {
        // Faults would pile up, and then no commit would take the short way.
        for number in (0..FILES).filter(|_| commit.is_multiple_of(10)) {
            repo.write(&path(number), harmless(number, 0));
        }
        let number = (commit / 10 + commit * 3) % FILES;
        match pick(&commit.to_string(), "gone", 8) {
            1 => repo.remove(&path(number)),
            // These meet whatever the two commits before them have brought.
            _ if commit % 10 > 1 && commit % 20 < 15 => {
                repo.write(&path(number), harmless(number, commit * 100))
            }
            _ => repo.write(&path(number), file(number, &commit.to_string())),
        };
        let id = repo.commit();
        let (before, earlier) = (catalog.snapshot.clone(), units(&catalog));

        let after = Arc::new(reader.snapshot(&id).unwrap());
        let mut changes = catalog.advance(after.clone());
        (changes.sets).extend(catalog.answer(history.recall(&id, &changes.questions)));

        let mut fresh = Catalog::new(settings.clone(), Vec::new());
        let questions = (fresh.advance(repo.reader(&[]).snapshot(&id).unwrap().into())).questions;
        fresh.answer(repo.reader(&[]).recall(&id, &questions));
        let whole =
            |it: &Catalog| format!("{:?}", (&it.snapshot, &it.faults, &it.after, &it.kinds));
        assert_eq!(whole(&catalog), whole(&fresh), "commit {commit}");
        assert_eq!(changes.questions, questions, "commit {commit}");
        let now = units(&catalog);
        assert_eq!(now, units(&fresh), "commit {commit}");
        let keys = BTreeSet::from_iter(earlier.keys().chain(now.keys()));
        for key in keys
            .into_iter()
            .filter(|key| earlier.get(key) != now.get(key))
        {
            let is_told = changes.manifests.contains(key) || changes.sets.contains(&key.into());
            assert!(is_told, "commit {commit} changes {key}");
        }
        let edits = Edits::between(&before, &after, &BTreeSet::new(), &settings);
        for key in before.keys().chain(after.keys()) {
            let differs = edits::digest(key, &before) != edits::digest(key, &after);
            assert_eq!(
                edits.objects.contains_key(key),
                differs,
                "commit {commit}, {key}"
            );
        }
        let first_key = |it: &Snapshot| it.objects.keys().next().map(std::ptr::from_ref);
        shortcuts += usize::from(first_key(&before) == first_key(&after));
    }
    assert!((200..700).contains(&shortcuts), "{shortcuts}");
}

#[test]
fn a_file_that_a_kustomization_reads_too_is_built_again() {
    if !have(&["kustomize"]) {
        return;
    }
    let repo = Repo::new();
    repo.write("base/a.yaml", config("a", "1"));
    repo.write(
        "base/kustomization.yaml",
        "namePrefix: x-\nresources: [a.yaml]\n",
    );
    let mut reader = repo.reader(&["base", "base/a.yaml"]);
    reader.snapshot(&repo.commit()).unwrap();

    let edited = repo.write("base/a.yaml", config("a", "2")).commit();

    let bodies = |it: Snapshot| Vec::from_iter(it.objects.values().map(|it| it.body.unpack()));
    let fresh = bodies(
        repo.reader(&["base", "base/a.yaml"])
            .snapshot(&edited)
            .unwrap(),
    );
    assert_eq!(
        (fresh.len(), bodies(reader.snapshot(&edited).unwrap())),
        (2, fresh)
    );
}
