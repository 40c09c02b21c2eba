//! What `validate` says of `stackpull.dev/after`.

use crate::folder::{Folder, Run, SETTINGS, SHOP};

/// Beside the shop, a CronJob `report` and a StatefulSet `db` that come after these.
fn validate(report: &str, db: &str) -> Run {
    let object = |api: &str, kind: &str, name: &str, after: &str| {
        let metadata = format!("{{name: {name}, annotations: {{stackpull.dev/after: '{after}'}}}}");
        format!("{{apiVersion: {api}, kind: {kind}, metadata: {metadata}}}\n")
    };
    Folder::with(&[
        ("shop.yaml", SHOP),
        ("settings.yaml", SETTINGS),
        (
            "report.yaml",
            &object("batch/v1", "CronJob", "report", report),
        ),
        ("db.yaml", &object("apps/v1", "StatefulSet", "db", db)),
    ])
    .run("validate")
}

#[test]
fn it_takes_sets_and_other_objects_with_or_without_a_namespace() {
    for after in [
        "default/shop",
        "StatefulSet/db",
        "shop, default/StatefulSet/db",
    ] {
        let said = validate(after, "shop").exits(0);
        assert!(said.starts_with("Valid"), "{said}");
    }
}

#[test]
fn an_unknown_name_is_an_error() {
    for after in ["shoop", "Deployment/db", "other/StatefulSet/db"] {
        let said = validate(after, "shop").exits(1);
        assert!(
            said.contains("report.yaml") && said.contains(after),
            "{said}"
        );
    }
}

#[test]
fn a_name_without_its_kind_gets_the_right_spelling() {
    for after in ["db", "statefulset/db"] {
        let said = validate(after, "shop").exits(1);
        assert!(said.contains("did you mean `StatefulSet/db`"), "{said}");
    }
    validate("shop,", "shop").exits(0);
}

#[test]
fn a_cycle_is_an_error() {
    let said = validate("StatefulSet/db", "CronJob/report").exits(1);
    assert!(said.contains("report") && said.contains("db"), "{said}");
}
