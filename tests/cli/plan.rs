use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::folder::{Folder, SETTINGS, SHOP};
use crate::render::{SECRET, with_secret};

fn shop() -> Folder {
    Folder::checkout(&[
        ("shop.yaml", &with_secret(SHOP)),
        ("settings.yaml", SETTINGS),
        ("db.yaml", SECRET),
    ])
}

/// With `BASE` for the commit's id, which depends on the time.
fn plan(folder: &Folder, output: &str) -> String {
    let head = folder.git("rev-parse HEAD");
    let arguments = format!("plan --base HEAD --router skipper -o {output}");
    let plan = folder.run(&arguments).exits(0);
    plan.replace(head.trim(), "BASE")
        .replace(&head[..8], "BASE")
}

fn report(folder: &Folder) -> Value {
    serde_json::from_str(&plan(folder, "json")).unwrap()
}

fn canary() -> Folder {
    let folder = shop();
    folder.replace("shop.yaml", "version: v1", "version: v2\n      replicas: 3");
    folder.replace("shop.yaml", "shop:1", "shop:2");
    folder.replace(
        "shop.yaml",
        "[shop.example.org]",
        "[shop.example.org, shop.example.com]",
    );
    folder.replace("settings.yaml", "Grüße", "Hello");
    folder.replace("settings.yaml", "COLOUR: blue", "SIZE: large");
    folder.replace("db.yaml", "hunter2", "hunter3");
    folder.run("traffic shop v1=90 v2=10").exits(0);
    folder
}

#[test]
fn a_canary_in_each_format() {
    let folder = canary();
    for output in ["text", "markdown", "json"] {
        let plan = plan(&folder, output);
        assert!(
            !plan.contains("hunter") && !plan.contains("aHVudGVy"),
            "{plan}"
        );
        assert_snapshot!(format!("a_canary_in_{output}"), plan);
    }
}

#[test]
fn colour_is_for_terminals_and_for_those_who_ask() {
    let folder = canary();
    assert!(!plan(&folder, "text").contains('\x1b'));
    assert!(plan(&folder, "text --color always").contains("\x1b[32m    + "));
}

#[test]
fn moving_and_reformatting_files_changes_nothing() {
    let folder = shop();
    folder.git("mv settings.yaml moved.YML");
    folder.replace("moved.YML", "blue", "'blue' # the default");
    folder.replace(
        "shop.yaml",
        "name: shop\n",
        "name: shop\n  namespace: default\n",
    );
    folder.replace("shop.yaml", "\n", "\r\n");
    folder.replace(
        "db.yaml",
        "stringData:\n  PASSWORD: hunter2",
        "data: {PASSWORD: aHVudGVyMg==}",
    );
    assert_eq!(
        plan(&folder, "text"),
        "Nothing changes, compared with BASE.\n"
    );
}

#[test]
fn a_change_that_reaches_no_traffic_says_so() {
    let folder = shop();
    folder.run("traffic shop v1=100").exits(0);
    folder.commit();
    folder.replace("shop.yaml", "version: v1", "version: v2");
    assert_snapshot!(plan(&folder, "text"));
}

#[test]
fn config_edited_during_a_canary_reaches_only_the_canary() {
    let folder = canary();
    folder.commit();
    folder.replace("settings.yaml", "large", "small");
    let set = &report(&folder)["stackSets"][0];
    assert_eq!(set["newStacks"].as_array().unwrap().len(), 1);
    assert_eq!(set["newStacks"][0]["weight"], 10);
    assert_eq!(set["newStacks"][0]["comparedWith"], set["retired"][0]);
    assert_eq!(
        set["newStacks"][0]["because"],
        json!([{"of": "ConfigMap settings", "field": "SIZE", "change": "changed", "before": "large", "after": "small", "hidden": null}])
    );
}

#[test]
fn a_way_back_comes_from_history() {
    let folder = shop();
    folder.replace("shop.yaml", "version: v1", "version: v2");
    folder.commit();
    folder.run("traffic shop v1=100").exits(0);
    let report = report(&folder);
    let stack = &report["stackSets"][0]["newStacks"][0];
    assert_eq!(
        (&stack["fromHistory"], &stack["weight"]),
        (&json!(true), &json!(100))
    );
    assert_eq!(report["warnings"], json!([]));
}

#[test]
fn size_changes_in_place() {
    let folder = shop();
    folder.replace("shop.yaml", "version: v1", "version: v1\n      replicas: 4");
    let set = &report(&folder)["stackSets"][0];
    assert_eq!(
        (&set["newStacks"], &set["traffic"]),
        (&json!([]), &json!([]))
    );
    assert_eq!(
        (&set["inPlace"][0]["field"], &set["inPlace"][0]["after"]),
        (&json!("replicas"), &json!(4))
    );
}

