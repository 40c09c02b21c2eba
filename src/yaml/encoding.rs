//! From bytes to text, and back for the commands that edit a file.

use std::borrow::Cow;

use super::MAX_FILE_BYTES;
use crate::model::fault::{Fault, Position};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Utf8,
    Utf8WithBom,
    Utf16Le,
    Utf16Be,
}

impl Encoding {
    pub fn encode(self, text: &str) -> Vec<u8> {
        let units = || std::iter::once(0xfeff).chain(text.encode_utf16());
        match self {
            Self::Utf8 => text.into(),
            Self::Utf8WithBom => format!("\u{feff}{text}").into(),
            Self::Utf16Le => units().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16Be => units().flat_map(u16::to_be_bytes).collect(),
        }
    }
}

/// The file's text, without its byte order mark.
pub fn decode<'a>(file: &str, bytes: &'a [u8]) -> Result<(Cow<'a, str>, Encoding), Fault> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Fault::in_file(
            file,
            format!("the file is over the limit of {} MiB", MAX_FILE_BYTES >> 20),
            "split it, or list it in .stackpullignore",
        ));
    }
    let (text, encoding) = match bytes {
        [0xff, 0xfe, rest @ ..] => (utf16(rest, u16::from_le_bytes), Encoding::Utf16Le),
        [0xfe, 0xff, rest @ ..] => (utf16(rest, u16::from_be_bytes), Encoding::Utf16Be),
        [0xef, 0xbb, 0xbf, rest @ ..] => (utf8(rest), Encoding::Utf8WithBom),
        _ => (utf8(bytes), Encoding::Utf8),
    };
    text.map(|text| (text, encoding)).map_err(|at| Fault {
        position: Some(at),
        ..Fault::in_file(
            file,
            "the bytes here are not valid text",
            "save the file as UTF-8",
        )
    })
}

fn utf8(bytes: &[u8]) -> Result<Cow<'_, str>, Position> {
    std::str::from_utf8(bytes)
        .map(Cow::Borrowed)
        .map_err(|error| end_of(&String::from_utf8_lossy(&bytes[..error.valid_up_to()])))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<Cow<'static, str>, Position> {
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| end_of(&text))?);
    }
    match odd {
        [] => Ok(text.into()),
        _ => Err(end_of(&text)),
    }
}

/// The position of whatever follows `text`.
pub(super) fn end_of(text: &str) -> Position {
    advance(Position { line: 1, column: 1 }, text)
}

pub(super) fn advance(from: Position, text: &str) -> Position {
    text.chars().fold(from, |at, c| match c {
        '\n' => Position {
            line: at.line + 1,
            column: 1,
        },
        _ => Position {
            column: at.column + 1,
            ..at
        },
    })
}
