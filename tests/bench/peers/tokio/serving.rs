//! Tokio's echo server, for harness/serving_rows.c: a task for each connection. Background jobs go
//! to `spawn_blocking`, with a thread for each CPU, since Tokio's manual keeps computing off the
//! workers.

use crate::bench_threads;
use std::os::unix::io::{FromRawFd, RawFd};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle, Runtime};

const ECHO_BUFFER: usize = 1024;

extern "C" {
    fn bench_listen() -> RawFd;
    fn bench_background();
}

thread_local! {
    static RUNTIME: Runtime = Builder::new_multi_thread()
        .worker_threads(unsafe { bench_threads() } as usize)
        .max_blocking_threads(unsafe { bench_threads() } as usize)
        .enable_io()
        .build()
        .unwrap();
}

async fn echo(mut connection: TcpStream) {
    let mut buffer = [0; ECHO_BUFFER];
    while let Ok(got @ 1..) = connection.read(&mut buffer).await {
        connection.write_all(&buffer[..got]).await.unwrap();
    }
}

async fn accept_all(listener: std::net::TcpListener) {
    let listener = TcpListener::from_std(listener).unwrap();
    loop {
        tokio::spawn(echo(listener.accept().await.unwrap().0));
    }
}

#[no_mangle]
pub extern "C" fn peer_serve() {
    let listener = unsafe { std::net::TcpListener::from_raw_fd(bench_listen()) };
    RUNTIME.with(|runtime| runtime.spawn(accept_all(listener)));
}

/// The main thread queues the first jobs, and each job its successor.
#[no_mangle]
pub extern "C" fn peer_background() {
    Handle::try_current()
        .unwrap_or_else(|_| RUNTIME.with(|runtime| runtime.handle().clone()))
        .spawn_blocking(|| unsafe { bench_background() });
}
