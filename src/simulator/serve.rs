//! The simulated Azure over HTTPS on loopback, with cloud metadata and a token endpoint.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;
use bytes::Bytes;
use futures::stream::{FuturesUnordered, StreamExt};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::server::TlsStream;
use tokio_rustls::{Accept, TlsAcceptor};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Azure;
use super::json::merge;
use crate::azure::Transport;
use crate::model::Protocol;

const TENANT: &str = "00000000-0000-4000-8000-000000000002";
const CLIENT: &str = "00000000-0000-4000-8000-000000000003";
const CLOUD: &str = "AzureSimulator";
const ACCESS_TOKEN: &str = "simulated-access-token";
const LARGEST_BODY: usize = 4 << 20;

/// Serves until it is dropped.
pub struct Server {
    /// `https://127.0.0.1:<port>`
    pub url: String,
    /// The certificate to trust, as PEM.
    pub authority: String,
    azure: Azure,
    _running: DropGuard,
}

impl Server {
    /// The client secret that the token endpoint accepts.
    pub const SECRET: &str = "simulated-client-secret";
    /// The federated assertion that the token endpoint accepts.
    pub const ASSERTION: &str = "simulated-federated-token";

    /// A complete `azure.json` for this server.
    pub fn cloud_config(&self) -> Value {
        let mut config = self.azure.cloud_config();
        let access = json!({
            "cloud": CLOUD,
            "resourceManagerEndpoint": self.url,
            "tenantId": TENANT,
            "aadClientId": CLIENT,
            "aadClientSecret": Self::SECRET,
        });
        merge(&mut config, access);
        config
    }
}

/// Starts serving on a free loopback port.
///
/// Beside ARM, it answers `/simulator/resources` and `/simulator/reach?address=&port=[&protocol=udp][&source=]`.
pub async fn serve(azure: Azure) -> io::Result<Server> {
    let (authority, acceptor) = certify().map_err(io::Error::other)?;
    let tcp = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let url = format!("https://{}", tcp.local_addr()?);
    let app = axum::Router::new().fallback(answer).with_state((azure.clone(), url.clone()));
    let listener = Listener { tcp, acceptor, handshakes: FuturesUnordered::new() };
    let stop = CancellationToken::new();
    tokio::spawn(axum::serve(listener, app).with_graceful_shutdown(stop.clone().cancelled_owned()).into_future());
    Ok(Server { url, authority, azure, _running: stop.drop_guard() })
}

fn certify() -> Result<(String, TlsAcceptor), Box<dyn std::error::Error + Send + Sync>> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "azlb simulator");
    let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let certificate = CertificateParams::new(["127.0.0.1", "localhost"].map(String::from))?.signed_by(&key, &issuer)?;
    let config = rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
    Ok((issuer.pem(), Arc::new(config).into()))
}

struct Listener {
    tcp: TcpListener,
    acceptor: TlsAcceptor,
    handshakes: FuturesUnordered<Accept<TcpStream>>,
}

impl axum::serve::Listener for Listener {
    type Io = TlsStream<TcpStream>;
    type Addr = ();

    async fn accept(&mut self) -> (Self::Io, ()) {
        loop {
            tokio::select! {
                (stream, _) = axum::serve::Listener::accept(&mut self.tcp) => self.handshakes.push(self.acceptor.accept(stream)),
                Some(handshake) = self.handshakes.next() => if let Ok(stream) = handshake { return (stream, ()) },
            }
        }
    }

    fn local_addr(&self) -> io::Result<()> {
        self.tcp.local_addr().map(|_: SocketAddr| ())
    }
}

async fn answer(State((azure, url)): State<(Azure, String)>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let Ok(body) = axum::body::to_bytes(body, LARGEST_BODY).await else { return error(413, "RequestEntityTooLarge") };
    let bearer = parts.headers.get("authorization").and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    match parts.uri.path() {
        "/metadata/endpoints" => {
            let authentication = json!({ "loginEndpoint": url, "audiences": [url] });
            reply(200, &json!([{ "name": CLOUD, "resourceManager": url, "authentication": authentication }]))
        }
        "/simulator/resources" => reply(200, &azure.ids().iter().map(|id| id.as_str()).collect()),
        "/simulator/reach" => match reach(&azure, &form(parts.uri.query().unwrap_or_default().as_bytes())) {
            Some(nodes) => reply(200, &nodes),
            None => error(400, "InvalidParameter"),
        },
        path if path.ends_with("/oauth2/v2.0/token") => token(&body),
        _ if bearer != Some(ACCESS_TOKEN) => error(401, "InvalidAuthenticationToken"),
        _ => match azure.send(http::Request::from_parts(parts, body)).await {
            Ok(response) => response.map(Body::from),
            // A body that fails closes the connection.
            Err(why) => Response::new(Body::from_stream(futures::stream::iter([Err::<Bytes, _>(why)]))),
        },
    }
}

fn token(body: &[u8]) -> Response {
    let form = form(body);
    let has = |name: &str, value: &str| form.get(name).is_some_and(|sent| sent.trim() == value);
    if has("client_secret", Server::SECRET) || has("client_assertion", Server::ASSERTION) {
        reply(
            200,
            &json!({ "token_type": "Bearer", "access_token": ACCESS_TOKEN, "expires_in": 3600, "ext_expires_in": 3600 }),
        )
    } else {
        reply(401, &json!({ "error": "invalid_client", "error_description": "The credential is not the simulator's." }))
    }
}

fn reach(azure: &Azure, query: &BTreeMap<String, String>) -> Option<Value> {
    let address: IpAddr = query.get("address")?.parse().ok()?;
    let udp = query.get("protocol").is_some_and(|protocol| protocol.eq_ignore_ascii_case("udp"));
    // By default the client is on the Internet, or in the network where the address is private.
    let source = match (query.get("source"), address) {
        (Some(source), _) => source.parse().ok()?,
        (None, IpAddr::V4(v4)) if v4.is_private() => Ipv4Addr::new(10, 255, 0, 1).into(),
        (None, IpAddr::V4(_)) => Ipv4Addr::new(192, 0, 2, 1).into(),
        (None, IpAddr::V6(v6)) if v6.is_unique_local() => Ipv6Addr::new(0xfd00, 0, 0, 0xff, 0, 0, 0, 1).into(),
        (None, IpAddr::V6(_)) => Ipv6Addr::new(0x2001, 0xdb8, 0xff, 0, 0, 0, 0, 1).into(),
    };
    let protocol = if udp { Protocol::Udp } else { Protocol::Tcp };
    Some(json!(azure.reach(address, protocol, query.get("port")?.parse().ok()?, source)))
}

fn form(encoded: &[u8]) -> BTreeMap<String, String> {
    url::form_urlencoded::parse(encoded).into_owned().collect()
}

fn reply(status: u16, body: &Value) -> Response {
    let response = Response::builder().status(status).header("content-type", "application/json");
    response.body(body.to_string().into()).unwrap_or_default()
}

fn error(status: u16, code: &str) -> Response {
    reply(status, &json!({ "error": { "code": code, "message": "The simulator refused the request." } }))
}
