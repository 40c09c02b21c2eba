//! `stackpull run` against a real API server and controllers. A stand-in plays the kubelet.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod applying;
mod autoscaling;
mod bad_input;
mod checks;
mod client;
mod config;
mod connections;
mod drift;
mod emergency;
mod failover;
mod flags;
mod generated;
mod git_access;
mod guard;
mod history;
mod ingress;
mod install;
mod leaks;
mod lifecycle;
mod metrics;
mod notifications;
mod objects;
mod once;
mod order;
mod other_kinds;
mod page;
mod prescaling;
mod previews;
mod programs;
mod protection;
mod pruning;
mod readiness;
mod receiver;
mod recreate;
mod rejections;
mod releases;
mod reloader;
mod replacing;
mod restarts;
mod rig;
mod rollouts;
mod routers;
mod setup;
mod shared_fields;
mod silence;
mod sops;
#[path = "../support/sops.rs"]
mod sops_program;
mod source;
mod status;
mod takeover;
mod takeover_services;
mod takeover_workloads;
mod upgrade;
mod wait;
mod watches;
