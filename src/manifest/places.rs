//! Where each value of a document was written, in two or three bytes a value.
//!
//! No path is stored. The positions follow the body's own order, depth first, so a look-up counts
//! its way through the body. That is slow, and only faults need it.

use serde_json::Value;

use crate::model::{Position, items, members};
use crate::yaml::{Node, steps};

/// Pairs of varints: lines below the document's first, and the column.
#[derive(Clone, Debug, Default)]
pub struct Places {
    first_line: u32,
    encoded: Box<[u8]>,
}

impl Places {
    /// Values that `node` lacks, such as normalised ones, get their parent's position.
    pub fn new(body: &Value, node: &Node) -> Self {
        let mut encoded = Vec::new();
        encode(body, Some(node), node.at, node.at.line, &mut encoded);
        Self {
            first_line: node.at.line,
            encoded: encoded.into(),
        }
    }

    pub fn find(&self, body: &Value, pointer: &str) -> Option<Position> {
        let (mut value, mut index) = (body, 0);
        for step in steps(pointer) {
            let rank = match value {
                Value::Array(list) => step.parse().ok().filter(|rank| *rank < list.len()),
                _ => members(value).position(|(key, _)| *key == step),
            };
            let Some((rank, child)) =
                rank.and_then(|rank| Some((rank, children(value).nth(rank)?)))
            else {
                break;
            };
            index += 1 + children(value).take(rank).map(count).sum::<usize>();
            value = child;
        }
        let mut numbers = self
            .encoded
            .split_inclusive(|byte| byte & 0x80 == 0)
            .skip(2 * index)
            .map(|bytes| {
                bytes
                    .iter()
                    .rfold(0, |n, byte| n << 7 | u32::from(byte & 0x7f))
            });
        Some(Position {
            line: self.first_line.wrapping_add(numbers.next()?),
            column: numbers.next()?,
        })
    }
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    items(value)
        .iter()
        .chain(members(value).map(|(_, member)| member))
}

fn count(value: &Value) -> usize {
    1 + children(value).map(count).sum::<usize>()
}

fn encode(value: &Value, node: Option<&Node>, at: Position, first_line: u32, out: &mut Vec<u8>) {
    // Wrapping, since an item of a List may use an anchor from the lines above it.
    for mut number in [at.line.wrapping_sub(first_line), at.column] {
        while number >= 0x80 {
            out.push(number as u8 | 0x80);
            number >>= 7;
        }
        out.push(number as u8);
    }
    for (index, item) in items(value).iter().enumerate() {
        let child = node.and_then(|node| node.items().get(index));
        encode(
            item,
            child,
            child.map_or(at, |child| child.at),
            first_line,
            out,
        );
    }
    for (key, member) in members(value) {
        let place = node.and_then(|node| node.place_of(key));
        encode(
            member,
            node.and_then(|node| node.get(key)),
            place.unwrap_or(at),
            first_line,
            out,
        );
    }
}
