//! Serves a simulated Azure on loopback, so that the controller can run against a real API server without an account.

use std::fs;
use std::io;
use std::path::PathBuf;

use azlb::unstable::simulator::{Azure, ScaleSet, Server, serve};
use clap::Parser;
use serde_json::{Value, json};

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
    let azure = Azure::new(0);
    let set = azure.add_scale_set(ScaleSet::named("workers"));
    let nodes = (0..nodes).map(|_| azure.add_instance(&set)).map(|node| {
        let addresses = node.addresses.iter().map(|address| json!({ "type": "InternalIP", "address": address }));
        json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": { "name": node.name },
            "spec": { "providerID": node.vm().map(|vm| format!("azure://{vm}")) },
            "status": { "addresses": addresses.collect::<Value>(), "conditions": [{ "type": "Ready", "status": "True" }] },
        })
    });
    let nodes = json!({ "apiVersion": "v1", "kind": "List", "items": nodes.collect::<Value>() });

    let server = serve(azure).await?;
    fs::create_dir_all(&dir)?;
    fs::write(dir.join("ca.crt"), &server.authority)?;
    fs::write(dir.join("azure.json"), format!("{:#}\n", server.cloud_config()))?;
    fs::write(dir.join("token"), Server::ASSERTION)?;
    fs::write(dir.join("nodes.json"), format!("{nodes:#}\n"))?;
    println!("ready");
    std::future::pending().await
}
