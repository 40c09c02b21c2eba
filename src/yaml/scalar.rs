//! What an unquoted word means. kubectl follows YAML 1.1 as go-yaml 2 has it, then goes through JSON.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text,
}

pub fn resolve(word: &str) -> Scalar {
    match word {
        "" | "~" | "null" | "Null" | "NULL" => Scalar::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Scalar::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Scalar::Bool(false)
        }
        ".nan" | ".NaN" | ".NAN" => Scalar::Float(f64::NAN),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Scalar::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Scalar::Float(f64::NEG_INFINITY),
        _ => number(word).unwrap_or(Scalar::Text),
    }
}

fn number(word: &str) -> Option<Scalar> {
    match word.as_bytes().first()? {
        b'0'..=b'9' | b'+' | b'-' => {
            let word = word.replace('_', "");
            integer(&word).or_else(|| float(&word))
        }
        // After a leading dot, an underscore counts only between two digits.
        b'.' => {
            let digit = |c: char| c.is_ascii_digit();
            word.match_indices('_')
                .all(|(at, _)| word[..at].ends_with(digit) && word[at + 1..].starts_with(digit))
                .then(|| float(&word.replace('_', "")))?
        }
        _ => None,
    }
}

fn integer(word: &str) -> Option<Scalar> {
    let unsigned = word.strip_prefix(['+', '-']).unwrap_or(word);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let size = u64::from_str_radix(digits, radix).ok()?;
    let sign = if word.starts_with('-') { -1 } else { 1 };
    match i64::try_from(sign * i128::from(size)) {
        Ok(number) => Some(Scalar::Integer(number)),
        Err(_) => (unsigned == word).then_some(Scalar::Float(size as f64)),
    }
}

/// `1234e567` overflows, and so stays text.
fn float(word: &str) -> Option<Scalar> {
    let number = word.parse::<f64>().ok()?;
    number.is_finite().then_some(Scalar::Float(number))
}

/// JSON has only text for keys: `on` becomes "true", and `1.10` becomes "1.1".
pub fn key_text(scalar: Scalar, written: &str) -> Option<String> {
    Some(match scalar {
        Scalar::Null => return None,
        Scalar::Bool(value) => value.to_string(),
        Scalar::Integer(value) => value.to_string(),
        Scalar::Float(value) => float_key(value as f32),
        Scalar::Text => written.to_owned(),
    })
}

/// Go's shortest `%g`, at 32 bits.
fn float_key(value: f32) -> String {
    let scientific = format!("{value:e}");
    let parts = scientific.split_once('e');
    match parts.map(|(digits, exponent)| (digits, exponent.parse().unwrap_or(0))) {
        Some((_, -4..6)) => value.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None if value.is_nan() => ".nan".into(),
        None if value < 0.0 => "-.inf".into(),
        None => ".inf".into(),
    }
}
