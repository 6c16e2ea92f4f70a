//! JSON-RPC messages, each after a `Content-Length` header.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use serde_json::Value;

use crate::support::Problem;
use crate::support::text::excerpt;

const MAX_HEADER: u64 = 4096;
const MAX_MESSAGE: usize = 64 << 20;

/// Both directions have a thread, so that a server that stops reading cannot block past a timeout.
pub(super) struct Connection {
    pub(super) outgoing: Sender<Value>,
    /// An error says what the server did, and is the last thing received.
    pub(super) incoming: Receiver<Result<Value, Problem>>,
}

impl Connection {
    pub(super) fn new(
        from: impl Read + Send + 'static,
        mut to: impl Write + Send + 'static,
    ) -> Self {
        let (outgoing, unsent) = mpsc::channel();
        thread::spawn(move || unsent.iter().try_for_each(|message| write(&mut to, &message)));
        let (received, incoming) = mpsc::sync_channel(1024);
        thread::spawn(move || {
            let mut from = BufReader::new(from);
            loop {
                let message = read(&mut from);
                let last = message.is_err();
                if received.send(message).is_err() || last {
                    break;
                }
            }
        });
        Self { outgoing, incoming }
    }
}

pub(super) fn write(to: &mut impl Write, message: &Value) -> io::Result<()> {
    let body = message.to_string();
    to.write_all(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes())?;
    to.flush()
}

pub(super) fn read(from: &mut impl BufRead) -> Result<Value, Problem> {
    let mut length = None;
    let length = loop {
        let mut line = Vec::new();
        if from.take(MAX_HEADER).read_until(b'\n', &mut line).unwrap_or(0) == 0 {
            return Err("stopped".into());
        }
        let line = String::from_utf8_lossy(&line);
        match (line.trim(), line.split_once(':'), length) {
            ("", _, Some(length)) => break length,
            ("", ..) => {}
            (_, Some((name, value)), _) if name.eq_ignore_ascii_case("content-length") => {
                let stated = value.trim().parse().ok().filter(|length| *length <= MAX_MESSAGE);
                length = Some(
                    stated.ok_or("sent a message that is over 64 MiB, or has no valid length")?,
                );
            }
            (_, Some(_), _) => {}
            (line, ..) => {
                return Err(
                    format!("wrote {:?}, which is not the protocol", excerpt(line, 80)).into()
                );
            }
        }
    };
    let mut body = vec![0; length];
    from.read_exact(&mut body).map_err(|_| "stopped in the middle of a message")?;
    serde_json::from_slice(&body)
        .map_err(|error| format!("sent a message that is not JSON ({error})").into())
}
