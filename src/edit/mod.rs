//! What `traffic`, `pin` and `init` write. Pure: text in, text out.

pub mod convert;
mod editor;
pub mod moving;
pub mod overlay;
pub mod pin;
pub mod traffic;

pub use editor::Editor;
