use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{CONTAINER, POD, STACK, config_map, desired, shop, snapshot_of, stack, with};
use crate::model::{items, members};
use crate::yaml::{Encoding, escape, flow_yaml, to_yaml};

fn text() -> impl Strategy<Value = String> {
    "(a|é|1|0|no|\\.| |\n|\t|:|#|'|\"|\\{|-){0,6}"
}

/// A StackSet, and a ConfigMap of which its pods see every key.
fn repository() -> impl Strategy<Value = [Value; 2]> {
    let texts = || prop::collection::btree_map("k[a-c]{1,2}", text(), 1..4);
    (
        texts(),
        texts(),
        texts(),
        prop::collection::vec(text(), 1..4),
        1..4000u32,
    )
        .prop_map(|(data, env, notes, args, millis)| {
            let env = env
                .iter()
                .map(|(name, value)| json!({"name": name, "value": value}));
            let fields = json!({
                "args": args,
                "env": Value::from_iter(env),
                "resources": {"limits": {"cpu": f64::from(millis) / 1000.0}},
                "stdin": true,
            });
            let volume = json!({"name": "v", "configMap": {"name": "app", "defaultMode": 420}});
            let set = with(
                with(shop(), CONTAINER, fields),
                POD,
                json!({"volumes": [volume]}),
            );
            let metadata = json!({"metadata": {"annotations": notes}});
            let set = with(set, &format!("{STACK}/podTemplate"), metadata);
            [set, config_map("app", json!(data))]
        })
}

/// Block YAML with comments, `indent` spaces to a level, and each map's keys turned by `turn`.
fn retyped(value: &Value, depth: usize, indent: usize, turn: usize) -> String {
    let mut parts = Vec::from_iter(members(value).map(|(key, one)| (format!("{key:?}:"), one)));
    let count = parts.len().max(1);
    parts.rotate_left(turn % count);
    parts.extend(items(value).iter().map(|one| ("-".to_owned(), one)));
    if parts.is_empty() {
        return format!("  {value} # a comment\n");
    }
    let line = |(head, one): (String, &Value)| {
        " ".repeat(depth * indent) + &head + &retyped(one, depth + 1, indent, turn)
    };
    "\n".to_owned() + &String::from_iter(parts.into_iter().map(line))
}

fn leaves(value: &Value, pointer: String, found: &mut Vec<String>) {
    let inner = members(value).map(|(key, one)| (escape(key).into_owned(), one));
    let listed = items(value).iter().enumerate();
    for (step, one) in inner.chain(listed.map(|(index, one)| (index.to_string(), one))) {
        leaves(one, format!("{pointer}/{step}"), found);
    }
    if !value.is_object() && !value.is_array() {
        found.push(pointer);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(24) })]

    #[test]
    fn reformatting_never_changes_a_hash(objects in repository(), indent in 1..6usize, turn in 0..5usize) {
        let [set, map] = &objects;
        let wanted = &stack(&[set, map]).digest;
        let cpu = set.pointer(CONTAINER).unwrap()["resources"]["limits"]["cpu"].as_f64().unwrap();
        let quoted = with(set.clone(), CONTAINER, json!({"resources": {"limits": {"cpu": cpu.to_string()}}, "command": null}));
        let both = format!("---\n{}---\n---\n{}...\n", to_yaml(map), to_yaml(set));
        let ways: [Vec<Vec<u8>>; 7] = [
            objects.iter().map(|one| retyped(one, 0, indent, turn).into()).collect(),
            objects.iter().map(|one| flow_yaml(one).into()).collect(),
            vec![both.replace('\n', "\r\n").into()],
            vec![Encoding::Utf16Be.encode(&both)],
            vec![Encoding::Utf8WithBom.encode(&both)],
            vec![format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": objects})).into()],
            vec![to_yaml(map).into(), to_yaml(&quoted).into()],
        ];
        for files in ways {
            let found = desired(&snapshot_of(&files)).unwrap();
            prop_assert_eq!(&found.current().digest, wanted, "{}", String::from_utf8_lossy(&files[0]));
        }
    }

    #[test]
    fn any_change_that_a_pod_can_see_changes_the_hash(objects in repository(), which: Index) {
        let before = stack(&[&objects[0], &objects[1]]);
        let all = json!(objects);
        let mut pointers = Vec::new();
        for part in [format!("/0{STACK}/podTemplate"), "/1/data".into()] {
            leaves(all.pointer(&part).unwrap(), part, &mut pointers);
        }
        let mut changed = Vec::from_iter(pointers.iter().map(|pointer| {
            let mut all = all.clone();
            let leaf = all.pointer_mut(pointer).unwrap();
            *leaf = match &*leaf {
                Value::Bool(flag) => json!(!flag),
                Value::String(text) if pointer.ends_with("/name") => json!(format!("{text}x")),
                Value::String(text) => json!(format!("{text} ")),
                number => json!(number.as_f64().unwrap() + 1.0),
            };
            all
        }));
        let key = which.get(&Vec::from_iter(members(&all[1]["data"]))).0.clone();
        let mut renamed = all.clone();
        renamed[1]["data"]["other"] = crate::model::json::remove(&mut renamed[1], &["data", &key]).unwrap();
        changed.extend([renamed, with(all.clone(), "/1/data", json!({"empty": ""}))]);
        changed.push(with(all.clone(), "/0/metadata", json!({"labels": {"team": "a"}})));
        for all in changed {
            prop_assert_ne!(&stack(&[&all[0], &all[1]]).name, &before.name, "{}", all);
        }
    }
}
