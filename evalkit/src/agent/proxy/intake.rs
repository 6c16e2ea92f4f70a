//! Reads the body of an agent's request, once there is room for it in memory.
//!
//! A request takes many times its size while it is parsed, translated and sent on. So large ones
//! take turns, and the others wait in their senders' sockets. None of them can wait for ever,
//! because a request has room only while it waits for a model or while its bytes keep coming.
//!
//! The size of a compressed request is what it has once it is decompressed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::HeaderMap;
use hyper::body::{Body, Incoming};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

use super::encoding::Encoding;
use crate::context::Context;

/// The most that any of the vendors takes.
pub(super) const MOST_REQUEST_BYTES: usize = 32 << 20;

/// The room that all requests share. A larger one takes all of it.
const ROOM_BYTES: usize = 24 << 20;

/// A request of this size takes less than its trial's thread does, and needs no room.
const SMALL: usize = 64 << 10;

/// After so long without a byte, an upload gives its room up until it goes on.
const STALLED: Duration = Duration::from_secs(1);

static FREE_BYTES: Semaphore = Semaphore::const_new(ROOM_BYTES);

/// Trials that have not had room yet join the queue for it one at a time. A trial keeps its messages
/// until it ends, so those that have begun should end before many more begin.
static NEWCOMERS: Mutex<()> = Mutex::const_new(());

#[derive(Default)]
struct HasHadRoom(AtomicBool);

/// A request's share of memory, until this is dropped.
pub(super) struct Room {
    _bytes: Option<SemaphorePermit<'static>>,
}

pub(super) enum Unread {
    TooLarge,
    /// It is compressed in an unknown way, or not as it says.
    Encoding(String),
    Broken(hyper::Error),
}

pub(super) async fn read(
    cx: &Context,
    headers: &HeaderMap,
    mut incoming: Incoming,
) -> Result<(Vec<u8>, Room), Unread> {
    let encoding = Encoding::of(headers);
    // A body that comes in chunks may turn out to have any size.
    let promised = incoming.size_hint().exact().unwrap_or(MOST_REQUEST_BYTES as u64);
    if promised > MOST_REQUEST_BYTES as u64 {
        return Err(Unread::TooLarge);
    }
    // A compressed body may also have any size, so it reserves room for the largest.
    let needed =
        if matches!(encoding, Ok(Some(_))) { MOST_REQUEST_BYTES } else { promised as usize };
    let (mut body, mut room) = (Vec::new(), None);
    loop {
        let frame = match tokio::time::timeout(STALLED, incoming.frame()).await {
            Ok(Some(frame)) => frame.map_err(Unread::Broken)?,
            Ok(None) => break,
            Err(_) => {
                room = None;
                continue;
            }
        };
        let chunk = frame.into_data().unwrap_or_default();
        let size = body.len() + chunk.len();
        if size > MOST_REQUEST_BYTES {
            return Err(Unread::TooLarge);
        }
        if size > SMALL && room.is_none() {
            room = wait_for_room(cx, needed).await;
            body.reserve_exact(chunk.len() + incoming.size_hint().lower() as usize);
        }
        body.extend_from_slice(&chunk);
    }
    // An unknown encoding is reported only now that the whole body is read. A client that is refused
    // in the middle of its upload sees a broken pipe, and not the reason.
    if let Some(encoding) = encoding.map_err(Unread::Encoding)?.filter(|_| !body.is_empty()) {
        let decode = |most| encoding.decode(&body, most).map_err(Unread::Encoding);
        body = match decode(SMALL)? {
            Some(small) => small,
            None => {
                if room.is_none() {
                    room = wait_for_room(cx, needed).await;
                }
                decode(MOST_REQUEST_BYTES)?.ok_or(Unread::TooLarge)?
            }
        };
    }
    let room = Room { _bytes: room.and_then(|mut room| room.split(body.len().min(ROOM_BYTES))) };
    Ok((body, room))
}

async fn wait_for_room(cx: &Context, bytes: usize) -> Option<SemaphorePermit<'static>> {
    // Like the wait for a provider's slot, this does not count against the timeout.
    let _queued = cx.trial.backend.queue();
    let is_new = !cx.state::<HasHadRoom>().0.swap(true, Ordering::Relaxed);
    let _turn = if is_new { Some(NEWCOMERS.lock().await) } else { None };
    FREE_BYTES.acquire_many(bytes.min(ROOM_BYTES) as u32).await.ok()
}
