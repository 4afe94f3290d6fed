//! Starts, polls and finishes long-running operations.

use serde_json::{Value, json};
use tokio::time::Instant;

use super::behaviour::draw;
use super::members::pools_of;
use super::operation::{Failure, Operation};
use super::reply::{Refusal, Reply};
use super::request::Request;
use super::state::Cloud;
use super::store::{LOCATION, State, stored_id};
use crate::model::{Kind, ResourceId};
use crate::simulator::json::{property, set_property};

impl Cloud {
    /// Accepts a write that makes the stored document `document`, or removes it.
    pub(super) fn start_operation(
        &mut self,
        request: &Request,
        id: &ResourceId,
        document: Option<Value>,
        failure: Option<Failure>,
    ) -> Reply {
        let root = stored_id(id);
        let old = self.store.document(&root).cloned().unwrap_or_default();
        let deletes = document.is_none();
        let document = document.unwrap_or_else(|| old.clone());
        self.store.touch_related(&root, &old, &document);
        let stored = self.store.put(&root, document);
        stored.state = if deletes { State::Deleting } else { State::Updating };
        if old.is_null() {
            stored.created = Some(Instant::now());
        }
        let undo = if failure.is_some() { old.clone() } else { Value::Null };
        stored.previous.get_or_insert(old);

        let time = self.behaviour.write_time_by_kind.get(&id.kind()).unwrap_or(&self.behaviour.write_time);
        let time = draw(time, &mut self.random);
        let (due, number) = (Instant::now() + time, self.operations.all.len());
        self.operations.all.push(Operation { id: id.clone(), due, deletes, undo, failure });
        self.operations.running.insert((due, number));

        let mut reply = self.ask_to_wait(Reply::new(202, Value::Null));
        reply.operation_due = (!time.is_zero()).then_some(due);
        reply.headers.push(("azure-asyncoperation", operation_url(request, "operations", number)));
        if request.method == http::Method::DELETE {
            reply.headers.push(("location", operation_url(request, "operationResults", number)));
        }
        reply
    }

    /// Ends the operation that has been due longest, and returns what it wrote.
    pub(super) fn finish_next_operation(&mut self) -> Option<ResourceId> {
        self.operations.running.first().filter(|(due, _)| *due <= Instant::now())?;
        let (_, number) = self.operations.running.pop_first()?;
        let operation = &mut self.operations.all[number];
        let root = stored_id(&operation.id);
        let Some(stored) = self.store.touch(&root) else { return Some(operation.id.clone()) };
        // A machine may have begun to go while it was written.
        let going = stored.state == State::Deleting && !operation.deletes;
        match &operation.failure {
            _ if going => {}
            Some(failure) => {
                stored.state = failure.leaves;
                if failure.reverts && !operation.undo.is_null() {
                    // Its machine may have been started or stopped meanwhile.
                    let power = property(&stored.document, "instanceView").clone();
                    stored.document = operation.undo.take();
                    set_property(&mut stored.document, "instanceView", power);
                    stored.previous.take_if(|previous| *previous == stored.document);
                    // Azure keeps no reference to a pool that has gone meanwhile.
                    for pool in pools_of(root.kind(), &stored.document) {
                        if self.store.find_part(Kind::Pool, &pool).is_none() {
                            self.store.dissolve(&pool, &[root.kind()]);
                        }
                    }
                }
            }
            None => {
                let document = (!operation.deletes).then(|| stored.document.clone());
                self.store.replace(&root, document);
            }
        }
        Some(operation.id.clone())
    }

    pub(super) fn poll(&self, request: &Request, number: usize, result: bool) -> Result<Reply, Refusal> {
        let unknown = || Refusal::new(404, "NotFound", format!("There is no operation {number}."));
        let operation = self.operations.all.get(number).ok_or_else(unknown)?;
        let running =
            [&self.operations.running, &self.operations.hanging].iter().any(|it| it.contains(&(operation.due, number)));
        Ok(match (&operation.failure, result) {
            (_, false) if running => self.ask_to_wait(Reply::new(200, json!({ "status": "InProgress" }))),
            (_, true) if running => {
                let mut reply = self.ask_to_wait(Reply::new(202, Value::Null));
                reply.headers.push(("location", operation_url(request, "operationResults", number)));
                reply
            }
            (None, false) => Reply::new(200, json!({ "status": "Succeeded" })),
            (None, true) => Reply::new(204, Value::Null),
            (Some(Failure { error, .. }), false) => {
                let status = if error.code == "Canceled" { "Canceled" } else { "Failed" };
                Reply::new(200, json!({ "status": status, "error": error.error() }))
            }
            (Some(failure), true) => return Err(failure.error.clone()),
        })
    }

    fn ask_to_wait(&self, mut reply: Reply) -> Reply {
        reply.headers.extend(self.behaviour.poll_after.map(|seconds| ("retry-after", seconds.to_string())));
        reply
    }
}

fn operation_url(request: &Request, list: &str, number: usize) -> String {
    let provider = if request.is_for_compute() { "Microsoft.Compute" } else { "Microsoft.Network" };
    let scope = format!("{}/subscriptions/{}", request.origin, request.subscription());
    let version = request.parameter("api-version").unwrap_or_default();
    format!("{scope}/providers/{provider}/locations/{LOCATION}/{list}/{number}?api-version={version}")
}
