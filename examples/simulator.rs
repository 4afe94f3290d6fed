//! Serves a simulated Azure on loopback, so that the controller can run against a real API server without an account.

use std::fs;
use std::io;
use std::path::PathBuf;

use azlb::testing::{Azure, ScaleSet, Server};
use clap::Parser;
use serde_json::json;

/// Serves a simulated Azure with one scale set, prints "ready", and runs until it is stopped.
#[derive(Parser)]
struct Arguments {
    /// Where to write ca.crt, azure.json, token (a federated token) and nodes.json (the matching Nodes).
    #[arg(long)]
    dir: PathBuf,
    /// How many instances the scale set has.
    #[arg(long, default_value_t = 3)]
    nodes: u16,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let Arguments { dir, nodes } = Arguments::parse();
    let azure = Azure::new();
    let nodes = azure.add_scale_set(ScaleSet::named("workers").instances(nodes.into()));
    let nodes = json!({ "apiVersion": "v1", "kind": "List", "items": nodes });

    let server = Server::start(&azure).await?;
    fs::create_dir_all(&dir)?;
    fs::write(dir.join("ca.crt"), server.authority())?;
    fs::write(dir.join("azure.json"), server.cloud_config())?;
    fs::write(dir.join("token"), server.federated_token())?;
    fs::write(dir.join("nodes.json"), format!("{nodes:#}\n"))?;
    println!("ready");
    std::future::pending().await
}
