//! Keeps glibc's allocator from holding on to what reading Git has freed.
#![allow(unsafe_code)]

/// By default each thread has a heap of its own, and each heap stays at its own peak. The threads
/// here take turns with a large commit, so with one heap they share one peak.
pub fn share_one_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and has glibc's own lock.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        // Once set, it no longer rises. A buffer of this size then goes back to the system when it is freed.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}

/// glibc keeps what a thread has freed, and a large chart takes a hundred MiB for a moment.
pub fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and may be called from any thread.
    unsafe {
        libc::malloc_trim(0);
    }
}
