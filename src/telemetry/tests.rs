use std::io::{Read, Seek};
use std::net::SocketAddr;

use async_trait::async_trait;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use super::*;

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn upstreams_series_keep_their_names_and_leave_with_their_service() {
    let (telemetry, web) = (Telemetry::default(), ServiceKey::new("default", "web"));
    telemetry.set_scope("RG", "sub");
    telemetry.operation(Operation::Ensure, Some(&web), SECOND, false);
    telemetry.operation(Operation::UpdateNodes, None, SECOND, false);
    telemetry.arm_request(&Method::PUT, Kind::LoadBalancer, Some(429), SECOND);

    let labels =
        r#"request="services_ensure_loadbalancer",resource_group="rg",subscription_id="sub",source="default/web""#;
    let text = telemetry.exposition();
    for line in [
        &format!("cloudprovider_azure_op_failure_count{{{labels}}} 1"),
        &format!("cloudprovider_azure_op_duration_seconds_count{{{labels}}} 1"),
        "service_controller_loadbalancer_sync_total 2",
        "service_controller_nodesync_error_total 1",
        "service_controller_nodesync_latency_seconds_count 1",
        r#"azlb_arm_requests_total{method="PUT",resource="loadBalancers",outcome="throttled"} 1"#,
    ] {
        assert!(text.lines().any(|scraped| scraped == line), "{line} is missing from\n{text}");
    }

    telemetry.forget(&web);
    assert!(!telemetry.exposition().contains("default/web"));
}

#[test]
fn a_former_leader_reports_no_services() {
    let telemetry = Telemetry::default();
    telemetry.services(ServiceCounts { ready: 3, ..ServiceCounts::default() });
    assert!(telemetry.exposition().contains(r#"azlb_services{state="ready"} 3"#));
    telemetry.loop_stopped();
    assert!(!telemetry.exposition().contains("azlb_services{"));
}

fn logged(directives: &str, style: LogStyle) -> String {
    let mut file = tempfile::tempfile().unwrap();
    let subscriber = logs::subscriber(directives, style, false, file.try_clone().unwrap());
    tracing::subscriber::with_default(subscriber, || {
        tracing::debug!(service = "default/web", "ours");
        tracing::warn!(target: "kube_client::client", "a secret");
        tracing::trace!(target: "azure_core::policies", "a secret");
    });
    let mut text = String::new();
    file.rewind().unwrap();
    file.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn no_filter_lets_a_dependency_log() {
    let text = logged("INFO,trace,kube_client=trace,azure_core::policies=trace", LogStyle::Text);
    assert!(text.contains("ours") && !text.contains("secret"), "{text}");
    assert_eq!(logged("INFO,", LogStyle::Text), "");
}

#[test]
fn json_logs_have_one_flat_object_a_line() {
    let line: serde_json::Value = serde_json::from_str(&logged("DEBUG,", LogStyle::Json)).unwrap();
    assert_eq!([&line["level"], &line["message"], &line["service"]], ["DEBUG", "ours", "default/web"]);
}

struct ByName;

#[async_trait]
impl Authorizer for ByName {
    async fn authorize(&self, token: &str, _path: &'static str) -> Access {
        match token {
            "prometheus" => Access::Allowed,
            "stranger" => Access::Forbidden,
            "outage" => Access::Unknown,
            _ => Access::Unauthenticated,
        }
    }
}

async fn serve(telemetry: &Telemetry, files: Option<CertificateFiles>) -> SocketAddr {
    let port = HttpsPort::bind(([127, 0, 0, 1], 0).into(), files).await.unwrap();
    let address = port.address().unwrap();
    tokio::spawn(port.serve(telemetry.clone(), Arc::new(ByName)));
    address
}

async fn status(address: SocketAddr, path: &str, token: Option<&str>) -> u16 {
    let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap();
    let request = client.get(format!("https://{address}{path}"));
    token.into_iter().fold(request, |request, token| request.bearer_auth(token)).send().await.unwrap().status().as_u16()
}

async fn skip(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

#[tokio::test]
async fn metrics_need_permission() {
    let address = serve(&Telemetry::default(), None).await;
    for (token, expected) in
        [(None, 401), (Some("wrong"), 401), (Some("stranger"), 403), (Some("outage"), 503), (Some("prometheus"), 200)]
    {
        assert_eq!(status(address, "/metrics", token).await, expected, "{token:?}");
    }
}

#[tokio::test]
async fn health_fails_only_while_a_running_loop_is_silent() {
    let telemetry = Telemetry::default();
    let address = serve(&telemetry, None).await;
    telemetry.heartbeat();
    assert_eq!([status(address, "/healthz", None).await, status(address, "/readyz", None).await], [200, 503]);
    telemetry.set_ready(true);
    for path in ["/healthz", "/livez", "/readyz"] {
        assert_eq!(status(address, path, None).await, 200);
    }
    skip(LONGEST_SILENCE + SECOND).await;
    assert_eq!(status(address, "/healthz", None).await, 500);
    telemetry.loop_stopped();
    assert_eq!(status(address, "/healthz", None).await, 200);
}

#[tokio::test]
async fn the_port_is_open_in_every_family_that_the_host_has() {
    for any in ["0.0.0.0:0", "[::]:0"] {
        let port = HttpsPort::bind(any.parse().unwrap(), None).await.unwrap();
        for host in ["127.0.0.1", "::1"].into_iter().filter(|host| std::net::TcpListener::bind((*host, 0)).is_ok()) {
            TcpStream::connect((host, port.address().unwrap().port())).await.expect(host);
        }
    }
}

#[tokio::test]
async fn idle_clients_block_nobody_and_are_dropped() {
    let address = serve(&Telemetry::default(), None).await;
    let mut idle = Vec::new();
    for _ in 0..140 {
        idle.push(TcpStream::connect(address).await.unwrap());
        tokio::task::yield_now().await;
    }
    assert_eq!(status(address, "/healthz", None).await, 200);
    skip(11 * SECOND).await;
    for stream in &mut idle {
        assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
    }
}

#[tokio::test]
async fn given_certificates_are_served_and_reread() {
    let folder = tempfile::tempdir().unwrap();
    let files = CertificateFiles { certificate: folder.path().join("tls.crt"), key: folder.path().join("tls.key") };
    let missing = HttpsPort::bind(([127, 0, 0, 1], 0).into(), Some(files.clone())).await.err().unwrap();
    assert!(missing.to_string().contains("tls.crt"), "{missing}");

    let issue = || {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        std::fs::write(&files.certificate, format!("\u{feff}{}", made.cert.pem().replace('\n', "\r\n"))).unwrap();
        std::fs::write(&files.key, made.signing_key.serialize_pem()).unwrap();
        let trusted = reqwest::Certificate::from_der(made.cert.der()).unwrap();
        reqwest::Client::builder().no_proxy().tls_certs_only([trusted]).build().unwrap()
    };
    let first = issue();
    let url = format!("https://{}/healthz", serve(&Telemetry::default(), Some(files.clone())).await);
    assert!(first.get(&url).send().await.is_ok());

    let second = issue();
    assert!(second.get(&url).send().await.is_err());
    skip(61 * SECOND).await;
    assert!(second.get(&url).send().await.is_ok());
}
