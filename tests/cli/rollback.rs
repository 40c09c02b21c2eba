//! `rollback` and `promote`, with Git alone.

use serde_json::Value;

use crate::folder::{Folder, SETTINGS, SHOP, objects, of_kind};

/// v1, and then v2 with another image.
pub fn released_twice() -> Folder {
    let folder = Folder::checkout(&[("shop.yaml", SHOP), ("settings.yaml", SETTINGS)]);
    release(&folder, 2);
    folder
}

pub fn release(folder: &Folder, number: u32) {
    for prefix in ["version: v", "shop:"] {
        let [old, new] = [number - 1, number].map(|it| format!("{prefix}{it}"));
        folder.replace("shop.yaml", &old, &new);
    }
    folder.commit();
}

/// The image of each stack that has pods. `path` is what the agent is given.
pub fn running(folder: &Folder, path: &str) -> Vec<String> {
    let all = objects(folder.run(&format!("render {path} --router skipper -o json")));
    let image = |it: &Value| it["spec"]["template"]["spec"]["containers"][0]["image"].clone();
    let images = of_kind(&all, "Deployment").into_iter().map(image);
    images.map(|it| it.as_str().unwrap().into()).collect()
}

#[test]
fn it_says_what_will_serve_and_adds_only_its_own_lines() {
    let folder = released_twice();
    folder.replace("shop.yaml", "image: shop:2", "image: shop:2 # from CI");
    folder.commit();
    let before = folder.read("shop.yaml");

    folder.run("rollback shop").refuses("--offline");
    let said = folder.run("rollback shop --offline").exits(0);

    insta::assert_snapshot!(said + &folder.plan_for_a_snapshot());
    let added = folder.read("shop.yaml").replace(&before, "");
    assert!(
        added.starts_with("  rollback:\n    from: shop-v2-"),
        "{added}"
    );
    assert_eq!(added.lines().count(), 3);
    assert_eq!(running(&folder, "."), ["shop:1"]);
}

#[test]
fn it_ends_when_the_template_changes_in_what_the_two_stacks_differ_in() {
    let variable = (
        "            envFrom:",
        "            env: [{name: A, value: b}]\n            envFrom:",
    );
    let image = ("shop.yaml", "shop:1", "shop:2");
    let colour = ("settings.yaml", "blue", "red");
    let nothing = ("shop.yaml", "kind", "kind");
    for (bad, later, ends) in [
        (image, ("shop.yaml", "shop:2", "shop:3"), true),
        (image, ("shop.yaml", "shop:2", "shop:1"), true),
        (image, ("shop.yaml", "version: v2", "version: v3"), false),
        (image, ("shop.yaml", variable.0, variable.1), false),
        (image, colour, false),
        (colour, ("settings.yaml", "red", "green"), true),
        (colour, ("settings.yaml", "Grüße", "Hello"), false),
        (colour, image, false),
        (
            ("shop.yaml", variable.0, variable.1),
            ("shop.yaml", variable.1, variable.0),
            true,
        ),
        // As with the tag `latest`.
        (nothing, ("shop.yaml", "version: v2", "version: v3"), true),
        (nothing, colour, false),
    ] {
        let folder = Folder::checkout(&[("shop.yaml", SHOP), ("settings.yaml", SETTINGS)]);
        folder.replace("shop.yaml", "version: v1", "version: v2");
        folder.replace(bad.0, bad.1, bad.2);
        folder.commit();
        folder.run("rollback shop --offline --commit").exits(0);

        folder.replace(later.0, later.1, later.2);

        let all = objects(folder.run("render -o json"));
        let version =
            &of_kind(&all, "Deployment")[0]["metadata"]["labels"]["stackpull.dev/version"];
        assert_eq!(version != "v1", ends, "{bad:?}, then {later:?}");
    }
}

#[test]
fn the_revert_of_the_fix_holds_again_and_a_later_return_of_the_setting_does_not() {
    let folder = released_twice();
    folder.run("rollback shop --offline --commit").exits(0);
    release(&folder, 3);
    assert_eq!(running(&folder, "."), ["shop:3"]);

    folder.git("revert --no-edit HEAD");
    assert_eq!(running(&folder, "."), ["shop:1"]);

    release(&folder, 3);
    folder.replace("shop.yaml", "shop:3", "shop:2");
    assert_eq!(running(&folder, "."), ["shop:2"]);
}

