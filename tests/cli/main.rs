//! The commands that need no cluster, run as a user runs them.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod after;
mod charts;
mod clones;
mod companions;
mod examples;
mod folder;
mod folder_file;
mod freeze;
#[allow(dead_code)]
#[path = "../support/git_server.rs"]
mod git_server;
mod history;
mod init;
mod init_application;
mod init_argo;
mod init_flagger;
mod init_flux;
mod install;
mod overlay;
mod pin;
mod plan;
mod push;
#[allow(dead_code)]
#[path = "../support/registry.rs"]
mod registry;
mod remote;
mod removal;
mod render;
#[allow(dead_code)]
#[path = "../support/repo.rs"]
mod repo;
mod rollback;
mod samples;
mod schema;
mod secrets;
#[path = "../support/skip.rs"]
mod skip;
mod sops;
#[path = "../support/sops.rs"]
mod sops_program;
mod traffic;
mod validate;
