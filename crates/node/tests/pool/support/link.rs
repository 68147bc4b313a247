//! A cable to a worker's peer port, which a test can cut or silence.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

pub struct Link {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
    _accepting: JoinSet<()>,
}

#[derive(Default)]
struct State {
    target: Option<SocketAddr>,
    bytes_until_silent: Option<usize>,
    bytes_until_cut: Option<usize>,
}

impl Link {
    pub async fn open() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, state) = (listener.local_addr().unwrap(), Arc::<Mutex<State>>::default());
        let (mut accepting, shared) = (JoinSet::new(), state.clone());
        accepting.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((caller, _)) = listener.accept().await {
                connections.spawn(carry(caller, shared.clone()));
            }
        });
        Self { address, state, _accepting: accepting }
    }

    pub fn lead_to(&self, target: Option<SocketAddr>) {
        *self.state.lock() = State { target, ..State::default() };
    }

    /// From now on the worker's answers vanish, and no connection is closed.
    pub fn silence(&self) {
        self.silence_after(0);
    }

    /// Goes silent once the worker has answered with this many more bytes.
    pub fn silence_after(&self, bytes: usize) {
        self.state.lock().bytes_until_silent = Some(bytes);
    }

    /// Breaks for good once the worker has answered with this many more bytes.
    pub fn cut_after(&self, bytes: usize) {
        self.state.lock().bytes_until_cut = Some(bytes);
    }
}

async fn carry(mut caller: TcpStream, state: Arc<Mutex<State>>) -> io::Result<()> {
    let target = state.lock().target.ok_or(io::ErrorKind::ConnectionRefused)?;
    let mut worker = TcpStream::connect(target).await?;
    worker.set_nodelay(true)?;
    caller.set_nodelay(true)?;
    let ((mut calls, mut to_caller), (mut answers, mut to_worker)) = (caller.split(), worker.split());
    let answer = async {
        let mut buffer = vec![0; 16 << 10];
        while let read @ 1.. = answers.read(&mut buffer).await? {
            let silent = {
                let mut state = state.lock();
                state.bytes_until_cut = state.bytes_until_cut.map(|left| left.saturating_sub(read));
                if state.bytes_until_cut == Some(0) || state.target.is_none() {
                    break;
                }
                state.bytes_until_silent = state.bytes_until_silent.map(|left| left.saturating_sub(read));
                state.bytes_until_silent == Some(0)
            };
            if !silent {
                to_caller.write_all(&buffer[..read]).await?;
            }
        }
        Ok(())
    };
    tokio::select! {
        ended = answer => ended,
        ended = tokio::io::copy(&mut calls, &mut to_worker) => ended.map(drop),
    }
}
