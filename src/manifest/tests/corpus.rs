//! YAML's corners, with the values that kubectl gives them, and the limits.

use serde_json::Value;

use super::{THING, assert_fault, bodies, faults, kubectl};
use crate::manifest::read;
use crate::yaml::{Encoding, MAX_FILE_BYTES};

/// What follows `v: `, and its value in JSON.
const CORPUS: &[(&str, &str)] = &[
    (
        "[0644, 0o644, 089, -010, 0x1F, -0x1f, 0b11, +1, -0, 1_000]",
        "[420,420,89,-8,31,-31,3,1,0,1000]",
    ),
    (
        "[yes, No, ON, off, y, N, yEs, tRUE]",
        r#"[true,false,true,false,true,false,"yEs","tRUE"]"#,
    ),
    (
        "[1e3, 1.0, 1.10, .5, 5., +.5, 1_0.5, .5_0, -0.0]",
        "[1000,1,1.1,0.5,5,0.5,10.5,0.5,0]",
    ),
    (
        "[1234e56, 1234e567, 9223372036854775807]",
        r#"[1.234e59,"1234e567",9223372036854775807]"#,
    ),
    (
        "[12:30, 2024-01-02, 2024-01-02T10:00:00Z, 1.2.3]",
        r#"["12:30","2024-01-02","2024-01-02T10:00:00Z","1.2.3"]"#,
    ),
    (
        "[_1, 0x, 1e, +inf, -nan, ._5, <<, =, 500m]",
        r#"["_1","0x","1e","+inf","-nan","._5","<<","=","500m"]"#,
    ),
    (
        "[~, Null, nULL, '', '~', \"1\"]",
        r#"[null,null,"nULL","","~","1"]"#,
    ),
    (
        "[!!str 1, !!int '1', !!float 1, !!binary aGk=, !x 1, ! 1]",
        r#"["1",1,1,"hi","1","1"]"#,
    ),
    (
        "{on: a, 1.10: b, 0x10: c, 1e10: d, 1.23456789012: e, 'off': f}",
        r#"{"true":"a","1.1":"b","16":"c","1e+10":"d","1.2345679":"e","off":"f"}"#,
    ),
    (
        "[&d {a: 1, b: 1}, {<<: *d, a: 2}, {a: 2, <<: *d}]",
        r#"[{"a":1,"b":1},{"a":2,"b":1},{"a":1,"b":1}]"#,
    ),
    (
        "{<<: [{a: 1}, {a: 2, b: 2}], '<<': x}",
        r#"{"a":1,"b":2,"<<":"x"}"#,
    ),
    ("[&a 1, *a, &a 2, *a]", "[1,1,2,2]"),
    (
        "[a:b, c: d, {e}, f, ]",
        r#"["a:b",{"c":"d"},{"e":null},"f"]"#,
    ),
    ("[apply, -f, -]", r#"["apply","-f","-"]"#),
    (
        "[é, -, [-], {a: -}, {-, b: -,}, &d -, *d, _, --, a -, '-,', \"[-]\"] # [-]",
        r#"["é","-",["-"],{"a":"-"},{"-":null,"b":"-"},"-","-","_","--","a -","-,","[-]"]"#,
    ),
    (
        "\n  a: [-]\n  b: |\n    [-]\n  c: -,",
        r#"{"a":["-"],"b":"[-]\n","c":"-,"}"#,
    ),
    ("\n  w: [\n  a\n]", r#"{"w":["a"]}"#),
    ("[\n  a, # one\n  b # two\n]", r#"["a","b"]"#),
    ("\n  w:\t1\t# tabs", r#"{"w":1}"#),
    ("\"a\nb\"", r#""a b""#),
    ("a\n  b\n\n  c # d", r#""a b\nc""#),
    ("a#b", r#""a#b""#),
    ("'it''s'", r#""it's""#),
    (
        r#""\e\x41\u00e9\N\_\0 \
      b""#,
        r#""\u001bAé\u0085\u00a0\u0000 b""#,
    ),
    ("|\n  a\n   b\n\n  # c\n\n", r#""a\n b\n\n# c\n""#),
    ("|+\n  a\n\n", r#""a\n\n\n""#),
    (">-\n  a\n  b\n\n  c\n   d", r#""a b\nc\n d""#),
    ("|2\n    a\n  \tb", r#""  a\n\tb\n""#),
    ("|\r\n  a\r\n  b\r", r#""a\nb\n""#),
    ("|\n  ---\n  {{ x }}", r#""---\n{{ x }}\n""#),
    ("|", r#""""#),
    ("\n- a\n-\n- - b", r#"["a",null,["b"]]"#),
    ("\n  ? a\n  : b", r#"{"a":"b"}"#),
];

fn corpus() -> (String, Vec<Value>) {
    let text = CORPUS
        .iter()
        .map(|(yaml, _)| format!("---\n{THING}v: {yaml}\n"));
    let values = CORPUS
        .iter()
        .map(|(_, json)| serde_json::from_str(json).unwrap());
    (text.collect(), values.collect())
}

fn assert_corpus(objects: &[Value]) {
    assert_eq!(objects.len(), CORPUS.len());
    for ((object, wanted), (yaml, _)) in objects.iter().zip(corpus().1).zip(CORPUS) {
        assert_eq!(object["v"], wanted, "{yaml}");
    }
}

#[test]
fn the_corpus_is_read_in_every_encoding() {
    for encoding in [
        Encoding::Utf8,
        Encoding::Utf8WithBom,
        Encoding::Utf16Le,
        Encoding::Utf16Be,
    ] {
        assert_corpus(&bodies(encoding.encode(&corpus().0)));
    }
}

#[test]
fn kubectl_agrees_with_the_corpus() {
    if let Some(objects) = kubectl(&corpus().0) {
        assert_corpus(&objects);
    }
}

#[test]
fn a_block_at_the_end_of_the_file_gets_its_line_end_as_in_kubectl() {
    assert_eq!(bodies(format!("{THING}v: |\n  a"))[0]["v"], "a\n");
}

#[test]
fn empty_documents_are_passed_over() {
    assert_eq!(
        bodies(format!(
            "# a\n---\n---\n{THING}--- # b\n\n---\nnull\n---\n{THING}...\n"
        ))
        .len(),
        2
    );
    assert!(bodies("").is_empty());
}

#[test]
fn json_may_have_tabs_surrogates_and_several_objects() {
    let object = "{\n\t\"apiVersion\":\"a.b/v1\",\"kind\":\"T\",\n\t\"metadata\":{\"name\":\"a\"},\"v\":\"\\ud83d\\ude00\\/\u{7f}\"\n}";
    let found = bodies(format!("{object}{object}\n{object}"));
    assert_eq!(found.len(), 3);
    assert_eq!(found[2]["v"], "😀/\u{7f}");
    assert_fault(
        format!("{object}\n{}", object.replace("\"a\"}", "1}")),
        "f.yaml:7:21:",
    );
}

#[test]
fn what_has_no_clear_meaning_is_refused_with_its_place() {
    for (yaml, wanted) in [
        (".inf", "4:4: `v` is a number that JSON cannot hold"),
        ("{{ .Values.x }}", "4:4: `v` holds an unfilled placeholder"),
        ("{{{X}}}", "4:4: `v` holds an unfilled placeholder"),
        ("{{ x }}-a", "unfilled template"),
        ("{~: a}", "4:4: `v` has a key that is null"),
        ("{<<: 1}", "merges something other than a map"),
        ("!!int a", "does not fit"),
        ("[?a]", "starts with ? or !"),
        ("[!a, b]", "starts with ? or !"),
        ("*nowhere", "4:4: a value that starts with *"),
        ("&a [*a]", "inside its own anchor"),
        ("\n\tw: 1", "does not allow a tab"),
        ("a\n\tw: 1", "5:1: YAML does not allow a tab"),
        ("a\u{1}", "4:5: YAML does not allow this invisible"),
        ("a: b", "4:5: a colon cannot"),
        ("1\n<<<<<<< HEAD\n", "5:1: the file has a merge conflict"),
        ("1\nw:\u{a0}2\nx: 3", "5:3: this looks like a space"),
        ("1\n```", "5:1: this is a code fence"),
        ("1\n// a note\nw: 2", "5:1: neither YAML nor JSON has //"),
        ("1\nv: 2", "5:1: `v` is written twice, here and on line 4"),
    ] {
        assert_fault(format!("{THING}v: {yaml}\n"), wanted);
    }
    assert_fault(
        [THING.as_bytes(), b"v: caf\xe9\n"].concat(),
        "4:7: the bytes here",
    );
}

#[test]
fn a_syntax_error_spoils_the_whole_file_and_later_ones_are_found_too() {
    let text = format!("{THING}---\na: b: c\n---\n{THING}---\na: \"b\n");
    assert!(read("f.yaml", text.as_bytes()).documents.is_empty());
    let found = faults(text);
    assert!(
        found.len() == 2 && found[0].starts_with("f.yaml:5:") && found[1].starts_with("f.yaml:11:"),
        "{found:?}"
    );
}

#[test]
fn nesting_stops_at_128_also_through_aliases() {
    let nested = |depth, inner| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(bodies(format!("{THING}v: {}", nested(127, "1")))[0]["v"].is_array());
    for depth in [128, 100_000] {
        assert_fault(
            format!("{THING}v: {}", nested(depth, "1")),
            "more than 128 deep",
        );
    }
    assert_fault(
        format!(
            "{THING}v: &a {}\nw: {}",
            nested(100, "1"),
            nested(100, "*a")
        ),
        "more than 128 deep",
    );
}

#[test]
fn aliases_may_be_many_but_not_explode() {
    assert_eq!(
        bodies(format!(
            "{THING}a: &a {{b: c}}\nv: [{}]",
            "*a,".repeat(5000)
        ))[0]["v"][4999]["b"],
        "c"
    );
    let level = |n: usize| format!("a{}: &a{0} [{}]\n", n + 1, format!("*a{n},").repeat(9));
    assert_fault(
        format!(
            "{THING}a0: &a0 x\n{}",
            (0..9).map(level).collect::<String>()
        ),
        "aliases expand",
    );
    assert_fault(
        format!(
            "{THING}a: &a {}\nv: [{}]",
            "x".repeat(20_000),
            "*a,".repeat(1000)
        ),
        "aliases expand",
    );
}

#[test]
fn a_file_over_the_limit_is_refused_unread() {
    assert_fault(vec![b'#'; MAX_FILE_BYTES + 1], "over the limit of 16 MiB");
}
