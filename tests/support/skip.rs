//! For a test that lacks what it runs on.

use std::io::Write;

/// Says that the test is skipped. In CI, which has all that tests need, it fails instead.
pub fn skip(reason: &str) {
    let in_ci = std::env::var("CI").is_ok_and(|value| value == "true");
    assert!(!in_ci, "this test cannot run: {reason}");
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    // Not eprintln: the test harness hides that when a test does not fail.
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: {reason}");
}
