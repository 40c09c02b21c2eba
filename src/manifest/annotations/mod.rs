//! The annotations of Wave, Reloader and kubernetes-secret-generator.

pub mod recipe;
pub mod reloader;
pub mod wave;

use super::Report;

/// Reports a fault of one annotation.
fn refuse(report: &mut Report<'_>, annotation: &str, message: &str, remedy: &str) {
    let pointer = format!("/metadata/annotations/{}", annotation.replace('/', "~1"));
    report.add_once(&pointer, format!("`{annotation}` {message}"), remedy);
}
