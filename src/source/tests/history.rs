use super::*;
use crate::source::{Checkout, Reach};

fn shop() -> Repo {
    let repo = Repo::new();
    repo.write("shop.yaml", set("shop", "v1"))
        .write("config/a.yaml", config("settings", "1"));
    repo
}

#[test]
fn a_version_comes_from_its_last_valid_commit_with_that_commits_config() {
    let (repo, v1) = (shop(), wanted("shop", "v1"));
    let first = repo.commit();
    let last = repo
        .write("config/a.yaml", config("settings", "2"))
        .commit();
    repo.write(
        "config/a.yaml",
        config("settings", "3").replace("key:", "other:"),
    )
    .commit();
    repo.write("config/a.yaml", "cut: [").commit();
    repo.write("shop.yaml", set("shop", "v2"))
        .write("config/a.yaml", config("settings", "4"))
        .commit();
    let tip = repo
        .remove("shop.yaml")
        .write("apps/moved.yaml", set("shop", "v3"))
        .commit();
    let expected = name_at(&mut repo.reader(&[]), &last, &v1);
    let oldest = name_at(&mut repo.reader(&[]), &first, &v1);
    assert_ne!(expected, oldest);
    assert_eq!(recall(&mut repo.reader(&[]), &tip, &v1), expected);
    let by_full_name = Wanted {
        name: oldest.clone(),
        ..v1.clone()
    };
    assert_eq!(recall(&mut repo.reader(&[]), &tip, &by_full_name), oldest);
    assert_eq!(
        recall(&mut repo.reader(&[]), &tip, &wanted("shop", "v9")),
        "Unknown"
    );
    let mut checkout = Checkout::open(&repo.path(""), "default", Default::default()).unwrap();
    assert_eq!(
        outcome(&checkout.recall(None, std::slice::from_ref(&v1))[&v1]),
        expected
    );
}

#[test]
fn a_merged_branch_is_no_history_but_can_be_pinned() {
    let repo = shop();
    repo.commit();
    repo.git(&["checkout", "-qb", "side"]);
    let draft = repo.write("shop.yaml", set("shop", "draft")).commit();
    repo.write("shop.yaml", set("shop", "v2")).commit();
    repo.git(&["checkout", "-q", "main"]);
    let mut reader = repo.reader(&[]);
    let pin = |commit: &str| Wanted {
        commit: Some(commit.into()),
        ..wanted("shop", "draft")
    };
    assert_has(
        recall(&mut reader, &repo.commit(), &pin(draft.short())),
        "not reachable",
    );
    repo.git(&["merge", "-q", "--no-edit", "side"]);
    let tip = repo.commit();
    assert_eq!(
        recall(&mut reader, &tip, &wanted("shop", "draft")),
        "Unknown"
    );
    assert_has(
        recall(&mut reader, &tip, &pin(draft.short())),
        "shop-draft-",
    );
    assert_eq!(recall(&mut reader, &tip, &pin(tip.as_str())), "Unknown");
    assert_has(recall(&mut reader, &tip, &pin("main")), "is no commit id");
}

#[test]
fn a_later_tip_costs_only_its_new_commits() {
    let repo = shop();
    let first = repo.commit();
    let tip = repo.write("shop.yaml", set("shop", "v2")).commit();
    let all = [wanted("shop", "v1"), wanted("shop", "v9")];
    let mut reader = repo.reader(&[]);
    let before: Vec<_> = reader.recall(&tip, &all).values().map(outcome).collect();
    let tip = repo.write("shop.yaml", set("shop", "v3")).commit();
    let (folder, file) = first.as_str().split_at(2);
    repo.remove(&format!(".git/objects/{folder}/{file}"));
    assert_eq!(
        Vec::from_iter(reader.recall(&tip, &all).values().map(outcome)),
        before
    );
    assert_has(
        recall(&mut repo.reader(&[]), &tip, &all[0]),
        "Failed(\"cannot read the Git object",
    );
}

