use serde_json::{Value, json};

use super::{
    CONTAINER, POD, STACK, assert_fault, config_map, desired, secret, shop, snapshot, snapshot_of,
    stack, with,
};
use crate::yaml::to_yaml;

/// A set for each way in which a pod can use `app`, and whether it then sees only the key `a`.
fn uses(kind: &str) -> Vec<(Value, bool)> {
    let name_field = if kind == "secret" {
        "secretName"
    } else {
        "name"
    };
    let (whole, one) = (format!("{kind}Ref"), format!("{kind}KeyRef"));
    let env = json!({"env": [{"name": "A", "valueFrom": {one: {"name": "app", "key": "a"}}}]});
    let env_from = json!({"envFrom": [{whole: {"name": "app"}}]});
    let init = |fields: &Value| {
        let container = with(json!({"name": "init", "image": "i"}), "", fields.clone());
        with(shop(), POD, json!({"initContainers": [container]}))
    };
    let volume = |source| {
        let volume = with(json!({"name": "v"}), "", source);
        with(shop(), POD, json!({"volumes": [volume]}))
    };
    let projected = |source| volume(json!({"projected": {"sources": [{kind: source}]}}));
    let items = json!([{"key": "a", "path": "a"}]);
    vec![
        (with(shop(), CONTAINER, env_from.clone()), false),
        (with(shop(), CONTAINER, env.clone()), true),
        (init(&env_from), false),
        (init(&env), true),
        (volume(json!({kind: {name_field: "app"}})), false),
        (
            volume(json!({kind: {name_field: "app", "items": items}})),
            true,
        ),
        (projected(json!({"name": "app"})), false),
        (projected(json!({"name": "app", "items": items})), true),
    ]
}

fn marked(object: Value, copy: &str) -> Value {
    with(
        object,
        "/metadata",
        json!({"annotations": {"stackpull.dev/copy": copy}}),
    )
}

type Make = fn(&str, Value) -> Value;

#[test]
fn a_copy_has_the_keys_that_the_pod_can_see_and_only_those_make_a_new_stack() {
    let copied_secret: Make = |name, data| marked(secret(name, data), "true");
    for (kind, make) in [("configMap", config_map as Make), ("secret", copied_secret)] {
        for (set, only_a) in uses(kind) {
            let of = |a, b| stack(&[&set, &make("app", json!({"a": a, "b": b}))]);
            let first = of("1", "1");
            let keys = Vec::from_iter(first.copies[0].data.0.keys());
            assert_eq!(
                keys,
                ["a", "b"][..if only_a { 1 } else { 2 }]
                    .iter()
                    .collect::<Vec<_>>()
            );
            let template = first.spec.pod_template.unpack().to_string();
            assert!(template.contains(&format!("\"app-{}\"", first.digest.short())));
            assert_eq!(
                first.written_template(),
                set.pointer(STACK).unwrap()["podTemplate"]
            );
            assert_ne!(first.name, of("2", "1").name, "{set}");
            assert_eq!(first.name == of("1", "2").name, only_a, "{set}");
        }
    }
}

#[test]
fn a_live_object_keeps_its_name_and_feeds_no_hash() {
    let live_map: Make = |name, data| marked(config_map(name, data), "false");
    for (kind, make) in [("configMap", live_map), ("secret", secret as Make)] {
        for (set, _) in uses(kind) {
            let in_git = stack(&[&set, &make("app", json!({"a": "1"}))]);
            assert!(in_git.copies.is_empty());
            assert_eq!(
                in_git.spec.pod_template.unpack(),
                set.pointer(STACK).unwrap()["podTemplate"]
            );
            let without = stack(&[&set]);
            assert_eq!(
                (&in_git.digest, &in_git.spec),
                (&without.digest, &without.spec)
            );
        }
    }
}

#[test]
fn config_of_another_namespace_or_kind_is_not_ours() {
    let set = &uses("configMap")[0].0;
    let elsewhere = with(
        config_map("app", json!({})),
        "/metadata",
        json!({"namespace": "other"}),
    );
    let namesake = marked(secret("app", json!({})), "true");
    assert_eq!(stack(&[set, &elsewhere, &namesake]), stack(&[set]));
}

