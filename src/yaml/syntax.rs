//! Syntax errors in a user's words. They quote nothing: a broken line may belong to a Secret.

use serde_saphyr::granit_parser::ErrorKind;

use super::MAX_NESTING;
use super::encoding::end_of;
use crate::model::Fault;

/// What is best named before parsing, since the parser would accept it or blame something else.
pub fn unwanted_text(file: &str, text: &str) -> Option<Fault> {
    let control = text.find(is_unprintable);
    let line_start = |mark: &str| {
        let mut found = text.match_indices(mark).map(|(at, _)| at);
        found.find(|at| *at == 0 || text[..*at].ends_with('\n'))
    };
    let (at, message, remedy) = match (control, line_start("<<<<<<< ")) {
        (Some(at), _) if text[at..].starts_with('\0') => (
            at,
            "the file has a NUL byte: it is binary, damaged, or UTF-16 without a byte order mark",
            "save it as UTF-8",
        ),
        (Some(at), _) => (
            at,
            "YAML does not allow this invisible control character",
            "delete it, or write it as an escape such as \\u001b inside double quotes",
        ),
        (None, Some(at)) => (
            at,
            "the file has a merge conflict",
            "resolve it, and delete the markers",
        ),
        (None, None) => return None,
    };
    Some(Fault {
        position: Some(end_of(&text[..at])),
        ..Fault::in_file(file, message, remedy)
    })
}

pub fn is_unprintable(c: char) -> bool {
    (c.is_control() && !matches!(c, '\t' | '\n' | '\r')) || matches!(c, '\u{fffe}' | '\u{ffff}')
}

pub fn too_deep() -> (String, &'static str) {
    (
        format!("maps and lists are nested more than {MAX_NESTING} deep"),
        "flatten them, or keep the data as text",
    )
}

/// What copying from a page or another language leaves behind, which the parser trips over up to
/// two lines later. Gives its line and column, both from 0, a message and a remedy.
pub fn leftover(
    text: &str,
    error_line: usize,
) -> Option<(usize, usize, &'static str, &'static str)> {
    let mut lines = text
        .lines()
        .enumerate()
        .take(error_line)
        .skip(error_line.saturating_sub(3));
    lines.find_map(|(number, line)| {
        let indent = line.chars().take_while(|c| *c == ' ').count();
        let is_odd_space = |c: char| c.is_whitespace() && !c.is_ascii();
        let spaces = line
            .chars()
            .zip(std::iter::once(' ').chain(line.chars()))
            .enumerate();
        let mut spaces =
            spaces.filter(|(at, (_, before))| *at == indent || matches!(before, ':' | '-'));
        if line.starts_with("```") {
            Some((
                number,
                0,
                "this is a code fence of Markdown, not YAML",
                "delete the line",
            ))
        } else if line[indent..].starts_with("// ") {
            Some((
                number,
                indent,
                "neither YAML nor JSON has // comments",
                "delete it, or start it with #",
            ))
        } else {
            let (column, _) = spaces.find(|(_, (c, _))| is_odd_space(*c))?;
            Some((
                number,
                column,
                "this looks like a space, but is a no-break or wide one",
                "retype it as an ordinary space",
            ))
        }
    })
}

/// The parser blames the plain value that a line indented with a tab seems to continue. Gives the
/// tab's line and column, both from 0.
pub fn tab_below(error: &ErrorKind, text: &str, error_line: usize) -> Option<(usize, usize)> {
    let mut below = text.lines().enumerate().skip(error_line);
    let tab = |line: &str| {
        line.find(|c| c != ' ')
            .filter(|at| line[*at..].starts_with('\t'))
    };
    matches!(error, ErrorKind::TabInPlainScalar)
        .then(|| below.find_map(|(number, line)| Some((number, tab(line)?))))?
}

/// The message and the remedy for an error on `line`.
pub fn explain(error: &ErrorKind, line: &str) -> (String, &'static str) {
    use ErrorKind as E;
    let (message, remedy) = match error {
        E::RecursionLimitExceeded => return too_deep(),
        _ if line.contains("{{") && line.contains("}}") => (
            "this line is not YAML, and looks like an unfilled template",
            "commit the rendered file, or list the template in .stackpullignore",
        ),
        E::TabNotAllowed
        | E::TabInBlockIndentation
        | E::TabAtBlockScalarStart
        | E::TabInIndentation
        | E::TabInPlainScalar => ("YAML does not allow a tab here", "indent with spaces"),
        E::UnclosedQuotedScalar | E::DocumentIndicatorInQuotedScalar => {
            ("a quote is never closed", "add the closing quote")
        }
        E::InvalidTrailingSingleQuotedScalar | E::InvalidTrailingDoubleQuotedScalar => (
            "text goes on after a closing quote",
            "quote the whole value, and check that each quote above is closed",
        ),
        E::UnknownQuotedScalarEscape | E::InvalidQuotedScalarHexEscape => (
            "this backslash starts no known escape",
            "double the backslash, or use single quotes",
        ),
        E::UnclosedFlowCollection { .. }
        | E::UnexpectedEofFlowSequence
        | E::UnexpectedEofFlowMapping
        | E::UnexpectedEofImplicitFlowMapping => (
            "a bracket is never closed",
            "close it, or put the value in quotes if it is text",
        ),
        E::MismatchedFlowCollectionEnd { .. } | E::MisplacedFlowCollectionEnd => (
            "the brackets do not match",
            "pair them, or put the value in quotes if it is text",
        ),
        E::ExpectedFlowMappingSeparator | E::ExpectedFlowSequenceSeparator => (
            "a comma or a closing bracket is missing before this",
            "add it",
        ),
        E::UnknownAnchor => (
            "a value that starts with * is an alias, and no anchor above it in this document has its name",
            "define the anchor first, or put the value in quotes if it is text",
        ),
        E::MappingValueNotAllowed | E::InvalidColonPlacement => (
            "a colon cannot start a value here",
            "check the indentation and the colon of this line and the one above, or quote a value that holds \": \"",
        ),
        E::SimpleKeyExpected | E::InvalidSimpleKey => (
            "a key here is not followed by a colon and a space",
            "write `key: value`, or indent the line if it continues the one above",
        ),
        E::ExpectedBlockMappingKey
        | E::ExpectedBlockSequenceEntry
        | E::BlockSequenceEntryNotAllowed
        | E::ExpectedDocumentStart
        | E::InvalidIndentation
        | E::InvalidBlockScalarIndent => (
            "this does not line up with the lines above",
            "give the keys of one map, and the dashes of one list, the same indentation",
        ),
        E::CommentNotSeparated => (
            "a comment touches the value before it",
            "put a space before the #",
        ),
        E::BomInsideDocument => (
            "there is a byte order mark inside a document, as when files are joined",
            "delete it",
        ),
        // The parser's own text for this one shows the character.
        E::UnexpectedCharacter { .. } => (
            "an unquoted value cannot start with this character",
            "put the value in quotes",
        ),
        other => {
            return (
                format!("this is not valid YAML: {other}"),
                "mend the line, or put the value in quotes if it is text",
            );
        }
    };
    (message.into(), remedy)
}
