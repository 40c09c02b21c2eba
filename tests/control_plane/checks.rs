//! What a rollout's checks take for evidence.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use crate::support::*;

/// Answers every query with the value 0, and with the fields of `envelope` beside it.
fn prometheus(envelope: Arc<Mutex<Value>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            lines.take_while(|line| !line.is_empty()).for_each(drop);
            let mut body = envelope.lock().unwrap().clone();
            body["status"] = "success".into();
            body["data"] = json!({"resultType": "vector", "result": [{"value": [0, "0"]}]});
            let _ = write!(stream, "HTTP/1.0 200 OK\r\n\r\n{body}");
        }
    });
    url
}

#[test]
fn a_partial_answer_holds_the_step_and_the_status_says_why() {
    let w = control_plane!();
    let envelope = Arc::new(Mutex::new(json!({"warnings": ["store eu-1 is down"]})));
    let shop = w.stackset("shop").spec(json!({"rollout": {
        "steps": [{"weight": 5}],
        "checks": [{"name": "errors", "interval": "1s", "prometheus": {"query": "errors", "max": 0.01}}],
    }}));
    w.commit(&[&shop]);
    let url = prometheus(envelope.clone());
    let _agent = w.agent().flag("--prometheus-url", &url).start();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let is_held_for = |why: &str| {
        w.wait_for_condition("shop", "Reconciling", true, &format!("has no data: {why}"));
        w.serves("shop", [(&v1, 95), ("shop-v2", 5)]);
    };

    w.commit(&[&shop.version("v2")]);

    is_held_for("Prometheus warned: store eu-1 is down");
    *envelope.lock().unwrap() = json!({"isPartial": true});
    is_held_for("Prometheus answered from part of its data");
    *envelope.lock().unwrap() =
        json!({"isPartial": false, "warnings": [], "infos": ["metric might not be a counter"]});
    w.serves("shop", [("shop-v2", 100)]);
}
