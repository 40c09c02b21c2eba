//! `stackpull run` against a real API server and controllers. A stand-in plays the kubelet.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod after;
mod applying;
mod autoscaling;
mod bad_input;
mod charts;
mod checks;
mod client;
mod companions;
mod config;
mod connections;
mod drift;
mod emergency;
mod failover;
mod flags;
mod freeze;
mod generated;
mod git_access;
mod grpc;
mod guard;
mod handover;
mod health;
mod history;
mod ingress;
mod install;
mod leaks;
mod lifecycle;
mod metrics;
mod needs;
mod notifications;
mod objects;
mod on_call;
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
mod route_health;
mod routers;
mod services;
mod setup;
mod shared_fields;
mod silence;
mod sops;
#[path = "../support/sops.rs"]
mod sops_program;
mod source;
mod stages;
mod state;
mod status;
mod successors;
mod takeover;
mod takeover_services;
mod takeover_workloads;
mod upgrade;
mod verdicts;
mod wait;
mod watches;
