//! libgit2's process-wide settings, and what git2 does not wrap. With `malloc.rs`, the only unsafe code that we have.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::sync::Once;

use super::{access, http, ssh};

/// Above the 100 MiB that GitHub lets a file have.
const MAX_OBJECT_BYTES: usize = 128 << 20;

thread_local! {
    pub static EXPECTS_A_PANIC: Cell<bool> = const { Cell::new(false) };
    static REFUSED_BYTES: Cell<Option<usize>> = const { Cell::new(None) };
}

/// `git_allocator`. To apply a delta, libgit2 holds its base and its result in memory. Its own
/// limit is checked only once the base is read, and also refuses what a fetch streams to the disk.
#[repr(C)]
struct Allocator {
    malloc: unsafe extern "C" fn(usize, *const c_char, c_int) -> *mut c_void,
    realloc: unsafe extern "C" fn(*mut c_void, usize, *const c_char, c_int) -> *mut c_void,
    free: unsafe extern "C" fn(*mut c_void),
}

unsafe extern "C" fn malloc(size: usize, file: *const c_char, line: c_int) -> *mut c_void {
    // SAFETY: from null, `realloc` allocates.
    unsafe { realloc(std::ptr::null_mut(), size, file, line) }
}

unsafe extern "C" fn realloc(
    old: *mut c_void,
    size: usize,
    _: *const c_char,
    _: c_int,
) -> *mut c_void {
    if size > MAX_OBJECT_BYTES {
        REFUSED_BYTES.set(Some(size));
        return std::ptr::null_mut();
    }
    // SAFETY: `old` is null or from the C library, which libgit2's default allocator uses too.
    unsafe { libc::realloc(old, size) }
}

/// Why libgit2 has just failed on this thread, if it was for the size of an object. Its own
/// message may be "missing delta bases".
pub fn too_large() -> Option<String> {
    let (size, limit) = (REFUSED_BYTES.take()?, MAX_OBJECT_BYTES >> 20);
    Some(format!(
        "it takes an object of {} MiB, and none over {limit} MiB is read into memory",
        size.div_ceil(1 << 20)
    ))
}

/// The remedy for `too_large`.
pub const WITHOUT_DELTAS: &str = "have Git store large files without deltas: in that repository, \
    run `git config core.bigFileThreshold 100m` and `git repack -adf`";

/// Sets libgit2's process-wide options. Call it before anything else of git2.
pub fn configure() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        git2::opts::enable_caching(false);
        // A pack is verified when it is fetched, and zlib's checksum finds later damage.
        git2::opts::strict_hash_verification(false);
        let silence = access::SILENCE.as_millis() as i32;
        // SAFETY: these write C globals without a lock. Every way into this module passes
        // through the `Once` first, so no other thread is in libgit2 yet.
        let results = unsafe {
            [
                git2::opts::set_server_connect_timeout_in_milliseconds(silence),
                git2::opts::set_server_timeout_in_milliseconds(silence),
                git2::opts::set_mwindow_size(1 << 19),
                git2::opts::set_mwindow_mapped_limit(4 << 20),
                // A mounted volume often belongs to another user. The check guards against
                // hooks and configured commands, and we run none.
                git2::opts::set_verify_owner_validation(false),
                git2::opts::set_extensions(&[super::refs::EXTENSION]),
                git2::transport::register("http", http::transport),
                git2::transport::register("https", http::transport),
                git2::transport::register("ssh", ssh::transport),
            ]
        };
        let allocator = Allocator {
            malloc,
            realloc,
            free: libc::free,
        };
        let option = libgit2_sys::GIT_OPT_SET_ALLOCATOR as c_int;
        // SAFETY: as above. The option takes a pointer to this struct, and copies it.
        unsafe { libgit2_sys::git_libgit2_opts(option, &raw const allocator) };
        for error in results.into_iter().filter_map(Result::err) {
            tracing::warn!("libgit2 refused an option: {}", error.message());
        }
    });
}

/// None if it is not UTF-8: git2 panics at someone else's oddly named branch.
pub fn name<'a>(head: &'a git2::RemoteHead) -> Option<&'a str> {
    EXPECTS_A_PANIC.set(true);
    let name = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| head.name()));
    EXPECTS_A_PANIC.set(false);
    name.ok()
}
