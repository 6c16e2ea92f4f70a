//! The process's one port on loopback, and which trial each path on it belongs to.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::LazyLock;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use evalkit_providers::serve::{self, HttpAnswer, Refused};
use http_body_util::Full;
use hyper::Method;
use hyper::body::{Bytes, Incoming};
use hyper::header::UPGRADE;
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

use super::intake::{self, MOST_REQUEST_BYTES, Unread};
use super::lasting::{Admitted, Switch};
use super::{Proxied, relay};
use crate::context::{Context, WeakContext};
use crate::score::Fault;
use crate::support::{Problem, lock, secrets};

const PREFIX: &str = "/t/";

/// It has a runtime of its own, so that an agent may block the one that it runs on.
static LISTENER: Mutex<Option<(SocketAddr, Runtime)>> = Mutex::new(None);

/// By the secret in the path.
static ROUTES: LazyLock<Mutex<HashMap<u128, Route>>> = LazyLock::new(Mutex::default);

#[derive(Clone)]
enum Route {
    Trial(WeakContext),
    /// A service's, which leads to one trial after another.
    Lasting(Arc<Switch>),
}

/// A path that leads somewhere, until this is dropped.
pub(in crate::agent) struct Address {
    secret: u128,
    url: Arc<str>,
}

impl Address {
    pub(super) fn open(cx: &Context) -> Result<Self, Problem> {
        Self::to(Route::Trial(cx.downgrade()))
    }

    pub(in crate::agent) fn lasting(switch: &Arc<Switch>) -> Result<Self, Problem> {
        Self::to(Route::Lasting(Arc::clone(switch)))
    }

    fn to(route: Route) -> Result<Self, Problem> {
        let failed = |why| Problem::new(format!("the proxy cannot listen on loopback: {why}"));
        let socket = listen().map_err(|error| failed(error.to_string()))?;
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(|error| failed(error.to_string()))?;
        let secret = u128::from_le_bytes(secret);
        lock(&ROUTES).insert(secret, route);
        Ok(Self { secret, url: format!("http://{socket}{PREFIX}{secret:032x}").into() })
    }

    pub(in crate::agent) fn url(&self) -> Arc<str> {
        Arc::clone(&self.url)
    }

    /// Whether its steps go where those of `cx` do.
    pub(super) fn serves(&self, cx: &Context) -> bool {
        matches!(lock(&ROUTES).get(&self.secret), Some(Route::Trial(own)) if own.is(cx))
    }
}

impl Drop for Address {
    fn drop(&mut self) {
        lock(&ROUTES).remove(&self.secret);
    }
}

fn listen() -> io::Result<SocketAddr> {
    let mut listener = lock(&LISTENER);
    if let Some((socket, _)) = &*listener {
        return Ok(*socket);
    }
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.thread_name("evalkit-proxy").enable_all().build()?;
    let bind = || {
        let _inside = runtime.enter();
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        // Every trial may connect in the same instant.
        let port = socket.listen(4096)?;
        io::Result::Ok((port.local_addr()?, port))
    };
    match bind() {
        Ok((socket, port)) => {
            runtime.spawn(accept(port));
            Ok(listener.insert((socket, runtime)).0)
        }
        Err(error) => {
            runtime.shutdown_background();
            Err(error)
        }
    }
}

async fn accept(port: TcpListener) {
    loop {
        let Ok((stream, _)) = port.accept().await else {
            // The likely cause is too many open files, which is temporary, so wait and try again.
            tokio::time::sleep(Duration::from_millis(20)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let service = service_fn(|request| async {
            Ok::<_, Infallible>(answer(request).await.map(Full::<Bytes>::from))
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn answer(request: hyper::Request<Incoming>) -> HttpAnswer {
    let (head, body) = request.into_parts();
    let (cx, admitted) = match route_of(head.uri.path()) {
        Some(Route::Trial(trial)) => (trial.upgrade(), None),
        Some(Route::Lasting(switch)) => switch.admit(head.method == Method::POST).await.unzip(),
        None => (None, None),
    };
    let Some(cx) = cx else { return ended() };
    cx.state::<Proxied>().was_used.store(true, Ordering::Relaxed);
    if asks_for_a_websocket(&head) {
        // Codex retries after any other status, and goes straight to plain HTTP after this one.
        return serve::error(426, "evalkit: the proxy serves no WebSocket; use plain HTTP");
    }
    let answer = answer_in_trial(cx.clone(), admitted.as_ref(), &head, body).await;
    // A refused POST faults the trial, or an agent that swallows the error would look like one that
    // called no tool. Other methods do not, since clients use them to probe what a server offers.
    if let Some(Refused(why)) = answer.extensions().get().filter(|_| head.method == Method::POST) {
        let problem = Problem::new(format!("a request of the agent's was refused: {why}"))
            .hint("have the agent leave that out, or use another of its vendor's APIs");
        cx.note_fault(Fault::Setup, problem.to_string());
    }
    answer
}

/// Any other upgrade, such as Java's to HTTP/2, is an offer that a server may ignore.
fn asks_for_a_websocket(head: &Parts) -> bool {
    let values = head.headers.get_all(UPGRADE).iter().filter_map(|value| value.to_str().ok());
    let mut protocols = values.flat_map(|value| value.split(','));
    head.method == Method::GET
        && protocols.any(|name| name.trim().eq_ignore_ascii_case("websocket"))
}

fn ended() -> HttpAnswer {
    serve::error(403, "evalkit: this address belongs to no running trial")
}

async fn answer_in_trial(
    cx: Context,
    admitted: Option<&Admitted>,
    head: &Parts,
    body: Incoming,
) -> HttpAnswer {
    let proxied = cx.state::<Proxied>();
    let (body, room) = match intake::read(&cx, &head.headers, body).await {
        Ok(read) => read,
        Err(Unread::TooLarge) => return serve::too_large(head, MOST_REQUEST_BYTES),
        Err(Unread::Encoding(why)) => return serve::unreadable(head, why),
        Err(Unread::Broken(error)) => return serve::error(400, &format!("evalkit: {error}")),
    };
    let request = match lock(&proxied.session).read(head, &body) {
        Ok(request) => request,
        Err(finished) => return finished,
    };
    drop(body);
    if admitted.is_some_and(|admitted| admitted.is_of_an_earlier_trial(&cx, &request)) {
        return ended();
    }
    if let Some(wire) = &request.wire {
        secrets::learn_fields("", wire.rest());
        wire.credentials().iter().for_each(|(name, value)| secrets::learn_fields(name, value));
    }
    let (sender, answer) = oneshot::channel();
    let in_flight = Arc::clone(&proxied.in_flight).read_owned().await;
    {
        let mut requests = lock(&proxied.requests);
        while requests.try_join_next().is_some() {}
        requests.spawn(async move {
            relay::answer(&cx, (request, room), sender).await;
            drop(in_flight);
        });
    }
    answer.await.unwrap_or_else(|_| ended())
}

fn route_of(path: &str) -> Option<Route> {
    let secret = path.strip_prefix(PREFIX)?.split('/').next()?;
    let secret = u128::from_str_radix(secret, 16).ok()?;
    lock(&ROUTES).get(&secret).cloned()
}
