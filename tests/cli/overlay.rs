//! Commands that edit a set which kustomize builds.

use crate::folder::{Folder, SHOP};
use crate::rollback::running;

const OVERLAY: &str = "\
# This cluster.
resources:
- ../base # shared
namePrefix: eu-
images:
- {name: shop, newName: eu/shop}
";

/// v1 and then v2 in the base of two clusters.
fn two_clusters() -> Folder {
    let folder = Folder::checkout(&[
        ("base/shop.yaml", SHOP),
        (
            "base/kustomization.yaml",
            "resources: [shop.yaml]\nconfigMapGenerator: [{name: settings, literals: [A=1]}]\n",
        ),
        ("eu/kustomization.yaml", OVERLAY),
        ("us/kustomization.yaml", "resources: [../base]\n"),
    ]);
    release(&folder, 2);
    folder
}

fn release(folder: &Folder, number: u32) {
    let next = SHOP.replace("version: v1", &format!("version: v{number}"));
    folder.write(
        "base/shop.yaml",
        next.replace("shop:1", &format!("shop:{number}")),
    );
    folder.commit();
}

#[track_caller]
fn changes_one_cluster(folder: &Folder, command: &str, images: &[&str]) {
    folder
        .run(&format!("{command} --path eu --commit"))
        .exits(0);
    let mut found = running(folder, "eu");
    found.sort();
    assert_eq!(found, images);
    assert_eq!(folder.git("status --porcelain"), "");
    let files = folder.git("show --name-only --format=");
    assert!(files.lines().all(|it| it.starts_with("eu/")), "{files}");
    assert!(folder.read("eu/kustomization.yaml").starts_with(OVERLAY));
}

#[test]
fn traffic_pin_and_promote_change_one_cluster() {
    let folder = two_clusters();
    let both = ["eu/shop:1", "eu/shop:2"];
    changes_one_cluster(&folder, "traffic shop v1=90 v2=10", &both);
    folder.replace(
        "eu/stackpull.eu-shop.yaml",
        "weight: 10",
        "weight: 10 # careful",
    );
    changes_one_cluster(&folder, "traffic eu-shop v2=25", &both);
    assert!(
        folder
            .read("eu/stackpull.eu-shop.yaml")
            .contains("weight: 25 # careful")
    );
    changes_one_cluster(&folder, "promote shop", &["eu/shop:2"]);
    assert_eq!(running(&folder, "us"), ["shop:2"]);
}

#[test]
fn a_pinned_stack_keeps_its_image_whatever_the_overlay_sets() {
    let folder = Folder::checkout(&[
        ("base/shop.yaml", SHOP),
        ("base/kustomization.yaml", "resources: [shop.yaml]\n"),
        (
            "eu/kustomization.yaml",
            "resources: [../base]\nimages: [{name: shop, newTag: a}]\n",
        ),
    ]);
    folder.replace("eu/kustomization.yaml", "newTag: a", "newTag: b");
    release(&folder, 2);
    folder.run("pin shop v1 --path eu").exits(0);
    let mut images = running(&folder, "eu");
    images.sort();
    assert_eq!(images, ["shop:a", "shop:b"]);
}

#[test]
fn a_rollback_holds_one_cluster_until_the_base_has_the_fix() {
    let folder = two_clusters();
    changes_one_cluster(&folder, "rollback shop --offline", &["eu/shop:1"]);
    assert_eq!(running(&folder, "us"), ["shop:2"]);

    folder.replace("base/kustomization.yaml", "A=1", "A=2");
    assert_eq!(running(&folder, "eu"), ["eu/shop:1"]);
    release(&folder, 3);
    assert_eq!(running(&folder, "eu"), ["eu/shop:3"]);
    // v2 has been taken back, so it is passed over.
    changes_one_cluster(&folder, "rollback shop --offline", &["eu/shop:1"]);
}

#[test]
fn a_rollback_in_a_base_is_refused() {
    let folder = two_clusters();
    for path in ["base", "base/shop.yaml"] {
        (folder.run(&format!("rollback shop --offline --path {path}")))
            .refuses("overlay as --path");
    }
    assert_eq!(folder.git("status --porcelain"), "");
}

#[test]
fn after_a_promotion_the_bases_next_canary_does_not_get_all_traffic() {
    let folder = two_clusters();
    folder.write(
        "us/kustomization.yaml",
        "resources: [../base]\ntransformers:\n  # - old.yaml\n",
    );
    folder
        .run("traffic shop v1=95 v2=5 --path base/shop.yaml --commit")
        .exits(0);
    folder.run("promote shop --path us --commit").exits(0);

    folder.replace("base/shop.yaml", "v2", "v3");

    let plan = folder
        .run("plan us --base HEAD --router skipper -o json")
        .exits(0);
    assert!(plan.contains("NoTraffic"), "{plan}");
}
