//! `tfmill serve status`, `reload`, `logs` and `stop`: the commands of the control socket, and where it is.
//!
//! The client sends one line of JSON, and reads lines of JSON until the server closes.

mod client;
mod listener;

use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
pub use client::send;
pub use listener::listen;
use serde::{Deserialize, Serialize};

use crate::observe::log::Level;
use crate::os;

#[derive(clap::Subcommand, Serialize, Deserialize)]
#[command(rename_all = "snake_case")]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum Command {
    /// Show a running server's models and versions
    Status {
        /// Print JSON
        #[arg(long)]
        #[serde(skip)]
        json: bool,
        #[command(flatten)]
        #[serde(skip)]
        address: Address,
    },
    /// Have it read its configuration and folders now, reopen its logs, and retry what failed
    Reload {
        #[command(flatten)]
        #[serde(skip)]
        address: Address,
    },
    /// Print its recent log, as one JSON record a line
    Logs {
        /// Go on printing records as they come
        #[arg(long, short)]
        follow: bool,
        /// Change the server's level, from now on
        #[arg(long)]
        level: Option<Level>,
        #[command(flatten)]
        #[serde(skip)]
        address: Address,
    },
    /// Have it finish the running requests and exit, as SIGTERM does, and wait until it has
    Stop {
        #[command(flatten)]
        #[serde(skip)]
        address: Address,
    },
}

#[derive(clap::Args, Default)]
#[command(rename_all = "snake_case")]
pub struct Address {
    /// The server's control socket [default: that of your only running server]
    #[arg(long, value_name = "PATH")]
    control_socket: Option<PathBuf>,
    /// Find the server by its gRPC port, or by its REST port if it has no other
    #[arg(long, conflicts_with = "control_socket")]
    port: Option<u16>,
}

/// The same for a user's shells and services, which differ in `TMPDIR` and `XDG_RUNTIME_DIR`.
fn private_folder() -> Result<PathBuf> {
    let folder = PathBuf::from(format!("/tmp/tfmill-{}", os::user_id()));
    let made = DirBuilder::new().mode(0o700).create(&folder);
    let found = folder.symlink_metadata().or_else(|error| made.and(Err(error)));
    let found = found.with_context(|| format!("cannot make {}", folder.display()))?;
    let is_private = found.is_dir() && found.uid() == os::user_id() && found.mode() & 0o077 == 0;
    ensure!(is_private, "{} is not a folder that only you can open", folder.display());
    Ok(folder)
}

fn default_path(port: u32) -> Result<PathBuf> {
    Ok(private_folder()?.join(format!("serve-{port}.sock")))
}
