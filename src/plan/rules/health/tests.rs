use serde_json::json;

use super::*;
use crate::plan::base::Observed;

const APPLIED: &str = "2030-01-01T00:00:00Z";

/// The reason of the wait, this many seconds after our apply; `Healthy` for none.
fn reason_after(seconds: u64, kind: &str, mut object: Value, observed: &Observed) -> &'static str {
    let (version, name) = kind.rsplit_once('/').unwrap();
    let key = ObjectKey::new(Kind::new(version, name), "web", "it");
    let ours = json!({"manager": "stackpull", "operation": "Apply", "time": APPLIED});
    for (field, value) in [
        ("generation", json!(2)),
        ("creationTimestamp", json!(APPLIED)),
    ] {
        json::set(&mut object, &["metadata", field], value);
    }
    let mut entries = items(&object["metadata"]["managedFields"]).to_vec();
    entries.push(ours);
    object["metadata"]["managedFields"] = entries.into();
    let now = after(APPLIED.parse().unwrap(), Duration::from_secs(seconds));
    let mut plan = PlanBuilder::new(observed, now);
    check(&key, &object.into(), &mut plan).map_or("Healthy", |wait| wait.reason())
}

fn reason(kind: &str, object: Value) -> &'static str {
    reason_after(10, kind, object, &Observed::default())
}

fn with(kind: &str, status: &str) -> Value {
    json!({"status": {"conditions": [{"type": kind, "status": status}]}})
}

#[test]
fn a_workload_is_healthy_with_all_its_pods_and_no_old_ones() {
    let counts = |seen, present, updated, available| json!({"spec": {"replicas": 2}, "status": {"observedGeneration": seen, "replicas": present, "updatedReplicas": updated, "availableReplicas": available}});
    for kind in ["apps/v1/Deployment", "apps/v1/StatefulSet"] {
        assert_eq!(reason(kind, counts(2, 2, 2, 2)), "Healthy");
        assert_eq!(reason(kind, counts(1, 2, 2, 2)), "WaitingForHealth");
        assert_eq!(
            reason(kind, json!({"spec": {"replicas": 0}})),
            "WaitingForHealth"
        );
        for unfinished in [counts(2, 2, 2, 1), counts(2, 2, 1, 2), counts(2, 3, 2, 2)] {
            assert_eq!(reason(kind, unfinished), "WaitingForPods");
        }
    }
    for strategy in [
        json!({"type": "OnDelete"}),
        json!({"rollingUpdate": {"partition": 1}}),
    ] {
        let mut partly = counts(2, 2, 1, 2);
        partly["spec"]["updateStrategy"] = strategy;
        assert_eq!(reason("apps/v1/StatefulSet", partly), "Healthy");
    }
    let nodes = |updated| json!({"status": {"observedGeneration": 2, "desiredNumberScheduled": 3, "updatedNumberScheduled": updated, "numberAvailable": 3}});
    assert_eq!(reason("apps/v1/DaemonSet", nodes(3)), "Healthy");
    assert_eq!(reason("apps/v1/DaemonSet", nodes(2)), "WaitingForPods");
}

