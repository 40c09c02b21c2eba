//! The annotations of Wave, Reloader and kubernetes-secret-generator, and the making of secret values.
//! Only `values` and `rsa` are not pure: they draw on the system's random source.

pub mod recipe;
pub mod reloader;
mod rsa;
pub mod values;
pub mod wave;

use crate::manifest::Report;

/// Reports a fault of one annotation.
fn refuse(report: &mut Report<'_>, annotation: &str, message: &str, remedy: &str) {
    let pointer = format!("/metadata/annotations/{}", annotation.replace('/', "~1"));
    report.add_once(&pointer, format!("`{annotation}` {message}"), remedy);
}

#[cfg(test)]
mod tests;
