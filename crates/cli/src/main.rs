mod check;
mod client;
mod config;
mod demo;
mod listen;
mod load;
mod notify;
mod peers;
mod process;
mod reload;
mod replay;
mod serve;
mod sim;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};
use stillup_shell::LevelFilter;

use crate::config::Config;

/// Tells which field devices are alive, since when, and why not.
#[derive(Parser)]
#[command(name = "stillup", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Watch a small simulated farm fail and recover
    Demo {
        /// Where the page and the API listen. By default 127.0.0.1:8080, or a free port if that is taken
        #[arg(long, value_name = "ADDR")]
        http: Option<SocketAddr>,
    },
    /// Run the aggregator
    Serve(ConfigFile),
    /// Validate a configuration, and print each profile's detection time
    Check {
        /// Also try the broker, Redis and the database, and name the cause of each failure
        #[arg(long)]
        connect: bool,
        #[command(flatten)]
        file: ConfigFile,
    },
    /// Print live traffic, and what the aggregator would make of each message
    Listen {
        #[command(flatten)]
        options: listen::Options,
        #[command(flatten)]
        file: ConfigFile,
    },
    /// List, show, change and import devices
    Devices {
        #[command(subcommand)]
        command: client::devices::Command,
        #[command(flatten)]
        api: client::Options,
    },
    /// List and acknowledge incidents
    Incidents {
        #[command(subcommand)]
        command: Option<client::incidents::Command>,
        #[command(flatten)]
        filter: client::incidents::Filter,
        #[command(flatten)]
        api: client::Options,
    },
    /// Print transitions as they happen
    Watch {
        #[command(flatten)]
        filter: client::watch::Filter,
        #[command(flatten)]
        api: client::Options,
    },
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Simulate fields on weak networks
    #[command(subcommand)]
    Sim(sim::Command),
    /// Score a setting on a trace of real arrival times
    Replay(replay::Options),
    /// Try the notifiers
    #[command(subcommand)]
    Notify(Notify),
}

#[derive(Subcommand)]
enum Notify {
    /// Send a sample alert, and print each service's answer
    Test {
        /// Only this notifier
        name: Option<String>,
        #[command(flatten)]
        file: ConfigFile,
    },
}

#[derive(Args)]
struct ConfigFile {
    /// Without one: an embedded broker and SQLite, on loopback
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

fn main() -> ExitCode {
    process::return_large_blocks();
    match Cli::parse().command {
        Command::Demo { http } => {
            stillup_shell::run_logging(LevelFilter::ERROR, || block_on(demo::run(http)))
        }
        Command::Sim(command) => {
            stillup_shell::run_logging(LevelFilter::ERROR, || sim::run(command))
        }
        Command::Devices { command, api } => {
            stillup_shell::run(|| client::devices::run(&api.connect()?, command))
        }
        Command::Incidents { command, filter, api } => stillup_shell::run(|| {
            client::incidents::run(
                &api.connect()?,
                command.unwrap_or(client::incidents::Command::List(filter)),
            )
        }),
        Command::Watch { filter, api } => {
            stillup_shell::run(|| client::watch::run(&api.connect()?, &filter))
        }
        Command::Completions { shell } => stillup_shell::run(|| {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "stillup", &mut script);
            stillup_shell::print(String::from_utf8_lossy(&script))
        }),
        Command::Replay(options) => stillup_shell::run(|| replay::run(options)),
        Command::Notify(Notify::Test { name, file }) => {
            stillup_shell::run(|| notify::test(&Config::load(file.config)?, name.as_deref()))
        }
        Command::Serve(file) => {
            stillup_shell::run(|| block_on(serve::run(Config::load(file.config)?)))
        }
        Command::Check { connect, file } => stillup_shell::run(|| {
            let config = Config::load(file.config)?;
            check::run(&config)?;
            if connect { block_on(check::connect(&config)) } else { Ok(()) }
        }),
        Command::Listen { options, file } => {
            stillup_shell::run(|| block_on(listen::run(Config::load(file.config)?, options)))
        }
    }
}

fn block_on(command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(command);
    // A notifier that does not answer must not hold up the exit.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    outcome
}
