//! `history`, where there is no cluster to ask.

use serde_json::{Value, json};

use crate::folder::{Folder, SHOP};
use crate::rollback::{release, released_twice};

fn history(folder: &Folder, flags: &str) -> Value {
    serde_json::from_str(&folder.run(&format!("history shop -o json{flags}")).exits(0)).unwrap()
}

fn column(history: &Value, field: &str) -> Value {
    let releases = history["releases"].as_array().unwrap();
    releases.iter().map(|it| it[field].clone()).collect()
}

#[test]
fn git_alone_tells_what_was_asked_for_and_says_so() {
    let folder = released_twice();
    let made = folder.git("rev-parse HEAD");
    folder.replace("shop.yaml", "version: v2", "version: v2\n      replicas: 3");
    folder.commit();
    folder.write("shop.yaml", folder.read("shop.yaml") + "  oops: [\n");
    folder.commit();
    folder.git("revert --no-edit HEAD");
    release(&folder, 3);
    folder.run("rollback shop --offline --commit").exits(0);

    let all = history(&folder, "");

    assert_eq!(all["source"], "git");
    assert_eq!(column(&all, "version"), json!(["v2", "v3", "v2", "v1"]));
    assert_eq!(
        column(&all, "outcome"),
        json!(["Serving", "RolledBack", "Replaced", "Replaced"])
    );
    let second = &all["releases"][2];
    assert_eq!(
        json!([
            second["commit"],
            second["author"],
            second["title"],
            second["images"]
        ]),
        json!([made.trim(), "Test", "change", ["shop:2"]])
    );
    assert!(
        folder
            .run("history shop")
            .exits(0)
            .contains("what Git alone can tell")
    );
}

#[test]
fn at_gives_what_served_then() {
    let folder = Folder::checkout(&[]);
    for (day, version) in [(10, "v1"), (20, "v2")] {
        folder.write(
            "shop.yaml",
            SHOP.replace("version: v1", &format!("version: {version}")),
        );
        folder.commit_at(&format!("2020-01-{day}T12:00:00Z"));
    }
    let at = |time: &str| {
        column(
            &history(&folder, &format!(" --offline --at {time}")),
            "version",
        )
    };

    assert_eq!(at("2020-01-20T11:59:59Z"), json!(["v1"]));
    assert_eq!(at("2020-01-20T12:00:00Z"), json!(["v2"]));
    assert_eq!(at("2020-01-01T00:00:00Z"), json!([]));
    folder.run("history shop --at teatime").exits(2);
}

#[test]
fn it_keeps_to_its_bound() {
    let folder = released_twice();
    (3..=53).for_each(|number| release(&folder, number));
    let all = history(&folder, " --offline");
    assert_eq!(all["releases"].as_array().unwrap().len(), 50);
    assert!(all["notes"].to_string().contains("Older releases"));
}