#[test]
fn each_kind_has_its_own_evidence() {
    let balancer = |ingress| json!({"spec": {"type": "LoadBalancer"}, "status": {"loadBalancer": {"ingress": ingress}}});
    let crd = "apiextensions.k8s.io/v1/CustomResourceDefinition";
    let stale = json!({"status": {"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]}});
    for (kind, object, expected) in [
        (
            "batch/v1/Job",
            json!({"status": {"ready": 1}}),
            "WaitingForPods",
        ),
        ("batch/v1/Job", with("Complete", "True"), "Healthy"),
        ("batch/v1/Job", with("Suspended", "True"), "Healthy"),
        ("batch/v1/Job", with("Failed", "True"), "Unhealthy"),
        ("batch/v1/CronJob", json!({}), "Healthy"),
        (
            "v1/Pod",
            json!({"status": {"phase": "Succeeded"}}),
            "Healthy",
        ),
        ("v1/Pod", with("Ready", "False"), "WaitingForPods"),
        (
            "v1/Service",
            json!({"spec": {"type": "NodePort"}}),
            "Healthy",
        ),
        ("v1/Service", balancer(json!([])), "WaitingForHealth"),
        (
            "v1/Service",
            balancer(json!([{"ip": "192.0.2.1"}])),
            "Healthy",
        ),
        (
            "v1/PersistentVolumeClaim",
            json!({"status": {"phase": "Bound"}}),
            "Healthy",
        ),
        (
            "v1/PersistentVolumeClaim",
            json!({"status": {"phase": "Pending"}}),
            "WaitingForHealth",
        ),
        (crd, json!({}), "WaitingForHealth"),
        (crd, with("Established", "True"), "Healthy"),
        (crd, with("NamesAccepted", "False"), "Unhealthy"),
        ("example.org/v1/Widget", json!({}), "Healthy"),
        ("example.org/v1/Widget", with("Ready", "True"), "Healthy"),
        ("example.org/v1/Widget", stale, "WaitingForHealth"),
        (
            "example.org/v1/Widget",
            with("Ready", "Unknown"),
            "WaitingForHealth",
        ),
        (
            "example.org/v1/Widget",
            with("Reconciling", "True"),
            "WaitingForHealth",
        ),
        (
            "example.org/v1/Widget",
            with("Stalled", "True"),
            "Unhealthy",
        ),
    ] {
        assert_eq!(reason(kind, object.clone()), expected, "{kind} {object}");
        let mut unjudged = object;
        json::annotate(&mut unjudged, marks::HEALTH, "false");
        assert_eq!(reason(kind, unjudged), "Healthy");
    }
}

#[test]
fn time_without_progress_is_a_failure_but_for_a_job_that_runs() {
    let at = |seconds, kind, object| reason_after(seconds, kind, object, &Observed::default());
    let widget = "example.org/v1/Widget";
    assert_eq!(at(1, widget, json!({})), "WaitingForHealth");
    assert_eq!(at(599, widget, with("Ready", "False")), "WaitingForHealth");
    assert_eq!(at(600, widget, with("Ready", "False")), "Unhealthy");
    assert_eq!(at(600, "batch/v1/Job", json!({})), "PodsFailing");
    assert_eq!(
        at(9000, "batch/v1/Job", json!({"status": {"ready": 1}})),
        "WaitingForPods"
    );
    let moving = json!({
        "metadata": {"managedFields": [{"subresource": "status", "time": "2030-01-01T01:00:00Z"}]},
        "status": {"observedGeneration": 2, "desiredNumberScheduled": 900},
    });
    assert_eq!(
        at(4199, "apps/v1/DaemonSet", moving.clone()),
        "WaitingForPods"
    );
    assert_eq!(at(4200, "apps/v1/DaemonSet", moving), "PodsFailing");
}

#[test]
fn a_claim_is_healthy_while_its_class_waits_for_a_consumer() {
    let class = ObjectKey::new(Kind::STORAGE_CLASS, "", "fast");
    let of = |mode: &str, annotations: Value| {
        let mut observed = Observed::default();
        observed.looked.insert(Look::One(class.clone()));
        observed
            .foreign
            .insert(class.clone(), json!({"volumeBindingMode": mode}).into());
        let claim =
            json!({"metadata": {"annotations": annotations}, "spec": {"storageClassName": "fast"}});
        reason_after(10, "v1/PersistentVolumeClaim", claim, &observed)
    };
    assert_eq!(of("WaitForFirstConsumer", json!({})), "Healthy");
    assert_eq!(of("Immediate", json!({})), "WaitingForHealth");
    let scheduled = json!({"volume.kubernetes.io/selected-node": "one"});
    assert_eq!(of("WaitForFirstConsumer", scheduled), "WaitingForHealth");
}

#[test]
fn a_route_needs_a_good_status_from_each_parent_for_its_generation() {
    let parent = |name: &str, generation: u32, more: &[(&str, &str)]| {
        let all = [("Accepted", "True"), ("ResolvedRefs", "True")].into_iter();
        let all = all.filter(|(kind, _)| more.iter().all(|(other, _)| other != kind));
        let conditions = all.chain(more.iter().copied()).map(|(kind, status)| json!({"type": kind, "status": status, "observedGeneration": generation}));
        json!({"parentRef": {"name": name, "namespace": "web", "kind": "Gateway"}, "conditions": Value::from_iter(conditions)})
    };
    let at = |seconds, second: Value| {
        let route = json!({"spec": {"parentRefs": [{"name": "a"}, {"name": "b"}]}, "status": {"parents": [parent("a", 2, &[]), second]}});
        reason_after(
            seconds,
            "gateway.networking.k8s.io/v1/GRPCRoute",
            route,
            &Observed::default(),
        )
    };
    assert_eq!(at(0, parent("b", 2, &[])), "Healthy");
    for silent in [
        parent("c", 2, &[]),
        parent("b", 1, &[]),
        parent("b", 2, &[("Accepted", "Unknown")]),
    ] {
        assert_eq!(at(119, silent.clone()), "WaitingForRoute");
        assert_eq!(at(120, silent), "RouteUnanswered");
    }
    for bad in [
        ("Accepted", "False"),
        ("ResolvedRefs", "False"),
        ("PartiallyInvalid", "True"),
    ] {
        assert_eq!(at(4, parent("b", 2, &[bad])), "WaitingForRoute");
        assert_eq!(at(5, parent("b", 2, &[bad])), "RouteRejected");
    }
}
