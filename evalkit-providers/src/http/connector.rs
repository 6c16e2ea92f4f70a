//! Opens connections to a server: directly, or through a proxy.

use std::error::Error;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http::Uri;
use http::uri::Scheme;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Intercept;
use rustls::ClientConfig;
use tower_service::Service;

use crate::BoxFuture;

/// A model can be silent for minutes, and a router forgets a silent connection.
const KEEPALIVE: Duration = Duration::from_secs(15);

type Failure = Box<dyn Error + Send + Sync>;

#[derive(Clone)]
pub(super) struct Connector {
    tcp: HttpConnector,
    tls: Arc<ClientConfig>,
    proxy: Option<Intercept>,
    /// For all of it: the name's lookup, the tunnel and the handshakes.
    timeout: Duration,
}

impl Connector {
    pub(super) fn new(tls: ClientConfig, proxy: Option<Intercept>, timeout: Duration) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp.set_keepalive_interval(Some(KEEPALIVE));
        tcp.set_keepalive_retries(Some(3));
        // Keepalives stop while a request waits to be acknowledged, so a dead link needs this too.
        #[cfg(target_os = "linux")]
        tcp.set_tcp_user_timeout(Some(2 * KEEPALIVE));
        // It is shared among a host's addresses, so that a dead one leaves time for the next.
        tcp.set_connect_timeout(Some(timeout));
        Self { tcp, tls: Arc::new(tls), proxy, timeout }
    }

    async fn connect(self, server: Uri) -> Result<Stream, Failure> {
        let mut direct = HttpsConnector::from((self.tcp, Arc::clone(&self.tls)));
        let Some(proxy) = self.proxy else {
            return Ok(Stream { io: Box::new(direct.call(server).await?), is_to_a_proxy: false });
        };
        let address = proxy.uri().clone();
        if let Some(scheme) = address.scheme_str().filter(|it| !matches!(*it, "http" | "https")) {
            return Err(format!("the proxy is `{scheme}`, and must be `http` or `https`").into());
        }
        if server.scheme() == Some(&Scheme::HTTP) {
            return Ok(Stream { io: Box::new(direct.call(address).await?), is_to_a_proxy: true });
        }
        let logins = proxy.basic_auth().cloned().into_iter();
        let tunnel = logins.fold(Tunnel::new(address, direct), Tunnel::with_auth);
        let io = HttpsConnector::from((tunnel, self.tls)).call(server).await?;
        Ok(Stream { io: Box::new(io), is_to_a_proxy: false })
    }
}

impl Service<Uri> for Connector {
    type Response = Stream;
    type Error = Failure;
    type Future = BoxFuture<'static, Result<Stream, Failure>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, server: Uri) -> Self::Future {
        let connected = tokio::time::timeout(self.timeout, self.clone().connect(server));
        Box::pin(async { connected.await.map_err(|_| io::Error::from(io::ErrorKind::TimedOut))? })
    }
}

trait Io: Read + Write + Send + Unpin {}

impl<T: Read + Write + Send + Unpin> Io for T {}

pub(super) struct Stream {
    io: Box<dyn Io>,
    /// Then each request names its whole URL.
    is_to_a_proxy: bool,
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.is_to_a_proxy)
    }
}

impl Read for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buffer)
    }
}

impl Write for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
