//! stackpull, a GitOps agent for Kubernetes. The command line is the product's interface;
//! `docs/architecture.md` maps the modules.

mod agent;
mod cli;
mod cluster;
mod crds;
mod edit;
mod fault;
#[cfg(test)]
mod generated;
mod install;
mod json;
mod manifest;
mod marks;
mod names;
mod notify;
mod plan;
mod release;
mod report;
mod runtime;
mod secrets;
mod sops;
mod source;
mod time;
mod weights;

/// Runs the `stackpull` command with this process's arguments.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
