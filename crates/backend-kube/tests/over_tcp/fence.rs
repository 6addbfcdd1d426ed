//! What reaches the network once a leader has stopped leading.

use futures::{FutureExt, future};
use oarsman_backend_fake::FakeServer;
use oarsman_backend_kube::{KubeBackend, Source};
use oarsman_core::{ApiClient, ApiError, Client, Clock, LeaderElection, ObjectKey, Request, ResourceType, Verb};
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;
use tokio::runtime::{self, Runtime};

async fn backend_for(server: &TcpListener) -> KubeBackend {
    let address = server.local_addr().unwrap();
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    let text = format!(
        "current-context: test
contexts: [{{name: test, context: {{cluster: test, user: test}}}}]
clusters: [{{name: test, cluster: {{server: 'http://{address}'}}}}]
users: [{{name: test, user: {{}}}}]"
    );
    std::fs::write(&kubeconfig, text).unwrap();
    let mut source = Source::default();
    source.kubeconfig = Some(kubeconfig.path().to_owned());
    KubeBackend::connect(&source).await.unwrap()
}

fn new_runtime() -> Runtime {
    runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

#[test]
fn a_write_that_was_frozen_on_its_way_is_not_sent_once_the_fence_has_closed() {
    // The backend's tasks have a runtime of their own, so they stand still while the other one runs.
    let network = new_runtime();
    let election = new_runtime();
    let server = network.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let client = Client::new(network.block_on(backend_for(&server)));

    let begin_write = |leader: Client| {
        let client = client.fenced_like(&leader);
        let create = Request::new(Verb::Create, &ResourceType::POD, &ObjectKey::new("a", "b"), "{}");
        let mut write = async move { client.send(create).await }.boxed();
        assert_eq!((&mut write).now_or_never(), None);
        future::ready(write)
    };
    let leases = election.block_on(async { Client::new(FakeServer::new()) });
    let write = election.block_on(LeaderElection::new("test").lead("test", &leases, Clock::system(), begin_write));

    let receive = async {
        let (mut connection, _) = server.accept().await.unwrap();
        connection.read(&mut [0; 1024]).await.unwrap()
    };
    let (result, bytes_received) = network.block_on(future::join(write, receive));
    assert_eq!((result, bytes_received), (Err(ApiError::Fenced), 0));
}
