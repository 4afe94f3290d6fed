//! The HTTPS port: health for anyone, and metrics for those whom the cluster allows.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use axum::Router;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderMap, StatusCode};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use socket2::SockRef;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tracing::{debug, info, warn};

use super::Telemetry;
use super::certificate::{CertificateFiles, self_signed};
use super::error::HttpsError;
use super::metrics::Metrics;

const METRICS_PATH: &str = "/metrics";
/// For the handshake, and again for the headers of each request.
const PATIENCE: Duration = Duration::from_secs(10);
/// Past this the oldest connection is closed, so that idle clients cannot keep a probe out.
const MOST_CONNECTIONS: usize = 128;
const BACKLOG: u32 = 1024;
const LARGEST_HEAD: usize = 64 * 1024;
const CERTIFICATE_REREAD: Duration = Duration::from_secs(60);

/// Decides who may read the metrics.
#[async_trait]
pub trait Authorizer: Send + Sync {
    async fn authorize(&self, token: &str, path: &'static str) -> Access;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Allowed,
    Unauthenticated,
    Forbidden,
    /// The check itself failed.
    Unknown,
}

pub struct HttpsPort {
    listener: TcpListener,
    files: Option<CertificateFiles>,
    acceptor: TlsAcceptor,
    loaded: Instant,
}

impl HttpsPort {
    /// Without files, the certificate is self-signed.
    pub async fn bind(address: SocketAddr, files: Option<CertificateFiles>) -> Result<Self, HttpsError> {
        let acceptor = files.as_ref().map_or_else(self_signed, CertificateFiles::load)?;
        let listener = listen(address).await.map_err(|reason| HttpsError::Bind { address, reason })?;
        Ok(Self { listener, files, acceptor, loaded: Instant::now() })
    }

    pub fn address(&self) -> Option<SocketAddr> {
        self.listener.local_addr().ok()
    }

    pub async fn serve(mut self, telemetry: Telemetry, authorizer: Arc<dyn Authorizer>) -> Infallible {
        info!(address = self.address().map(tracing::field::display), "serving health and metrics");
        let routes = routes(telemetry, authorizer);
        let mut connections = JoinSet::new();
        let mut oldest_first: VecDeque<AbortHandle> = VecDeque::new();
        loop {
            let stream = self.accept().await;
            self.follow_rotation();
            while connections.try_join_next().is_some() {}
            oldest_first.retain(|connection| !connection.is_finished());
            if oldest_first.len() >= MOST_CONNECTIONS
                && let Some(oldest) = oldest_first.pop_front()
            {
                oldest.abort();
            }
            oldest_first.push_back(connections.spawn(converse(stream, self.acceptor.clone(), routes.clone())));
        }
    }

    async fn accept(&self) -> TcpStream {
        loop {
            match self.listener.accept().await {
                Ok((stream, _)) => return stream,
                Err(error) => warn!(%error, "cannot accept a connection"),
            }
            // The usual cause, a lack of file descriptors, takes a moment to pass.
            sleep(Duration::from_millis(250)).await;
        }
    }

    fn follow_rotation(&mut self) {
        let Some(files) = self.files.as_ref().filter(|_| self.loaded.elapsed() >= CERTIFICATE_REREAD) else { return };
        self.loaded = Instant::now();
        match files.load() {
            Ok(acceptor) => self.acceptor = acceptor,
            Err(error) => warn!(%error, "keeping the previous certificate"),
        }
    }
}

/// `0.0.0.0` and `::` both mean every address of every family that the host has, as they do upstream.
async fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    if !address.ip().is_unspecified() {
        return TcpListener::bind(address).await;
    }
    match listen_on_both_families(address.port()) {
        Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        listener => listener,
    }
}

fn listen_on_both_families(port: u16) -> io::Result<TcpListener> {
    let socket = TcpSocket::new_v6()?;
    SockRef::from(&socket).set_only_v6(false)?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv6Addr::UNSPECIFIED, port).into())?;
    socket.listen(BACKLOG)
}

async fn converse(stream: TcpStream, acceptor: TlsAcceptor, routes: Router) {
    let Ok(Ok(stream)) = timeout(PATIENCE, acceptor.accept(stream)).await else { return };
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_buf_size(LARGEST_HEAD)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes));
    if let Err(error) = connection.await {
        debug!(%error, "a connection to the HTTPS port ended");
    }
}

fn routes(telemetry: Telemetry, authorizer: Arc<dyn Authorizer>) -> Router {
    let probe = |needs_lists: bool| {
        let telemetry = telemetry.clone();
        get(async move || {
            if !telemetry.is_healthy() {
                (StatusCode::INTERNAL_SERVER_ERROR, "the control loop is stuck")
            } else if needs_lists && !telemetry.is_ready() {
                (StatusCode::SERVICE_UNAVAILABLE, "it has yet to sign in to Azure, or to read the cluster")
            } else {
                (StatusCode::OK, "ok")
            }
        })
    };
    Router::new()
        .route("/healthz", probe(false))
        .route("/livez", probe(false))
        .route("/readyz", probe(true))
        .route(METRICS_PATH, get(move |headers| metrics(telemetry, authorizer, headers)))
}

async fn metrics(telemetry: Telemetry, authorizer: Arc<dyn Authorizer>, headers: HeaderMap) -> Response {
    let access = match bearer_token(&headers) {
        Some(token) => authorizer.authorize(token, METRICS_PATH).await,
        None => Access::Unauthenticated,
    };
    match access {
        Access::Allowed => ([(CONTENT_TYPE, Metrics::CONTENT_TYPE)], telemetry.exposition()).into_response(),
        Access::Unauthenticated => {
            (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], "send a token that the cluster accepts")
                .into_response()
        }
        Access::Forbidden => {
            (StatusCode::FORBIDDEN, "this needs the verb get on the non-resource URL /metrics").into_response()
        }
        Access::Unknown => (StatusCode::SERVICE_UNAVAILABLE, "the cluster could not check the token").into_response(),
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
