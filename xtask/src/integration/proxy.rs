//! A TCP proxy on loopback that can cut connections, or swallow their traffic as a broken load balancer does.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Pass,
    /// Requests reach the server, and the connection is closed in place of the reply.
    Cut,
    /// The connections that exist stay open for ever and carry nothing. New ones work.
    Silence,
}

pub struct Proxy {
    pub port: u16,
    /// The mode, and how often silence has been ordered.
    state: Arc<Mutex<(Mode, u32)>>,
    _server: JoinSet<()>,
}

impl Proxy {
    pub async fn open(server_port: u16) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let state = Arc::new(Mutex::new((Mode::Pass, 0)));
        let port = listener.local_addr()?.port();
        let shared = state.clone();
        let mut server = JoinSet::new();
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(client, server_port, shared.clone()));
            }
        });
        Ok(Self {
            port,
            state,
            _server: server,
        })
    }

    pub fn set(&self, mode: Mode) {
        let mut state = self.state.lock();
        *state = (mode, state.1 + u32::from(mode == Mode::Silence));
    }
}

async fn relay(client: TcpStream, server_port: u16, state: Arc<Mutex<(Mode, u32)>>) -> Result<()> {
    let server = TcpStream::connect(("127.0.0.1", server_port)).await?;
    let born = state.lock().1;
    let pump = async |mut from: OwnedReadHalf, mut to: OwnedWriteHalf, cut_by: Option<Mode>| {
        let mut buffer = vec![0; 16 << 10];
        loop {
            let length = from.read(&mut buffer).await.unwrap_or(0);
            let (mode, silences) = *state.lock();
            if silences > born {
                std::future::pending::<()>().await;
            }
            if length == 0 || Some(mode) == cut_by || to.write_all(&buffer[..length]).await.is_err() {
                return;
            }
        }
    };
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let (from_client, to_client) = client.into_split();
    let (from_server, to_server) = server.into_split();
    tokio::select! {
        biased;
        () = pump(from_client, to_server, None) => {}
        () = pump(from_server, to_client, Some(Mode::Cut)) => {}
    }
    Ok(())
}