#[test]
fn a_near_search_leaves_out_what_is_far_until_another_reader_has_found_it() {
    let repo = shop();
    let first = repo.commit();
    for version in ["v2", "v3", "v4", "v5"] {
        repo.write("shop.yaml", set("shop", version)).commit();
    }
    let tip = repo.commit();
    let pinned = Wanted {
        commit: Some(first.short().into()),
        ..wanted("shop", "v1")
    };
    let all = [
        wanted("shop", "v1"),
        pinned,
        wanted("shop", "v4"),
        wanted("shop", "v9"),
    ];
    let reach = Reach {
        commits: 2,
        ..Reach::NEAR
    };
    let (mut near, mut far) = (repo.reader(&[]), repo.reader(&[]));
    far.share_answers_with(&near);

    let answers = near.recall_within(reach, &tip, &all);
    assert_eq!(Vec::from_iter(answers.keys()), [&all[2]]);

    let whole = Vec::from_iter(far.recall(&tip, &all).values().map(outcome));
    assert_eq!(whole.len(), all.len());
    let answers = near.recall_within(reach, &repo.commit(), &all);
    assert_eq!(Vec::from_iter(answers.values().map(outcome)), whole);
}

#[test]
fn the_walk_reads_no_other_sets_files_on_its_way() {
    let repo = shop();
    let with_config = |version| format!("{}---\n{}", config("shop", "1"), set("shop", version));
    repo.write("shop.yaml", with_config("v1")).commit();
    repo.write("shop.yaml", with_config("v2")).commit();
    repo.write("cart.yaml", set("cart", "v1")).commit();
    let blob = repo.git(&["rev-parse", "HEAD:cart.yaml"]);
    let tip = repo.write("cart.yaml", set("cart", "v2")).commit();
    repo.remove(&format!(".git/objects/{}/{}", &blob[..2], &blob[2..]));
    assert_has(
        recall(&mut repo.reader(&[]), &tip, &wanted("shop", "v1")),
        "shop-v1-",
    );
}

#[test]
fn a_force_push_drops_what_was_remembered() {
    let repo = shop();
    let first = repo.commit();
    let gone = repo.write("shop.yaml", set("shop", "v2")).commit();
    let tip = repo.write("shop.yaml", set("shop", "v3")).commit();
    let pinned = Wanted {
        commit: Some(gone.to_string()),
        ..wanted("shop", "v2")
    };
    let mut reader = repo.reader(&[]);
    assert_has(recall(&mut reader, &tip, &wanted("shop", "v2")), "shop-v2-");
    assert_has(recall(&mut reader, &tip, &pinned), "shop-v2-");
    repo.git(&["reset", "-q", "--hard", first.as_str()]);
    let tip = repo.write("shop.yaml", set("shop", "v4")).commit();
    assert_eq!(recall(&mut reader, &tip, &wanted("shop", "v2")), "Unknown");
    assert_has(recall(&mut reader, &tip, &pinned), "not reachable");
}

#[test]
fn a_shallow_clone_says_so_until_it_is_deepened() {
    let repo = shop();
    repo.commit();
    let tip = repo.write("shop.yaml", set("shop", "v2")).commit();
    let clone = Repo(TempDir::new().unwrap());
    clone.git(&[
        "clone",
        "-q",
        "--depth=1",
        &format!("file://{}", repo.path("").display()),
        ".",
    ]);
    let mut reader = clone.reader(&[]);
    assert_eq!(recall(&mut reader, &tip, &wanted("shop", "v1")), "Shallow");
    clone.git(&["fetch", "-q", "--unshallow"]);
    assert_has(recall(&mut reader, &tip, &wanted("shop", "v1")), "shop-v1-");
}

