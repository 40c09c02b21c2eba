use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::{Value, json};

use super::{SET, THING, bodies, kubectl};
use crate::manifest::read;
use crate::yaml::{Encoding, flow_yaml, to_yaml};

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(cases)
    }
}

/// Short runs of what means something to YAML.
fn text() -> impl Strategy<Value = String> {
    const PIECES: &[&str] = &[
        "a", "a", "b c", "é", "😀", "0", "1", "e", "x", ".", "_", "-", "+", " ", "  ", "\n", "\n",
        "\r", "\t", ":", ": ", "- ", "#", "'", "\"", "\\", ",", "[", "]", "{", "}", "?", "&a ",
        "*a", "!", "|", ">", "%", "@", "~", "<<", "---", "...", "/", "no", "null", ".inf", "\0",
        "\u{7f}", "\u{85}", "\u{a0}", "\u{2028}", "\u{feff}",
    ];
    prop::collection::vec(prop::sample::select(PIECES), 0..5).prop_map(|pieces| pieces.concat())
}

fn thing() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        1 => Just(Value::Null),
        1 => any::<bool>().prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        1 => any::<f64>().prop_filter("whole", |n| n.fract() != 0.0).prop_map(Value::from),
        8 => text().prop_map(Value::from),
        4 => (text(), text()).prop_map(|(a, b)| format!("a{a}\n{b}b\n").into()),
    ];
    let value = leaf.prop_recursive(4, 30, 6, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..6).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..6).prop_map(Value::from_iter),
        ]
    });
    value.prop_map(
        |v| json!({"apiVersion": "a.b/v1", "kind": "T", "metadata": {"name": "a"}, "v": v}),
    )
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn reformatting_never_changes_a_body(object in thing()) {
        let block = to_yaml(&object);
        let indented: String = block.lines().map(|line| format!("   {line}\n")).collect();
        for bytes in [
            Encoding::Utf16Le.encode(&block.replace('\n', "\r\n")),
            Encoding::Utf8WithBom.encode(&format!("# a\n---\n{indented}# b\n---\n")),
            flow_yaml(&object).into(),
            format!("{object:#}").into(),
            block.into(),
        ] {
            prop_assert_eq!(&bodies(bytes)[0], &object);
        }
    }

    #[test]
    fn no_bytes_make_the_reader_panic(bom in prop::sample::select(vec![&b""[..], b"\xff\xfe", THING.as_bytes()]), bytes: Vec<u8>, words in prop::collection::vec(text(), 0..12)) {
        read("f.yaml", &[bom, &bytes].concat());
        read("f.yaml", &[bom, words.concat().as_bytes()].concat());
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_damaged_file_is_whole_or_empty(edits in prop::collection::vec((0..SET.len(), 0..12usize, text()), 1..4)) {
        let mut bytes = SET.as_bytes().to_vec();
        for (at, length, text) in edits {
            bytes.splice(at.min(bytes.len())..(at + length).min(bytes.len()), text.bytes());
        }
        let manifest = read("f.yaml", &bytes);
        prop_assert!(manifest.faults.is_empty() || manifest.documents.is_empty());
        for document in manifest.documents {
            prop_assert!(document.fault("/spec/ingress/hosts/0", "", "").position.is_some());
        }
    }
}

#[test]
fn kubectl_reads_back_what_we_write() {
    let (mut runner, things) = (TestRunner::new(seeded(0)), thing());
    let mut objects: Vec<_> = (0..600)
        .map(|_| things.new_tree(&mut runner).unwrap().current())
        .collect();
    objects[0]["k".repeat(2000)] = json!({"a": [1e300, "b\nc"]});
    let text: String = objects
        .iter()
        .map(|object| format!("---\n{}", to_yaml(object)))
        .collect();
    for found in kubectl(&text).into_iter().chain([bodies(&text)]) {
        assert_eq!(found.len(), objects.len());
        for (found, object) in found.iter().zip(&objects) {
            assert_eq!(found, object, "{}", to_yaml(object));
        }
    }
}