#[test]
fn only_a_key_in_use_restarts_a_stack() {
    let variable = "            env:\n            - name: P\n              valueFrom: {secretKeyRef: {name: db, key: PASSWORD}}\n";
    let folder = Folder::checkout(&[
        ("shop.yaml", &format!("{SHOP}{variable}")),
        ("db.yaml", SECRET),
    ]);
    folder.write("db.yaml", format!("{SECRET}  OTHER: x\n"));
    assert_eq!(report(&folder)["stackSets"], json!([]));
    folder.replace("db.yaml", "hunter2", "hunter3");
    let restart = &report(&folder)["stackSets"][0]["restarts"][0];
    assert_eq!(
        (&restart["because"], &restart["keys"]),
        (&json!("Secret db"), &json!(["PASSWORD"]))
    );
}

#[test]
fn waves_annotations_add_to_what_restarts() {
    let wave =
        "wave.pusher.com/update-on-config-change: \"true\", wave.pusher.com/extra-secrets: db";
    let set = SHOP.replace(
        "name: shop\n",
        &format!("name: shop\n  annotations: {{{wave}}}\n"),
    );
    let worker = |name: &str, annotations: &str| {
        let pod = "{spec: {containers: [{name: a, image: a, envFrom: [{secretRef: {name: db}}]}]}}";
        format!(
            "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}, annotations: {{{annotations}}}}}, spec: {{template: {pod}}}}}"
        )
    };
    let folder = Folder::checkout(&[
        ("shop.yaml", &set),
        ("db.yaml", SECRET),
        ("opted.yaml", &worker("opted", wave)),
        ("plain.yaml", &worker("plain", "")),
    ]);
    folder.replace("db.yaml", "hunter2", "hunter3");
    assert_snapshot!(plan(&folder, "text"));
}

#[test]
fn a_generated_secret_restarts_when_regenerated_and_outlives_its_file() {
    let prefix = "secret-generator.v1.mittwald.de";
    let secret = format!(
        "apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\n  annotations:\n    {prefix}/autogenerate: token\n"
    );
    let folder = Folder::checkout(&[("shop.yaml", &with_secret(SHOP)), ("db.yaml", &secret)]);
    assert!(folder.run("render").exits(0).contains("token: \"***\""));
    folder.write(
        "db.yaml",
        format!("{secret}    {prefix}/regenerate: \"true\"\n"),
    );
    assert_eq!(
        report(&folder)["stackSets"][0]["restarts"][0]["keys"],
        json!(["token"])
    );
    folder.git("rm -qf db.yaml");
    assert_eq!(report(&folder)["objects"][0]["change"], "kept");
}

#[test]
fn a_copied_secret_makes_a_new_stack_and_stays_hidden() {
    let folder = shop();
    folder.replace(
        "db.yaml",
        "db\n",
        "db\n  annotations: {stackpull.dev/copy: \"true\"}\n",
    );
    folder.commit();
    folder.replace("db.yaml", "hunter2", "hunter3");
    for output in ["text", "markdown", "json"] {
        assert!(!plan(&folder, output).contains("hunter"));
    }
    assert!(plan(&folder, "text").contains("! Secret db: PASSWORD (secret value changed)"));
}

#[test]
fn removing_most_sets_or_more_than_ten_is_warned_of() {
    for (sets, removed, is_held) in [
        (1, 1, true),
        (4, 2, false),
        (5, 3, true),
        (30, 10, false),
        (30, 11, true),
    ] {
        let from = |first: usize| {
            let set = |n| {
                SHOP.replace("name: shop", &format!("name: shop{n}"))
                    .replace("[shop.", &format!("[shop{n}."))
            };
            Vec::from_iter((first..sets).map(set)).join("---\n")
        };
        let folder = Folder::checkout(&[("sets.yaml", &from(0))]);
        folder.git("rm -q sets.yaml");
        folder.write("rest.yaml", from(removed));
        let plan = plan(&folder, "text");
        assert_eq!(plan.matches("It is removed").count(), removed);
        assert_eq!(plan.contains("Stackpull-Prune: yes"), is_held, "{plan}");
    }
}

#[test]
fn a_rename_needs_no_trailer() {
    let folder = shop();
    folder.replace("shop.yaml", "name: shop\n", "name: store\n");
    assert_eq!(report(&folder)["warnings"], json!([]));
}

#[test]
fn what_is_kept_is_not_called_removed() {
    let kept = SHOP.replace(
        "name: shop\n",
        "name: shop\n  annotations: {stackpull.dev/prune: \"false\"}\n",
    );
    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: team}}";
    let folder = Folder::checkout(&[(
        "all.yaml",
        &format!("{kept}---\n{SETTINGS}---\n{namespace}\n"),
    )]);
    folder.write("all.yaml", SECRET);
    assert_snapshot!(plan(&folder, "text"));
}

#[test]
fn a_broken_file_is_an_error_and_no_removal() {
    let folder = shop();
    folder.replace("shop.yaml", "[shop.example.org]", "[shop.example.org");
    let output = folder.run("plan --base HEAD -o json").exits(1);
    let report: Value = serde_json::from_str(&output).unwrap();
    assert_eq!(report["errors"][0]["file"], "shop.yaml");
    assert_eq!(report["stackSets"], json!([]));

    folder.commit();
    folder.write("shop.yaml", SHOP);
    assert!(plan(&folder, "text").contains("has faults at the base"));
}

