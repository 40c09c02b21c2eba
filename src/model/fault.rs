//! Something wrong in a user's repository: where it is, what it is, and how to mend it.

use std::fmt;
use std::sync::Arc;

/// A line and a column, both counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

/// A fault ends up in logs, events and status, so it never holds a value of a Secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fault {
    /// Relative to the repository's root.
    pub file: Arc<str>,
    pub position: Option<Position>,
    pub message: String,
    pub remedy: String,
}

impl Fault {
    /// A fault of a whole file or folder.
    pub fn in_file(file: &str, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            file: file.into(),
            position: None,
            message: message.into(),
            remedy: remedy.into(),
        }
    }

    /// A fault that no file has, such as that a set has left Git.
    pub fn nowhere(message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::in_file("", message, remedy)
    }

    /// `apps/shop.yaml:12:7`, or the file alone.
    pub fn place(&self) -> String {
        match self.position {
            Some(Position { line, column }) => format!("{}:{line}:{column}", self.file),
            None => self.file.to_string(),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.file.is_empty() {
            write!(f, "{}: ", self.place())?;
        }
        write!(f, "{}; {}", self.message, self.remedy)
    }
}
