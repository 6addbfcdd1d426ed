//! A watch that cannot be read costs a list each time, so those must become rare.

use std::time::Duration;

use futures::{StreamExt, stream};
use oarsman_backend_fake::{FakeServer, Faults};
use oarsman_core::{
    ApiClient, ApiError, BoxFuture, Bytes, EventStream, Manager, Registry, Request, ResourceType, WatchRequest,
};
use oarsman_replicaset::ReplicaSetController;

struct Garbling(FakeServer);

impl ApiClient for Garbling {
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Bytes, ApiError>> {
        self.0.send(request)
    }

    fn watch(&self, _: WatchRequest) -> BoxFuture<'_, Result<EventStream, ApiError>> {
        Box::pin(async { Ok(stream::iter([Err(ApiError::Undecodable("garbled".into()))]).boxed()) })
    }
}

#[tokio::test(start_paused = true)]
async fn unreadable_watches_cause_no_storm_of_lists() {
    let server = FakeServer::new();
    let faults = Faults::new();
    let manager = Manager::new(faults.wrap(Garbling(server.clone()))).clock(server.clock());
    let runtime = manager
        .controller(ReplicaSetController::new())
        .build(&mut Registry::default());
    let health = runtime.health();
    let five_minutes = async {
        // The delay between lists is 30 s by now, so one of these looks finds the cache over 10 s old.
        tokio::time::sleep(Duration::from_secs(285)).await;
        let ready = health.unready().is_empty();
        tokio::time::sleep(Duration::from_secs(15)).await;
        assert!(!ready || !health.unready().is_empty(), "a stale cache counts as ready");
    };
    runtime.run(five_minutes).await;
    let lists = faults
        .log()
        .iter()
        .filter(|one| one.request.resource == ResourceType::POD)
        .count();
    assert!((10..25).contains(&lists), "{lists} lists in five minutes");
}