#[test]
fn trailers_come_from_the_first_parent_commits_since_the_last_one() {
    let repo = Repo::new();
    let first = repo.commit_saying("One\n\nStackpull-Old: 1");
    repo.commit_saying("Two\r\n\r\nProse: is no trailer\r\n\r\nStackpull-Prune: yes\r\n");
    let tip =
        repo.commit_saying("Three\n\n* Stackpull-New: 3\n\nThe Stackpull-Prune: yes line is prose");
    let mut reader = repo.reader(&[]);
    let mut since = |since| {
        let trailers = reader.trailers(&tip, since).unwrap();
        Vec::from_iter(trailers.iter().map(|it| format!("{}={}", it.key, it.value)))
    };
    assert_eq!(
        since(Some(&first)),
        ["Stackpull-New=3", "Stackpull-Prune=yes"]
    );
    assert_eq!(since(None), ["Stackpull-New=3"]);
    assert!(since(Some(&tip)).is_empty());
    let stranger = CommitId::new(&repo.git(&["commit-tree", "-m", "Apart", "HEAD^{tree}"]));
    assert_eq!(since(Some(&stranger)), ["Stackpull-New=3"]);
}

/// The walk skips commits and files. Its answers must be those of a snapshot of every commit,
/// for an agent that saw each commit and for one that starts at the tip.
#[test]
fn the_walk_agrees_with_a_snapshot_of_every_commit() {
    const FILES: [&str; 6] = [
        "apps/a.yaml",
        "apps/a/b.yaml",
        "apps/a.b.yaml",
        "apps/z/c.yaml",
        "one/d.yaml",
        "two/d.yaml",
    ];
    let versions = ["v0", "v1", "v2", "v3"];
    let all: Vec<_> = ["cart", "shop"]
        .iter()
        .flat_map(|set| versions.map(|version| wanted(set, version)))
        .collect();
    let mut found = 0;
    for seed in 1..=8_u64 {
        let mut state = seed;
        let mut pick = |below: usize| {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1);
            (state >> 33) as usize % below
        };
        let repo = Repo::new();
        repo.write("apps/README", "")
            .write("one/README", "")
            .write("two/README", "");
        let (mut oracle, mut warm) = (repo.reader(&["apps"]), repo.reader(&["apps"]));
        let mut expected = vec!["Unknown".to_owned(); all.len()];
        for step in 0..40 {
            let file = FILES[pick(FILES.len())];
            match pick(12) {
                0..=2 => repo.write(file, set("shop", versions[pick(4)])),
                3 | 4 => repo.write(file, set("cart", versions[pick(4)])),
                5 => repo.write(file, config("settings", &step.to_string())),
                6 => repo.write(file, config("settings", "1").replace("key:", "other:")),
                7 => repo.write(file, "cut: ["),
                8 => repo.link("apps/link", ["../one", "../two", "../gone"][pick(3)]),
                9 => repo.write(".stackpullignore", ["z/", "a*.yaml", "link", ""][pick(4)]),
                _ => repo.remove(file),
            };
            let tip = repo.commit();
            let snapshot = oracle.snapshot(&tip).unwrap();
            for (wanted, expected) in all.iter().zip(&mut expected) {
                if let Some(stack) = wanted.answer(&snapshot) {
                    *expected = stack.name.to_string();
                    found += 1;
                }
            }
            let outcomes = |reader: &mut Reader| {
                Vec::from_iter(reader.recall(&tip, &all).values().map(outcome))
            };
            assert_eq!(
                outcomes(&mut warm),
                expected,
                "warm, seed {seed}, step {step}"
            );
            if step % 8 == 7 {
                assert_eq!(
                    outcomes(&mut repo.reader(&["apps"])),
                    expected,
                    "seed {seed}, step {step}"
                );
                let alone = all
                    .iter()
                    .map(|one| recall(&mut repo.reader(&["apps"]), &tip, one));
                assert_eq!(
                    Vec::from_iter(alone),
                    expected,
                    "alone, seed {seed}, step {step}"
                );
            }
        }
    }
    assert!(
        found > 50,
        "the histories must hold valid versions: {found}"
    );
}
