use super::*;
use crate::release::exclusive;

fn claim(name: &str, modes: &[&str]) -> Value {
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": {"accessModes": modes}})
}

fn warnings(set: &Value) -> usize {
    let snapshot = snapshot(&[
        set,
        &claim("once", &["ReadWriteOnce"]),
        &claim("pod", &["ReadWriteOncePod"]),
        &claim("many", &["ReadWriteOnce", "ReadWriteMany"]),
    ]);
    exclusive::warnings(&desired(&snapshot).unwrap(), &snapshot).len()
}

#[test]
fn pods_that_cannot_run_twice_are_warned_of_until_the_set_recreates() {
    let pod = |fields| {
        with(
            with(shop(), "/metadata", json!({"labels": {"app": "shop"}})),
            POD,
            fields,
        )
    };
    let mounting = |name| {
        pod(json!({"volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": name}}]}))
    };
    let ephemeral = json!({"volumeClaimTemplate": {"spec": {"accessModes": ["ReadWriteOnce"]}}});
    let port = |port| {
        with(
            shop(),
            CONTAINER,
            json!({"ports": [{"containerPort": 80, "hostPort": port}]}),
        )
    };
    let repelling = |fields| {
        let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "shop"}}});
        pod(
            json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [with(term, "", fields)]}}}),
        )
    };
    let selecting = |selector| repelling(json!({"labelSelector": selector}));
    let table = [
        (shop(), 0),
        (mounting("once"), 1),
        (mounting("pod"), 1),
        (mounting("many"), 0),
        (mounting("not-in-git"), 0),
        (
            pod(json!({"volumes": [{"name": "a", "ephemeral": ephemeral}]})),
            0,
        ),
        (port(80), 1),
        (port(0), 0),
        (pod(json!({"hostNetwork": true})), 1),
        (repelling(json!({})), 1),
        (selecting(json!({})), 1),
        (selecting(Value::Null), 0),
        (selecting(json!({"matchLabels": {"app": "db"}})), 0),
        (
            selecting(
                json!({"matchExpressions": [{"key": "stackset", "operator": "In", "values": ["shop"]}]}),
            ),
            1,
        ),
        (
            selecting(json!({"matchLabels": {"stack-version": "v1-3fa9c2d1"}})),
            0,
        ),
        (repelling(json!({"matchLabelKeys": ["stack-version"]})), 0),
        (
            repelling(json!({"matchLabelKeys": ["pod-template-hash"]})),
            0,
        ),
        (repelling(json!({"mismatchLabelKeys": ["app"]})), 0),
        (repelling(json!({"namespaces": ["other"]})), 0),
        (
            repelling(json!({"namespaces": ["other"], "namespaceSelector": {}})),
            1,
        ),
    ];
    for (set, count) in table {
        assert_eq!(warnings(&set), count, "{set}");
        let recreating = with(set, STACK, json!({"strategy": {"type": "Recreate"}}));
        assert_eq!(warnings(&recreating), 0, "{recreating}");
    }
}
