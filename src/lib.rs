//! stackpull, a GitOps agent for Kubernetes. The command line is the product's interface;
//! `docs/architecture.md` maps the modules.

mod agent;
mod cli;
mod cluster;
mod edit;
mod engine;
#[cfg(test)]
mod generated;
mod install;
#[cfg(test)]
mod layers;
mod manifest;
mod model;
mod notify;
mod plan;
mod release;
mod report;
#[cfg(test)]
mod simulation;
mod sops;
mod source;
mod yaml;

/// Runs the `stackpull` command with this process's arguments.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
