//! The one thread on which all calls over the network run.

pub fn block_on<T>(work: impl Future<Output = T>) -> Result<T, String> {
    choose_cryptography();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let runtime = runtime.map_err(|error| format!("cannot start: {error}"))?;
    let outcome = runtime.block_on(work);
    // A lookup of a host name may hang, and must not keep the process.
    runtime.shutdown_background();
    Ok(outcome)
}

pub fn choose_cryptography() {
    // Fails only if a provider is installed already.
    #[expect(
        deprecated,
        reason = "the other provider is a second large C library to build"
    )]
    drop(rustls::crypto::ring::default_provider().install_default());
}
