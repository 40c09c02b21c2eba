//! YAML and JSON as kubectl reads them. No other module knows the parser.

mod dashes;
mod encoding;
mod node;
mod parse;
mod scalar;
mod syntax;
mod write;

pub use encoding::{Encoding, decode};
pub use node::{Body, Flaw, Member, Node, escape, steps};
pub use parse::{Merges, parse, parse_with};
pub use scalar::Scalar;
pub use write::{flow_yaml, to_yaml};

pub const MAX_FILE_BYTES: usize = 16 << 20;
pub const MAX_NESTING: usize = 128;
