//! A request's way through the simulated Azure.

use super::behaviour::draw;
use super::calls::Call;
use super::faults::Stage;
use super::reply::{Refusal, Reply};
use super::request::Request;
use super::state::{Azure, Cloud};
use crate::azure::Transport;
use async_trait::async_trait;
use bytes::Bytes;
use http::Method;
use tokio::time::{sleep, sleep_until};

#[async_trait]
impl Transport for Azure {
    async fn send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, String> {
        self.finish_due_operations();
        let request = Request::parse(request);
        let request = self.intercept(request).await;
        let (reply, lost) = self.lock().answer(&request);
        if let Some(id) = request.id().filter(|_| request.method != Method::GET && reply.status < 300) {
            self.announce(id, Stage::Accepted);
        }
        if let Some(due) = reply.operation_due {
            let azure = self.clone();
            tokio::spawn(async move {
                sleep_until(due).await;
                azure.finish_due_operations();
            });
        }
        self.finish_due_operations();
        let latency = self.lock().latency();
        if !latency.is_zero() {
            sleep(latency).await;
        }
        if lost { Err("the connection was reset".to_owned()) } else { reply.into_http() }
    }
}

impl Cloud {
    /// The reply, and whether it is lost on its way.
    fn answer(&mut self, request: &Request) -> (Reply, bool) {
        let mut quota = Vec::new();
        let mut lost = false;
        let outcome = self.throttle.admit(&self.behaviour, request, &mut quota).and_then(|()| {
            let mishap = self.mishap(request)?;
            lost = mishap.lose_reply;
            if let Some(answer) = self.inquire(request) {
                return answer;
            }
            match request.method {
                Method::GET => self.read(request),
                _ => self.write(request, mishap.failure).inspect(|reply| {
                    if mishap.hangs && reply.operation_due.is_some() {
                        self.operations.hang_last();
                    }
                }),
            }
        });
        let code = outcome.as_ref().err().map(|refusal| refusal.code.clone());
        let mut reply = outcome.unwrap_or_else(Refusal::into_reply);
        reply.headers.append(&mut quota);
        reply.headers.push(("x-ms-request-id", format!("request-{}", self.calls.len())));
        self.calls.push(Call::of(request, self.born.elapsed(), (!lost).then_some(reply.status), code));
        (reply, lost)
    }

    fn latency(&mut self) -> std::time::Duration {
        draw(&self.behaviour.latency, &mut self.random)
    }
}
