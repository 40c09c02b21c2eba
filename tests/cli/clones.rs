//! However a clone was made, the commands see what its commit would have.

use crate::folder::{Folder, SETTINGS, SHOP};

const KUSTOMIZATION: &str = "\
resources: [../../base]
configMapGenerator: [{name: settings, files: [app.conf]}]
";

/// A set whose name depends on each byte of `app.conf`, and which needs history.
fn origin() -> Folder {
    let origin = Folder::checkout(&[
        ("base/kustomization.yaml", "resources: [shop.yaml]\n"),
        ("base/shop.yaml", SHOP),
        ("apps/shop/kustomization.yaml", KUSTOMIZATION),
        ("apps/shop/app.conf", "colour blue\nsize large\n"),
        (
            "apps/other/settings.yaml",
            &SETTINGS.replace("settings", "other"),
        ),
    ]);
    origin.replace("base/shop.yaml", "version: v1", "version: v2");
    let traffic = "  traffic: [{stackName: shop-v1, weight: 90}, {stackName: shop-v2, weight: 10}]\n  ingress:";
    origin.replace("base/shop.yaml", "  ingress:", traffic);
    origin.commit();
    origin
}

fn clone_of(origin: &Folder, options: &str) -> Folder {
    let clone = Folder::with(&[]);
    clone.git(&format!("clone -q {options} {} .", origin.path().display()));
    clone
}

#[track_caller]
fn assert_same(origin: &Folder, clone: &Folder) {
    for command in [
        "render",
        "plan --base HEAD",
        "plan --base HEAD~1",
        "plan apps/shop --base HEAD",
    ] {
        let [one, other] =
            [origin, clone].map(|it| it.run(&format!("{command} --router skipper")).exits(0));
        assert_eq!(one, other, "{command}");
    }
}

#[test]
fn a_sparse_checkout_has_what_it_leaves_out_and_a_real_removal_still_shows() {
    for patterns in [
        "apps/shop",
        "--sparse-index apps/shop",
        "--no-cone /apps/shop/ !*.conf",
    ] {
        let origin = origin();
        let clone = clone_of(&origin, "--sparse");
        clone.git(&format!("sparse-checkout set {patterns}"));
        assert!(!clone.path().join("base").exists());
        assert_same(&origin, &clone);

        clone.git("sparse-checkout add apps/other/");
        for folder in [&origin, &clone] {
            std::fs::remove_file(folder.path().join("apps/other/settings.yaml")).unwrap();
        }
        assert!(
            clone
                .run("plan --base HEAD --router skipper")
                .exits(0)
                .contains("other")
        );
        assert_same(&origin, &clone);
    }
}

#[test]
fn line_ends_count_as_git_would_commit_them() {
    let origin = origin();
    let clone = clone_of(&origin, "-c core.autocrlf=true");
    assert!(clone.read("apps/shop/app.conf").contains("\r\n"));
    assert_same(&origin, &clone);

    let objects = clone.git("count-objects");
    for folder in [&origin, &clone] {
        folder.replace("apps/shop/app.conf", "blue", "green");
    }
    assert_same(&origin, &clone);
    assert_eq!(clone.git("count-objects"), objects);

    clone.write(".gitattributes", "*.conf -text\n");
    origin.replace("apps/shop/app.conf", "\n", "\r\n");
    assert_same(&origin, &clone);
}

#[test]
fn a_clone_with_a_reftable_has_its_history() {
    let origin = origin();
    let clone = clone_of(&origin, "--ref-format=reftable");
    assert_same(&origin, &clone);
    clone
        .run("plan --base origin/HEAD --router skipper")
        .exits(0);
    clone
        .run("plan --base nowhere")
        .refuses("cannot find the revision nowhere");

    let empty = Folder::with(&[("settings.yaml", SETTINGS)]);
    empty.git("init -q --ref-format=reftable");
    empty.run("validate").exits(0);
}

#[test]
fn what_a_sparse_checkout_leaves_out_may_be_named_and_staged_but_not_edited() {
    let origin = origin();
    let clone = clone_of(&origin, "--no-tags");
    for folder in [&origin, &clone] {
        folder.replace("apps/shop/app.conf", "blue", "green");
        folder.git("add --update");
    }
    clone.git("sparse-checkout set apps/other");
    assert!(!clone.path().join("apps/shop").exists());

    assert_same(&origin, &clone);
    clone
        .run("validate apps/shoe")
        .refuses("cannot read apps/shoe");
    (clone.run("traffic shop v1=50 v2=50 --path apps/shop"))
        .refuses("git sparse-checkout add apps/shop");
}

#[test]
fn links_as_files_and_expanded_ids_count_as_git_has_them() {
    let origin = origin();
    origin.write(".gitattributes", "*.conf ident\n");
    origin.write("shared.conf", "id $Id$\n");
    let link = origin.path().join("apps/shop/app.conf");
    std::fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink("../../shared.conf", link).unwrap();
    origin.commit();

    let clone = clone_of(&origin, "-c core.symlinks=false");

    assert_eq!(clone.read("apps/shop/app.conf"), "../../shared.conf");
    assert!(clone.read("shared.conf").contains("$Id: "));
    assert_same(&origin, &clone);
}

#[test]
fn a_partial_clone_says_what_it_lacks() {
    let (origin, clone) = (origin(), Folder::with(&[]));
    origin.git("config uploadpack.allowFilter true");
    clone.git(&format!(
        "clone -q --filter=blob:none file://{} .",
        origin.path().display()
    ));
    clone
        .run("plan --base HEAD~1")
        .refuses("this is a partial clone");
}
