//! Files that are committed, and that tests make from the code.

/// With `UPDATE_GENERATED` set, it writes the file first.
#[track_caller]
pub fn assert_current(file: &str, wanted: &str) {
    let path = format!("{}/{file}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(&path, wanted).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == wanted;
    assert!(
        is_current,
        "{file} is stale: run `UPDATE_GENERATED=1 cargo test --lib current`"
    );
}
