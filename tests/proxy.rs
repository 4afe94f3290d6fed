//! `HTTPS_PROXY` and `NO_PROXY` decide how the binary reaches ARM and the API server.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

/// Reports its name on the first connection, with the request if it is the proxy.
fn listen(name: &'static str, seen: Sender<String>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        let (stream, mut line) = (listener.accept().unwrap().0, name.to_owned());
        if name == "proxy " {
            BufReader::new(&stream).read_line(&mut line).unwrap();
        }
        seen.send(line).ok();
    });
    address
}

/// Who gets the first connection. A file sends the controller to ARM first, and a Secret to the API server.
fn first_contact(source: &str, scheme: &str, exceptions: &str) -> String {
    let (sender, seen) = mpsc::channel();
    let (server, proxy) = (listen("server", sender.clone()), listen("proxy ", sender));
    let config = json!({
        "resourceManagerEndpoint": format!("https://{server}"), "subscriptionId": "s", "resourceGroup": "rg",
        "tenantId": "t", "aadClientId": "c", "aadClientSecret": "secret",
        "location": "eastus", "vnetName": "vnet", "securityGroupName": "nsg",
    });
    let kubeconfig = json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": format!("https://{server}")}}],
    });
    let home = TempDir::new().unwrap();
    std::fs::write(home.path().join("azure.json"), config.to_string()).unwrap();
    std::fs::write(home.path().join("kubeconfig"), kubeconfig.to_string()).unwrap();
    let mut controller = Command::new(env!("CARGO_BIN_EXE_cloud-controller-manager"))
        .args(["--controllers=service", "--secure-port=0", "--kubeconfig=kubeconfig", source])
        .env_clear()
        .envs([("HTTPS_PROXY", format!("{scheme}{proxy}").as_str()), ("NO_PROXY", exceptions)])
        .current_dir(&home)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let first = seen.recv_timeout(Duration::from_secs(60));
    controller.kill().unwrap();
    controller.wait().unwrap();
    first.expect("no connection was made").replace(&server, "server").trim_end().to_owned()
}

#[test]
fn the_environment_chooses_the_way() {
    for source in ["--cloud-config=azure.json", "--cloud-config-secret-name=azure"] {
        assert_eq!(first_contact(source, "http://", ""), "proxy CONNECT server HTTP/1.1", "{source}");
        assert_eq!(first_contact(source, "", "other.example"), "proxy CONNECT server HTTP/1.1", "{source}");
        assert_eq!(first_contact(source, "http://", ".svc, 127.0.0.0/8"), "server", "{source}");
    }
}
