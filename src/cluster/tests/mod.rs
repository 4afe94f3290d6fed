//! Tests against an API server whose every reply the test writes.

mod access;
mod eviction;
mod nodes;
mod odd_objects;
mod real;
mod watches;
mod writes;

use std::time::Duration;

use kube::Client;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

struct Server(mpsc::UnboundedReceiver<Call>);

struct Call {
    /// The method, path and query.
    line: String,
    body: Value,
    reply: oneshot::Sender<(u16, String)>,
}

fn scripted() -> (Client, Server) {
    let (calls, received) = mpsc::unbounded_channel();
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let calls = calls.clone();
        async move {
            let line = format!("{} {}", request.method(), request.uri());
            let body = serde_json::from_slice(&request.into_body().collect_bytes().await?).unwrap_or_default();
            let (reply, replied) = oneshot::channel();
            calls.send(Call { line, body, reply }).ok();
            let (status, text) = replied.await?;
            Ok::<_, tower::BoxError>(http::Response::builder().status(status).body(Body::from(text.into_bytes()))?)
        }
    });
    (Client::new(service, "default"), Server(received))
}

impl Server {
    /// The next request, which must start with `line`.
    async fn expect(&mut self, line: &str) -> Call {
        let call = timeout(Duration::from_secs(600), self.0.recv()).await.expect(line).unwrap();
        assert!(call.line.starts_with(line), "expected {line}, got {}", call.line);
        call
    }

    async fn is_quiet(&mut self) -> bool {
        timeout(Duration::from_millis(100), self.0.recv()).await.is_err()
    }
}

impl Call {
    fn answer(self, body: Value) {
        self.reply.send((200, body.to_string())).unwrap();
    }

    /// Accepts a write, and returns what was written.
    fn accept(self) -> Value {
        self.reply.send((200, json!({ "metadata": {} }).to_string())).unwrap();
        self.body
    }

    fn refuse(self, code: u16, causes: Value) {
        let status =
            json!({ "status": "Failure", "code": code, "message": "refused", "details": { "causes": causes } });
        self.reply.send((code, status.to_string())).unwrap();
    }
}