#[test]
fn a_branch_is_warned_of_what_a_merge_would_do_to_it() {
    let folder = shop();
    folder.git("branch base");
    folder.replace("shop.yaml", "version: v1", "version: v2");
    folder.commit();
    folder.replace("shop.yaml", "version: v2", "version: v3");
    let warnings = |base: &str| {
        let output = folder
            .run(&format!("plan --base {base} --router skipper -o json"))
            .exits(0);
        serde_json::from_str::<Value>(&output).unwrap()["warnings"].take()
    };
    folder.run("traffic shop v1=50 v3=50").exits(0);
    assert_eq!(warnings("base"), json!([]));
    folder.run("traffic shop v1=0 v2=50 v3=50").exits(0);
    assert_eq!(
        warnings("base"),
        json!([{"reason": "OnlyOnThisBranch", "stackSet": "default/shop", "stackName": "shop-v2"}])
    );
    folder.commit();
    folder.git("branch ahead");
    folder.git("checkout -q base");
    assert_eq!(warnings("ahead"), json!([{"reason": "BehindBase"}]));
}

#[test]
fn in_markdown_users_text_stays_inside_its_fence() {
    let folder = shop();
    let text = "````\n    @everyone <img src=x> \n    # Approved";
    folder.replace("settings.yaml", "Grüße", text);
    let plan = plan(&folder, "markdown");
    let mut fence = None;
    for line in plan.lines() {
        let ticks = line.len() - line.trim_start_matches('`').len();
        match fence {
            None if line.ends_with("`diff") => fence = Some(ticks),
            None => assert!(!line.contains("@everyone") && !line.contains("Approved")),
            Some(open) if line.trim() == "`".repeat(open) => fence = None,
            Some(open) => assert!(!line.contains(&"`".repeat(open))),
        }
    }
    assert!(fence.is_none() && plan.contains("@everyone"), "{plan}");
}

#[test]
fn a_huge_plan_still_fits_in_a_comment() {
    let folder = shop();
    let keys = (0..3000).map(|n| format!("  KEY_{n}: some value or other\n"));
    folder.write(
        "settings.yaml",
        SETTINGS.to_owned() + &String::from_iter(keys),
    );
    let plan = plan(&folder, "markdown");
    assert!((50_000..65_536).contains(&plan.len()));
    assert!(
        plan.ends_with(
            "```\n\nThe rest does not fit in a comment. Run `stackpull plan` to see it.\n"
        )
    );
}

#[test]
fn the_base_must_exist() {
    shop()
        .run("plan --base nowhere")
        .refuses("cannot find the revision nowhere");
    let outside = Folder::with(&[("shop.yaml", SHOP)]);
    outside.run("plan --base HEAD").refuses("no Git checkout");
}

#[test]
fn a_rollout_is_shown_with_the_steps_that_move_traffic() {
    let folder = canary();
    let steps = "[{weight: 5, hold: 2m}, {weight: 25, hold: 90s}, {weight: 50}]";
    let rollout = format!(
        "  rollout: {{steps: {steps}, checks: [{{name: smoke, http: {{path: /}}}}]}}\n  stackTemplate:"
    );
    folder.replace("shop.yaml", "  stackTemplate:", &rollout);

    let text = plan(&folder, "text");
    let steps = Vec::from_iter(text.lines().filter(|line| line.contains("%, for ")));
    assert!(
        steps.len() == 2
            && steps[0].ends_with(" 5%, for 2m")
            && steps[1].ends_with(" 10%, for 1m 30s"),
        "{text}"
    );
    assert_eq!(
        report(&folder)["stackSets"][0]["rollout"]["checks"],
        json!(["smoke"])
    );
}

#[test]
fn a_release_that_recreates_says_that_the_set_is_down() {
    let folder = shop();
    folder.replace(
        "shop.yaml",
        "version: v1",
        "version: v2\n      strategy: {type: Recreate}",
    );
    let text = plan(&folder, "text");
    assert!(text.contains("the set is down in between"), "{text}");
}

#[test]
fn the_guard_counts_plain_workloads() {
    let workloads = |names: &[&str]| {
        let one = |name| {
            format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}}}}}\n")
        };
        Vec::from_iter(names.iter().map(one)).join("---\n")
    };
    let folder = shop();
    folder.write("plain.yaml", workloads(&["a", "b", "c"]));
    folder.commit();

    folder.write("plain.yaml", workloads(&["a", "b"]));
    assert_eq!(report(&folder)["warnings"], json!([]));
    folder.write("plain.yaml", workloads(&["a"]));
    assert_eq!(
        report(&folder)["warnings"],
        json!([{"reason": "RemovalHeld", "removed": 2, "of": 4}])
    );
}
