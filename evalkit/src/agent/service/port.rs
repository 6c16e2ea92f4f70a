//! The port that a copy of a service listens on.
//!
//! Seconds may pass between the choice of a port and the moment when the service binds it. If another
//! server took the port meanwhile, it would get the cases. So evalkit does not ask the system for a
//! free port, which the system could offer to the next program that asks. It takes one from below the
//! range that the system hands out, and claims it so that no other run of evalkit takes it too.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, UdpSocket};
use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio::net::{TcpSocket, TcpStream};
use tokio::time::sleep;

use crate::support::{Problem, lock};

/// Unless it is told otherwise, Linux hands out ports from 32768, and macOS and Windows from 49152.
const CANDIDATES: Range<u16> = 20_000..26_000;

/// How long a process that has been killed may still hold its port.
const RELEASE: Duration = Duration::from_secs(1);

const POLL: Duration = Duration::from_millis(100);

pub(super) struct Port {
    pub(super) number: u16,
    /// A UDP socket on the same number. It is not in the way of a server of plain HTTP, the system lets
    /// only one process hold it, and it is freed however that process ends.
    claim: Mutex<Option<UdpSocket>>,
}

impl Port {
    /// Chooses a free port, and claims it.
    pub(super) async fn choose(host: &str) -> Result<Self, Problem> {
        // Starting anywhere keeps a new copy off the port of one that is still being killed.
        let start = fastrand::u16(CANDIDATES);
        let mut why = io::Error::from(ErrorKind::AddrInUse);
        for number in (start..CANDIDATES.end).chain(CANDIDATES.start..start) {
            match Self::claim(host, number).await {
                Ok(port) => return Ok(port),
                Err(error) => why = error,
            }
        }
        let (first, last) = (CANDIDATES.start, CANDIDATES.end - 1);
        let problem = format!("the service can be given no port from {first} to {last}: {why}");
        Err(Problem::new(problem).hint("write a free port in the `url`, in place of `{port}`"))
    }

    async fn claim(host: &str, number: u16) -> io::Result<Self> {
        let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number))?;
        check_can_be_bound(number)?;
        // A server on `::1` does not stand in the way of that check, but it may be the `host`.
        if listens(host, number).await {
            return Err(ErrorKind::AddrInUse.into());
        }
        Ok(Self { number, claim: Mutex::new(Some(claim)) })
    }

    /// Takes the port that the user named. Another server on it would get the cases, with its real
    /// keys and tools.
    pub(super) async fn named(host: &str, number: u16) -> Result<Self, Problem> {
        let deadline = Instant::now() + RELEASE;
        loop {
            let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number));
            let problem = if listens(host, number).await {
                format!("something is listening on port {number} already")
            } else if claim.as_ref().is_err_and(|error| error.kind() == ErrorKind::AddrInUse) {
                format!("another run is starting a service on port {number}")
            } else {
                // The service may be allowed a port that evalkit is not, such as a container's port 80.
                return Ok(Self { number, claim: Mutex::new(claim.ok()) });
            };
            drop(claim);
            if Instant::now() > deadline {
                return Err(Problem::new(problem).hint(
                    "stop it, or write `{port}` in the `url` so that evalkit chooses a free one",
                ));
            }
            sleep(POLL).await;
        }
    }

    /// Gives up the claim, once the service has been killed.
    pub(super) fn release(&self) {
        lock(&self.claim).take();
    }
}

/// Binds the port as the most demanding server would. It never listens, so nothing can take it for
/// the service.
fn check_can_be_bound(port: u16) -> io::Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    // A child that another thread is starting holds a copy of this socket for a moment. This keeps
    // that copy out of the service's way.
    #[cfg(unix)]
    socket.set_reuseaddr(true)?;
    Ok(())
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
        assert!(Port::claim(HOST, port.number).await.is_err());
    }

    #[tokio::test]
    async fn a_named_port_is_refused_while_another_run_s_service_starts_there_and_not_afterwards() {
        let other = Port::choose(HOST).await.unwrap();
        let refusal = Port::named(HOST, other.number).await.err().unwrap();
        assert!(refusal.to_string().contains("another run"), "{refusal}");
        other.release();
        assert!(Port::named(HOST, other.number).await.is_ok());
    }

    #[tokio::test]
    async fn the_service_can_bind_its_port_and_then_nobody_is_given_it() {
        let port = Port::choose(HOST).await.unwrap();
        let (number, _service) = (port.number, TcpListener::bind((HOST, port.number)).unwrap());
        drop(port);
        assert!(Port::claim(HOST, number).await.is_err());
    }
}