#[test]
fn configuration_resources_version_a_secret_and_inline_config_wins() {
    let resources =
        |set: &Value, one| with(set.clone(), STACK, json!({"configurationResources": [one]}));
    let set = resources(&uses("secret")[0].0, json!({"secretRef": {"name": "app"}}));
    let of = |value| stack(&[&set, &secret("app", json!({"a": value}))]);
    assert_ne!(of("1").name, of("2").name);

    let set = &uses("configMap")[0].0;
    let inline = resources(
        set,
        json!({"configMap": {"name": "app", "data": {"a": "1"}}}),
    );
    assert_eq!(
        stack(&[&inline, &config_map("app", json!({"a": "2"}))]),
        stack(&[set, &config_map("app", json!({"a": "1"}))])
    );
}

#[test]
fn pull_secrets_and_those_of_storage_drivers_are_always_live() {
    let csi = json!({"name": "v", "csi": {"driver": "d", "nodePublishSecretRef": {"name": "app"}}});
    let set = with(
        shop(),
        POD,
        json!({"imagePullSecrets": [{"name": "app"}], "volumes": [csi]}),
    );
    let copyable = marked(secret("app", json!({"a": "1"})), "true");
    assert_eq!(stack(&[&set, &copyable]), stack(&[&set]));
}

#[test]
fn one_byte_of_binary_data_counts_and_its_wrapping_does_not() {
    let of = |text| {
        let map = with(
            config_map("app", json!({})),
            "",
            json!({"binaryData": {"a": text}}),
        );
        stack(&[&uses("configMap")[0].0, &map]).name.clone()
    };
    assert_ne!(of("AAECAwQF"), of("AAECAwQG"));
    assert_eq!(of("AAECAwQF"), of("AAEC\r\nAwQF\n"));
}

#[test]
fn a_required_key_must_be_there_and_an_optional_one_counts_once_it_is() {
    for (kind, make) in [("configMap", config_map as Make), ("secret", secret)] {
        for (set, _) in uses(kind).into_iter().filter(|(_, only_a)| *only_a) {
            let lacking = make("app", json!({"b": "1"}));
            assert_fault(desired(&snapshot(&[&set, &lacking])), "needs the key `a`");
        }
    }
    let reference = format!("{CONTAINER}/env/0/valueFrom/configMapKeyRef");
    let set = with(
        uses("configMap")[1].0.clone(),
        &reference,
        json!({"optional": true}),
    );
    let of = |data| stack(&[&set, &config_map("app", data)]).name.clone();
    assert_ne!(of(json!({"b": "1"})), of(json!({"a": ""})));
}

#[test]
fn a_broken_config_map_is_not_an_absent_one() {
    let set = to_yaml(&uses("configMap")[0].0);
    for (data, wanted) in [("{a: 1}", "quotes"), ("{a: \"1", "1.yaml")] {
        let map =
            format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: app}}\ndata: {data}\n");
        assert_fault(
            desired(&snapshot_of(&[set.clone().into(), map.into()])),
            wanted,
        );
    }
    let unsure = marked(config_map("app", json!({})), "yes");
    assert_fault(
        desired(&snapshot(&[&uses("configMap")[0].0, &unsure])),
        "neither",
    );
}

#[test]
fn a_copy_may_hold_one_mebibyte() {
    let of = |size| {
        let map = config_map("app", json!({"a": "x".repeat(size)}));
        desired(&snapshot(&[&uses("configMap")[0].0, &map]))
    };
    assert_eq!(
        of(1 << 20).unwrap().current().copies[0].data.0["a"].len(),
        1 << 20
    );
    assert_fault(of((1 << 20) + 1), "1 MiB");
}

#[test]
fn two_copies_cannot_share_a_name() {
    let sources = ["a.b", "a-b"].map(|name| json!({"configMapRef": {"name": name}}));
    let set = with(shop(), CONTAINER, json!({"envFrom": sources}));
    let maps = ["a.b", "a-b"].map(|name| config_map(name, json!({})));
    assert_fault(desired(&snapshot(&[&set, &maps[0], &maps[1]])), "same name");
}