#[test]
fn it_goes_to_a_version_a_stack_or_a_commit() {
    let folder = released_twice();
    release(&folder, 3);
    let history: Value =
        serde_json::from_str(&folder.run("history shop --offline -o json").exits(0)).unwrap();
    let stack = history["releases"][2]["stack"].as_str().unwrap();
    for to in ["v1", "shop-v1", stack, "HEAD~2"] {
        folder
            .run(&format!("rollback shop --offline --to {to}"))
            .exits(0);
        assert_eq!(running(&folder, "."), ["shop:1"], "{to}");
        folder.git("checkout -q .");
    }
    folder
        .run("rollback shop --offline --to v9")
        .refuses("is no version, stack or commit");
    folder
        .run("rollback shop --offline --to v3")
        .refuses("the template's own stack");
    assert_eq!(folder.git("status --porcelain"), "");

    folder.run("rollback shop --offline --commit").exits(0);
    let again = folder.run("rollback shop --offline");
    assert!(
        again.err.contains(&format!("add --to {stack}")),
        "{again:?}"
    );
    assert_eq!(running(&folder, "."), ["shop:2"]);
    (Folder::checkout(&[("shop.yaml", SHOP)]).run("rollback shop --offline"))
        .refuses("no earlier stack");
}

#[test]
fn the_revert_of_a_bad_fix_does_not_bring_the_first_bad_release_back() {
    let folder = released_twice();
    folder.run("rollback shop --offline --commit").exits(0);
    release(&folder, 3);
    folder.run("rollback shop --offline --commit").exits(0);
    folder.replace("settings.yaml", "blue", "red");
    folder.commit();

    folder.git("revert --no-edit HEAD~2");

    assert_eq!(running(&folder, "."), ["shop:1"]);
    folder.replace("shop.yaml", "shop:2", "shop:4");
    assert_eq!(running(&folder, "."), ["shop:4"]);
}

#[test]
fn a_file_may_end_in_a_block_that_keeps_its_blank_lines() {
    let folder = Folder::checkout(&[(
        "shop.yaml",
        &format!("{SHOP}            args:\n            - |+\n              run\n\n"),
    )]);
    release(&folder, 2);
    folder.run("rollback shop --offline").exits(0);
    assert_eq!(running(&folder, "."), ["shop:1"]);
}

#[test]
fn a_canarys_list_counts_again_after_the_fix_but_not_for_the_bad_stack() {
    let folder = released_twice();
    folder.git("reset -q HEAD~1");
    folder.run("traffic shop v1=90 v2=10 --commit").exits(0);
    folder.run("rollback shop --offline --commit").exits(0);
    folder
        .run("traffic shop v2=50")
        .refuses("a rollback is in force");

    release(&folder, 3);

    let mut images = running(&folder, ".");
    images.sort();
    assert_eq!(images, ["shop:1", "shop:3"]);
}

#[test]
fn a_rollback_that_is_written_wrong_is_an_error() {
    for (written, reason) in [
        ("{from: shop-v2, to: shop-v1}", "not the full name"),
        (
            "{from: shop-v2-0123abcd, to: shop-v2-0123abcd}",
            "the same stack",
        ),
        (
            "{from: shop-v2-0123abcd, to: shop-v1-0123abcd}",
            "no commit of this branch",
        ),
        ("{to: shop-v1-0123abcd}", "`from`"),
    ] {
        let folder = released_twice();
        folder.write(
            "shop.yaml",
            folder.read("shop.yaml") + "  rollback: " + written,
        );
        let report = folder.run("validate -o json").exits(1);
        assert!(report.contains(reason), "{report}");
    }
}

#[test]
fn promote_leaves_the_file_as_a_plain_release_would_have_it() {
    let folder = released_twice();
    let plain = folder.read("shop.yaml");
    folder.run("traffic shop v1=90 v2=10 --commit").exits(0);
    folder
        .run("rollback shop --offline --to v1 --commit")
        .exits(0);

    folder.run("promote shop --commit").exits(0);

    assert_eq!(folder.read("shop.yaml"), plain);
    assert!(folder.run("promote shop").exits(0).contains("already"));
    folder.run("promote shop --now").exits(0);
    assert!(
        folder
            .read("shop.yaml")
            .contains("stackpull.dev/promoted: shop-v2-")
    );
    folder.run("validate").exits(0);
}
