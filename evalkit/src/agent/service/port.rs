//! The port that a copy of a service listens on.
//!
//! Seconds may pass between the choice of a port and the moment when the service binds it. If another
//! server took the port meanwhile, it would get the cases. So evalkit does not ask the system for a
//! free port, which the system could offer to the next program that asks. It takes one from below the
//! range that the system hands out, and claims it so that no other run of evalkit takes it too.

use std::net::{Ipv4Addr, UdpSocket};
use std::ops::Range;
use std::time::{Duration, Instant};

use tokio::net::{TcpSocket, TcpStream};
use tokio::time::sleep;

use crate::support::Problem;

/// Linux hands out ports from 32768, and macOS and Windows from 49152.
const CANDIDATES: Range<u16> = 20_000..26_000;

/// A claim is a UDP socket this far above the port. The system lets only one process hold it, and
/// frees it however that process ends. It is not on the port itself, which a server of HTTP/3 needs.
const CLAIM_OFFSET: u16 = CANDIDATES.end - CANDIDATES.start;

/// How long a process that has been killed may still hold its port.
const RELEASE: Duration = Duration::from_secs(1);

const POLL: Duration = Duration::from_millis(100);

pub(super) struct Port {
    pub(super) number: u16,
    _claim: Option<UdpSocket>,
}

impl Port {
    /// Chooses a port that is free, and that stays free until the service takes it.
    pub(super) async fn choose(host: &str) -> Result<Self, Problem> {
        // Starting anywhere keeps a new copy off the port of one that is still being killed.
        let start = fastrand::u16(CANDIDATES);
        for number in (start..CANDIDATES.end).chain(CANDIDATES.start..start) {
            if let Some(port) = Self::claim(host, number).await {
                return Ok(port);
            }
        }
        let (first, last) = (CANDIDATES.start, CANDIDATES.end - 1);
        Err(Problem::new(format!("no port from {first} to {last} is free for the service"))
            .hint("write a free port in the `url`, in place of `{port}`"))
    }

    async fn claim(host: &str, number: u16) -> Option<Self> {
        let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number + CLAIM_OFFSET)).ok()?;
        // This socket never listens, so it cannot be taken for the service, and it is closed at once.
        TcpSocket::new_v4().ok()?.bind((Ipv4Addr::LOCALHOST, number).into()).ok()?;
        // A server on `::1` does not stand in the way of that socket, but it may be the `host`.
        (!listens(host, number).await).then_some(Self { number, _claim: Some(claim) })
    }

    /// Takes the port that the user named. Another server on it would get the cases, with its real
    /// keys and tools.
    pub(super) async fn named(host: &str, number: u16) -> Result<Self, Problem> {
        let deadline = Instant::now() + RELEASE;
        while listens(host, number).await {
            if Instant::now() > deadline {
                let problem = format!("something is listening on port {number} already");
                return Err(Problem::new(problem).hint(
                    "stop it, or write `{port}` in the `url` so that evalkit chooses a free one",
                ));
            }
            sleep(POLL).await;
        }
        Ok(Self { number, _claim: None })
    }
}

pub(super) async fn listens(host: &str, port: u16) -> bool {
    // A socket that is given the very port that it asks for connects to itself.
    let is_another = |stream: TcpStream| stream.local_addr().ok() != stream.peer_addr().ok();
    TcpStream::connect((host, port)).await.is_ok_and(is_another)
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    const HOST: &str = "127.0.0.1";

    #[tokio::test]
    async fn a_chosen_port_is_below_those_that_the_system_hands_out() {
        let port = Port::choose(HOST).await.unwrap();
        assert!(port.number < 32_768, "{}", port.number);
    }

    #[tokio::test]
    async fn a_chosen_port_is_not_given_again_before_its_service_listens() {
        let port = Port::choose(HOST).await.unwrap();
        assert!(Port::claim(HOST, port.number).await.is_none());
    }

    #[tokio::test]
    async fn the_service_can_bind_its_port_and_then_nobody_is_given_it() {
        let port = Port::choose(HOST).await.unwrap();
        let (number, _service) = (port.number, TcpListener::bind((HOST, port.number)).unwrap());
        drop(port);
        assert!(Port::claim(HOST, number).await.is_none());
    }
}
