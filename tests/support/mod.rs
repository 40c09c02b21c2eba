//! What the tests that need a cluster have in common. docs/testing.md shows how they use it.

// Each test binary uses a part of this, and a helper that fails is a test that fails.
#![allow(dead_code, unused_imports, unused_macros)]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod agent;
mod api;
mod api_proxy;
mod audit;
mod cluster;
mod companions;
mod faults;
mod git_server;
mod http;
mod install;
mod manifest;
mod predecessors;
mod registry;
mod repo;
mod skip;
mod stacks;
mod wait;
mod world;

pub use agent::{Agent, AgentBuilder};
pub use api::{Kind, Kind::*, items, name, text};
pub use api_proxy::{ApiProxy, Call, Verdict};
pub use audit::Request;
pub use cluster::Cluster;
pub use companions::budget;
pub use faults::Gateway;
pub use git_server::{GitServer, Mood};
pub use http::{Answer, Load, get};
pub use manifest::{Manifest, claim, config_map, ingress_spec, object, secret, service, workload};
pub use registry::{Registry, chart_file};
pub use repo::{output_of, path_with_tools};
pub use serde_json::{Value, json};
pub use skip::skip;
pub use wait::{assert_has, eventually, eventually_eq, eventually_some};
pub use world::World;

/// A [`World`] on the shared control plane. Where there is none, the test ends here and says so.
macro_rules! control_plane {
    () => {
        match $crate::support::Cluster::shared_control_plane() {
            Some(cluster) => $crate::support::World::new(cluster),
            None => return,
        }
    };
}

/// A [`World`] where pods run and a Gateway routes. Where there is none, as above.
macro_rules! real_node {
    () => {
        match $crate::support::Cluster::real_node() {
            Some(cluster) => $crate::support::World::new(cluster),
            None => return,
        }
    };
}

pub(crate) use {control_plane, real_node};

pub const STACKPULL: &str = env!("CARGO_BIN_EXE_stackpull");
pub const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
