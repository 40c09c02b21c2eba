//! `.stackpull.yaml`.

use crate::folder::{Folder, objects};

fn account(name: &str) -> String {
    format!("apiVersion: v1\nkind: ServiceAccount\nmetadata: {{name: {name}}}\n")
}

#[test]
fn the_nearest_namespace_is_the_default() {
    let folder = Folder::checkout(&[
        ("a.yaml", &account("a")),
        (
            "team/.stackpull.yaml",
            "\u{feff}# Ours\r\nnamespace: team\r\n",
        ),
        ("team/deep/b.yaml", &account("b")),
        ("team/c.yaml", &account("c, namespace: own")),
        ("team/inner/.stackpull.yaml", "namespace: inner"),
        ("team/inner/d.yaml", &account("d")),
        ("team/plain/.stackpull.yaml", "# Nothing yet"),
        ("team/plain/e.yaml", &account("e")),
    ]);
    let places = |path: &str| {
        let all = objects(folder.run(&format!("render -o json {path}")));
        Vec::from_iter(all.iter().map(|it| {
            format!("{}/{}", it["metadata"]["namespace"], it["metadata"]["name"]).replace('"', "")
        }))
    };
    assert_eq!(
        places("."),
        ["default/a", "inner/d", "own/c", "team/b", "team/e"]
    );
    assert_eq!(places("team/deep/b.yaml"), ["team/b"]);

    folder.git("mv team/.stackpull.yaml team/.stackpull.yml");
    folder.run("render").refuses("rename it to .stackpull.yaml");
    folder.git("mv team/.stackpull.yml team/.stackpull.yaml");

    folder.write("team/inner/.stackpull.yaml", "namespace: moved");

    let plan = folder.run("plan --base HEAD").exits(0);
    assert!(
        plan.contains("inner/d") && plan.contains("moved/d"),
        "{plan}"
    );
}

#[test]
fn a_mistake_is_located_and_no_object_goes_to_another_namespace() {
    for (text, place, words) in [
        ("namespaec: a", "1:1", "did you mean `namespace`?"),
        ("namespace: Shop", "1:12", "no name for a namespace"),
        ("namespace: a\nnamespace: b", "2:1", "twice"),
        ("after: [../gone]", "1:9", "no folder of this repository"),
        ("after: ..", "1:8", "would wait for itself"),
        ("after:\n- ../db", "2:3", "waits for this folder in turn"),
        ("- a", "1:1", "not a map"),
        ("", "", "the file is empty"),
        ("adopt: please", "1:8", "true or false"),
    ] {
        let folder = Folder::checkout(&[
            ("app/.stackpull.yaml", text),
            ("app/a.yaml", &account("a")),
            ("db/.stackpull.yaml", "after: ../app"),
            ("db/b.yaml", &account("b")),
        ]);
        let said = folder.run("validate").exits(1);
        assert!(
            said.contains(&format!("app/.stackpull.yaml:{place}")) && said.contains(words),
            "{said}"
        );
        folder.run("render").refuses(words);
    }
}
