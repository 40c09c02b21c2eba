//! From bytes to text, and back for the commands that edit a file.

use std::borrow::Cow;

use super::MAX_FILE_BYTES;
use crate::model::{Fault, Position};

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
    let (text, found, has_errors) = encoding_rs::UTF_8.decode(bytes);
    if has_errors {
        return Err(Fault {
            position: text.split(char::REPLACEMENT_CHARACTER).next().map(end_of),
            ..Fault::in_file(
                file,
                "the bytes here are not valid text",
                "save the file as UTF-8",
            )
        });
    }
    let encoding = match found.name() {
        "UTF-16LE" => Encoding::Utf16Le,
        "UTF-16BE" => Encoding::Utf16Be,
        _ if text.len() < bytes.len() => Encoding::Utf8WithBom,
        _ => Encoding::Utf8,
    };
    Ok((text, encoding))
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
