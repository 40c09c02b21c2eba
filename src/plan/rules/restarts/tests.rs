use serde_json::json;

use super::*;
use crate::model::{Kind, Timestamp};
use crate::plan::base::config::{Digested, Digests, Source, Sources};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

fn key(name: &str) -> ObjectKey {
    ObjectKey::new(Kind::SECRET, "n", name)
}

/// The pod requires `password` of `db`, and all of `extras` if that is there.
fn uses() -> Uses {
    let container = json!({
        "env": [{"valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}],
        "envFrom": [{"secretRef": {"name": "extras", "optional": true}}],
    });
    let template = json!({"spec": {"initContainers": [container]}});
    let annotation = |name: &str| (name == wave::OPT_IN).then_some("true");
    Uses::of("n", &template, &annotation, None, &|_| Vec::new())
}

fn source(reading: Option<Digests>, changed: i64) -> Source {
    Source {
        reading,
        changes: (at(changed), at(changed)),
        ..Source::default()
    }
}

fn with_key(key_id: &str, values: &[(&str, u8)], created: i64, written: i64) -> Source {
    let value = |(key, byte): &(&str, u8)| {
        let (digest, written) = ([*byte; 16], at(written));
        (key.to_string(), Digested { digest, written })
    };
    let reading = Digests::Present {
        key_id: key_id.into(),
        created: at(created),
        values: values.iter().map(value).collect(),
    };
    source(Some(reading), written)
}

fn holding(values: &[(&str, u8)], written: i64) -> Source {
    with_key("k1", values, -100, written)
}

fn password(byte: u8, written: i64) -> Source {
    holding(&[("password", byte)], written)
}

fn absent(since: i64) -> Source {
    source(Some(Digests::Absent), since)
}

fn sources(db: Source, extras: Source) -> Sources {
    Sources::from([(key("db"), db.into()), (key("extras"), extras.into())])
}

fn start(db: Source, extras: Source) -> Record {
    let pods = Pods::Starting(PATIENCE);
    let verdict = decide::decide(&uses(), &sources(db, extras), pods, at(0));
    verdict.record.unwrap()
}

fn later(record: &Record, db: Source, extras: Source, now: i64) -> Verdict {
    let pods = Pods::Running {
        record: record.clone(),
        is_urgent_to_keep: false,
    };
    let verdict = decide::decide(&uses(), &sources(db, extras), pods, at(now));
    let stamp = &verdict.record.as_ref().unwrap().stamp;
    assert_eq!(verdict.restarts, *stamp != record.stamp);
    verdict
}

#[test]
fn the_stored_form_is_pinned() {
    let record = start(password(1, -9), absent(-9));
    let mut workload = json!({});
    record.write(&mut workload);
    assert_eq!(
        workload["metadata"]["annotations"][crate::model::marks::LIVE_CONFIG],
        r#"{"objects":{"Secret/db":{"digest":"cc8cd41cef907c4d","key":"k1"},"Secret/extras":"empty"},"since":"2027-01-15T08:00:00Z","stamp":"1cf1da21041418ea"}"#
    );
    assert_eq!(Record::read(&workload.into()), record);
}

#[test]
fn what_restarts_pods_and_what_does_not() {
    let unread = || source(None, 0);
    let old = || password(1, -9);
    let other_key = |byte| holding(&[("password", 1), ("other", byte)], 10);
    #[rustfmt::skip]
    let cases = [
        ("a new value", old(), password(2, 10), true),
        ("the same value, written again", old(), password(1, 10), false),
        ("a key that is not in use", old(), other_key(7), false),
        ("another key of the agent's", old(), with_key("k2", &[("password", 9)], -100, -9), false),
        ("another key, and a write since", old(), with_key("k2", &[("password", 9)], -100, 10), true),
        ("it cannot be read", old(), unread(), false),
        ("it is gone", old(), absent(10), false),
        ("it came late", absent(-9), with_key("k1", &[("password", 1)], 10, 10), false),
        ("it came late, and changed unseen", absent(-9), with_key("k1", &[("password", 1)], 10, 20), true),
        ("its key came late", holding(&[], -9), password(1, 10), false),
        ("unread at the start, and older", unread(), old(), false),
        ("unread at the start, and newer", unread(), password(1, 10), true),
    ];
    for (case, before, after, restarts) in cases {
        let record = start(before, absent(-9));
        let verdict = later(&record, after.clone(), absent(-9), 60);
        assert_eq!(verdict.restarts, restarts, "{case}");
        let record = verdict.record.unwrap();
        let again = later(&record, after, absent(-9), 120);
        assert_eq!(again.record, Some(record), "{case}, planned again");
    }
}

#[test]
fn a_change_after_a_new_key_restarts() {
    let record = start(password(1, -9), absent(-9));
    let record = later(&record, password(1, 10), absent(-9), 30)
        .record
        .unwrap();
    let rekeyed = |byte| with_key("k2", &[("password", byte)], -100, 10);
    let verdict = later(&record, rekeyed(5), absent(-9), 60);
    assert!(!verdict.restarts, "that write is known to be harmless");
    let record = verdict.record.unwrap();
    assert!(later(&record, rekeyed(6), absent(-9), 90).restarts);
}

#[test]
fn an_optional_object_restarts_when_it_comes_and_when_it_goes() {
    let record = start(password(1, -9), absent(-9));
    let came = later(&record, password(1, -9), holding(&[("a", 1)], 10), 60);
    assert!(came.restarts);
    assert!(later(&came.record.unwrap(), password(1, -9), absent(70), 90).restarts);
}

#[test]
fn nothing_restarts_while_new_pods_could_not_start() {
    let record = start(password(1, -9), absent(-9));
    let verdict = later(&record, absent(10), holding(&[("a", 1)], 10), 600);
    assert_eq!(verdict.missing, ["Secret n/db"]);
    assert_eq!(verdict.record, Some(record));
}

#[test]
fn a_restart_waits_for_quiet_but_not_forever() {
    let record = start(password(1, -9), absent(-9));
    let verdict = later(&record, password(2, 10), holding(&[("a", 1)], 14), 16);
    assert_eq!((verdict.restarts, verdict.wake), (false, Some(at(19))));

    let restless = |now| Source {
        changes: (at(10), at(now)),
        ..password(2, now)
    };
    assert!(!later(&record, restless(39), absent(-9), 39).restarts);
    let record = later(&record, restless(40), absent(-9), 40).record.unwrap();
    let changed_again = Source {
        changes: (at(10), at(41)),
        ..password(3, 41)
    };
    assert!(!later(&record, changed_again, absent(-9), 41).restarts);
}

#[test]
fn a_way_back_goes_before_a_restart() {
    let restarts = |now| {
        let pods = Pods::Running {
            record: start(password(1, -9), absent(-9)),
            is_urgent_to_keep: true,
        };
        let sources = sources(password(2, 10), absent(-9));
        decide::decide(&uses(), &sources, pods, at(now)).restarts
    };
    assert_eq!([restarts(20), restarts(40)], [false, true]);
}

#[test]
fn new_pods_wait_for_a_write_that_is_under_way_but_not_forever() {
    let pending = Source {
        pending_since: Some(at(0)),
        ..password(1, -9)
    };
    let sources = sources(pending, absent(-9));
    let verdict = |now| decide::decide(&uses(), &sources, Pods::Starting(PATIENCE), at(now));
    assert_eq!((verdict(1).record, verdict(1).wake), (None, Some(at(30))));
    assert!(verdict(30).record.is_some());
}

#[test]
fn reloaders_annotations_on_the_workload_hide_those_on_its_template_kind_by_kind() {
    const AUTO: &str = "reloader.stakater.com/auto";
    let from = json!([{"secretRef": {"name": "db"}}, {"configMapRef": {"name": "flags"}}]);
    let template = json!({
        "metadata": {"annotations": {AUTO: "True"}},
        "spec": {"containers": [{"envFrom": from}]},
    });
    let secrets = "secret.reloader.stakater.com/reload";
    for (own, wanted) in [
        (json!({}), "ConfigMap/flags Secret/db"),
        (json!({AUTO: "false"}), ""),
        (
            json!({AUTO: "false", "secret.reloader.stakater.com/auto": "1"}),
            "Secret/db",
        ),
        (
            json!({secrets: "a, tls-., ("}),
            "ConfigMap/flags Secret/a/* Secret/tls-1/*",
        ),
        (
            json!({AUTO: "true", secrets: "db"}),
            "ConfigMap/flags Secret/db Secret/db/*",
        ),
    ] {
        let names = |_: &ObjectKey| ["tls-1", "tls-12", "my-tls-1"].map(Arc::from).into();
        let uses = Uses::of("n", &template, &|name| own[name].as_str(), None, &names);
        let entries = uses.objects.iter().map(|(key, it)| it.entry_name(key));
        assert_eq!(Vec::from_iter(entries).join(" "), wanted, "{own}");
    }
}
