use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::manifest::ConfigData;
use crate::manifest::annotations::recipe::Recipe;
use crate::plan::base::ValuesToGenerate;

fn recipe(annotations: &[(&str, &str)]) -> Option<Recipe> {
    let full = |(name, value): &(&str, &str)| {
        (
            format!("secret-generator.v1.mittwald.de/{name}"),
            value.to_string(),
        )
    };
    let annotations: BTreeMap<_, _> = annotations.iter().map(full).collect();
    Recipe::read(&annotations, &ConfigData::default()).ok()?
}

fn try_fill(annotations: &[(&str, &str)], live: &Value) -> Result<Value, String> {
    let recipe = recipe(annotations).unwrap();
    let order = ValuesToGenerate {
        from_cluster: Default::default(),
        kept: recipe.keys.clone(),
        renewed: Default::default(),
        recipe: Some(recipe),
    };
    let mut object = json!({});
    order.fill(&mut object, live).map(|_| object)
}

fn fill(annotations: &[(&str, &str)], live: &Value) -> Value {
    try_fill(annotations, live).unwrap()
}

fn bytes(secret: &Value, key: &str) -> Vec<u8> {
    BASE64_STANDARD
        .decode(secret["data"][key].as_str().unwrap())
        .unwrap()
}

fn text(secret: &Value, key: &str) -> String {
    String::from_utf8(bytes(secret, key)).unwrap()
}

#[test]
fn strings_have_their_length_and_alphabet() {
    for (length, encoding, pattern) in [
        ("40", "base64", "^[A-Za-z0-9+/]{40}$"),
        ("1", "base64", "^[A-Za-z0-9+/]$"),
        ("32B", "base64", "^[A-Za-z0-9+/]{43}=$"),
        ("300", "base64url", "^[A-Za-z0-9_-]{300}$"),
        ("21", "base32", "^[A-Z2-7]{21}$"),
        ("16b", "hex", "^[0-9a-f]{32}$"),
        ("7", "hex", "^[0-9a-f]{7}$"),
    ] {
        let annotations = [
            ("autogenerate", "a"),
            ("length", length),
            ("encoding", encoding),
        ];
        let value = text(&fill(&annotations, &Value::Null), "a");
        assert!(
            regex_lite::Regex::new(pattern).unwrap().is_match(&value),
            "{value} for {pattern}"
        );
    }
    let raw = fill(
        &[("autogenerate", "a, b"), ("encoding", "raw")],
        &Value::Null,
    );
    assert_eq!(bytes(&raw, "a").len(), 40);
    assert_ne!(bytes(&raw, "a"), bytes(&raw, "b"));
}

#[test]
fn faulty_recipes_are_refused() {
    for annotations in [
        &[("autogenerate", "a,a")][..],
        &[("autogenerate", "a,")],
        &[("autogenerate", "a"), ("length", "0")],
        &[("autogenerate", "a"), ("length", "99999999999999999999")],
        &[("autogenerate", "a"), ("encoding", "base58")],
        &[("autogenerate", "a"), ("type", "ssh-keypair")],
        &[("type", "ssh-keypair"), ("length", "40")],
        &[
            ("type", "basic-auth"),
            ("length", "37B"),
            ("encoding", "hex"),
        ],
        &[("type", "basic-auth"), ("basic-auth-username", "a:b")],
        &[("type", "password")],
    ] {
        assert_eq!(recipe(annotations), None, "{annotations:?}");
    }
}

#[test]
fn regenerate_names_some_keys_or_stands_for_all() {
    let keys = |value| {
        let recipe = recipe(&[("autogenerate", "a,b"), ("regenerate", value)]).unwrap();
        Vec::from_iter(recipe.keys_to_regenerate()).concat()
    };
    assert_eq!(["true", "2", "b", "a, 2"].map(keys), ["ab", "ab", "b", "a"]);
}

#[test]
fn the_hash_of_basic_auth_follows_its_password() {
    let annotations = [("type", "basic-auth"), ("basic-auth-username", "ops")];
    let is_sound = |secret: &Value| {
        let auth = text(secret, "auth");
        bcrypt::verify(
            bytes(secret, "password"),
            auth.strip_prefix("ops:").unwrap(),
        )
        .unwrap()
    };
    let mut secret = fill(&annotations, &Value::Null);
    assert!(text(&secret, "auth").starts_with("ops:$2a$10$"));
    assert_eq!(fill(&annotations, &secret), secret);

    secret["data"]["password"] = BASE64_STANDARD.encode("by hand").into();
    let mended = fill(&annotations, &secret);
    assert_eq!(text(&mended, "password"), "by hand");
    assert!(is_sound(&mended));
}

#[test]
fn a_lost_public_key_is_rebuilt_and_a_private_one_never_replaced() {
    let annotations = [("type", "ssh-keypair"), ("length", "1024")];
    let pair = fill(&annotations, &Value::Null);
    let public = ssh_key::PublicKey::from_openssh(&text(&pair, "ssh-publickey")).unwrap();
    assert!(public.key_data().is_rsa());

    let half = json!({"data": {"ssh-privatekey": pair["data"]["ssh-privatekey"]}});
    assert_eq!(fill(&annotations, &half), pair);

    let cut = &text(&pair, "ssh-privatekey")[..200];
    let unknown = json!({"data": {"ssh-privatekey": BASE64_STANDARD.encode(cut)}});
    assert!(try_fill(&annotations, &unknown).is_err());
}
