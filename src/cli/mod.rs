//! The command line.

mod completions;
mod config;
mod excerpt;
mod git;
mod history;
mod init;
mod init_folders;
mod install;
mod live;
mod notify;
mod pin;
mod plan;
mod promote;
mod publish;
mod releases;
mod remote;
mod render;
mod rollback;
mod rollout_flags;
mod run;
mod schema;
mod set_file;
mod shape;
mod status;
mod traffic;
mod validate;
mod wait;
mod workspace;

use std::process::ExitCode;

use clap::{CommandFactory as _, FromArgMatches as _, Parser};

#[derive(Parser)]
#[command(name = "stackpull", version, about)]
enum Command {
    /// Keep the cluster at what is committed
    Run(Box<run::Run>),
    /// Report every fault of a folder or file, without a cluster
    Validate(validate::Validate),
    /// Print the objects that a folder or file converges to, with secret values masked
    Render(render::Render),
    /// Say what a change does to stacks and traffic, without a cluster
    Plan(plan::Plan),
    /// Show the StackSets of a cluster: their stacks, their traffic, and why they wait
    Status(status::Status),
    /// Wait until a commit serves (status 0) or has stalled (status 1)
    Wait(wait::Wait),
    /// List what a StackSet has released: images, commits, times and outcomes
    History(history::History),
    /// Give an earlier stack all traffic, until the template has its fix
    Rollback(rollback::Rollback),
    /// Give the template's stack all traffic
    Promote(promote::Promote),
    /// Change a StackSet's weights in its file
    Traffic(traffic::Traffic),
    /// Write a version from history into extraStacks
    Pin(pin::Pin),
    /// Turn a Deployment, an Argo Rollout or a Flagger Canary into a StackSet, or the objects of Flux and Argo CD into folders
    Init(init::Init),
    /// Print all that a cluster needs to run the agent, for kubectl apply
    Install(install::Install),
    /// Print the objects of one agent alone, for kubectl delete
    #[command(mut_args(install::for_removal))]
    Uninstall(install::Install),
    /// Print the CRDs, for kubectl apply
    Crds,
    /// Print the JSON Schema of a StackSet, for editors
    Schema,
    /// Print a completion script for a shell
    Completions(completions::Completions),
}

pub fn main() -> ExitCode {
    let matches = config::with_variables_and_file(Command::command()).get_matches();
    let outcome = match Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()) {
        Command::Run(run) => Ok(run.run()),
        Command::Crds => {
            workspace::print(&crate::install::crds::yaml()).map(|()| ExitCode::SUCCESS)
        }
        Command::Validate(validate) => validate.run(),
        Command::Render(render) => render.run(),
        Command::Plan(plan) => plan.run(),
        Command::Status(status) => status.run(),
        Command::Wait(wait) => wait.run(),
        Command::History(history) => history.run(),
        Command::Rollback(rollback) => rollback.run(),
        Command::Promote(promote) => promote.run(),
        Command::Traffic(traffic) => traffic.run(),
        Command::Pin(pin) => pin.run(),
        Command::Install(install) => install.run(),
        Command::Uninstall(install) => install.remove(),
        Command::Init(init) => init.run(),
        Command::Schema => schema::run(),
        Command::Completions(completions) => completions.run(Command::command()),
    };
    outcome.unwrap_or_else(|refusal| {
        eprintln!("error: {refusal}");
        ExitCode::FAILURE
    })
}
