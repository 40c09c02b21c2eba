//! `stackpull run` with real pods, and real requests through a proxy. Run it with `make e2e`.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod broken;
mod charts;
mod companions;
mod crashes;
mod install;
mod recreate;
mod releases;
mod rig;
mod rollouts;
mod secrets;
mod successors;
mod takeover;
