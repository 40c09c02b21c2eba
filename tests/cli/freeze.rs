//! `stackpull.dev/freeze` in `validate` and `plan`.

use crate::folder::{Folder, SHOP};

fn annotation(windows: &str) -> String {
    format!("  annotations:\n    stackpull.dev/freeze: {windows}\n")
}

fn on_the_set(windows: &str) -> String {
    SHOP.replace(
        "  name: shop\n",
        &format!("  name: shop\n{}", annotation(windows)),
    )
}

fn on(kind: &str, windows: &str) -> String {
    let metadata = format!("metadata:\n  name: default\n{}", annotation(windows));
    format!("{SHOP}---\napiVersion: v1\nkind: {kind}\n{metadata}")
}

#[test]
fn a_malformed_window_is_an_error_with_its_line() {
    for windows in [
        "Fri 16:00/Mon 08:00",
        "Fri 16:00/Mon 08:00 Mars/Olympus",
        "\"\"",
        "true",
    ] {
        for (text, line) in [(on_the_set(windows), 7), (on("Namespace", windows), 28)] {
            let run = Folder::with(&[("shop.yaml", &text)]).run("validate -o json");
            let report: serde_json::Value = serde_json::from_str(&run.exits(1)).unwrap();
            assert_eq!(report["errors"][0]["line"], line, "{windows}: {report}");
        }
    }
    let elsewhere = Folder::with(&[("shop.yaml", &on("ConfigMap", "Sat/Sun UTC"))]);
    assert!(
        elsewhere
            .run("validate -o json")
            .exits(0)
            .contains("has no effect")
    );
}

#[test]
fn plan_says_that_a_release_waits() {
    let always = "2000-01-01/2999-12-31 UTC";
    for text in [on_the_set(always), on("Namespace", always)] {
        let folder = Folder::checkout(&[("shop.yaml", &text)]);
        folder.replace("shop.yaml", "shop:1", "shop:2");
        let plan = folder.run("plan --base HEAD").exits(0);
        assert!(plan.contains("frozen until 3000-01-01T00:00:00Z"), "{plan}");
    }
}
