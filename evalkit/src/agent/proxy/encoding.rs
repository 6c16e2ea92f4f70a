//! The compression of a request's body.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;
use hyper::HeaderMap;
use hyper::header::CONTENT_ENCODING;
use ruzstd::decoding::StreamingDecoder;

/// A zstd decoder holds this much before it gives a byte. It is what the largest request may need.
const MOST_WINDOW_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Gzip,
    Zstd,
}

impl Encoding {
    /// `None` for a body that is not compressed. `Err` says why it cannot be read.
    pub(super) fn of(headers: &HeaderMap) -> Result<Option<Self>, String> {
        let values = headers.get_all(CONTENT_ENCODING).iter();
        let values = Vec::from_iter(values.map(|value| String::from_utf8_lossy(value.as_bytes())));
        let written = values.join(", ").to_lowercase();
        let names = written.split(',').map(str::trim);
        match Vec::from_iter(names.filter(|name| !["", "identity"].contains(name)))[..] {
            [] => Ok(None),
            ["gzip" | "x-gzip"] => Ok(Some(Self::Gzip)),
            ["zstd"] => Ok(Some(Self::Zstd)),
            _ => Err(format!(
                "the request's `Content-Encoding` is `{written:.60}`, and the proxy reads only \
                 `gzip` or `zstd`"
            )),
        }
    }

    /// The body, or `None` as soon as it turns out to be longer than `most` bytes.
    pub(super) fn decode(self, body: &[u8], most: usize) -> Result<Option<Vec<u8>>, String> {
        let (limit, mut plain) = (most as u64 + 1, Vec::new());
        let (name, outcome) = match self {
            Self::Gzip => {
                ("gzip", MultiGzDecoder::new(body).take(limit).read_to_end(&mut plain).map(drop))
            }
            Self::Zstd => ("zstd", read_zstd(body, limit, &mut plain)),
        };
        outcome.map_err(|error| format!("the request's body cannot be read as {name}: {error}"))?;
        Ok(Some(plain).filter(|plain| plain.len() <= most))
    }
}

/// A decoder reads one frame, and a body may have several.
fn read_zstd(mut body: &[u8], limit: u64, plain: &mut Vec<u8>) -> io::Result<()> {
    while !body.is_empty() && (plain.len() as u64) < limit {
        let frame = StreamingDecoder::new_with_max_window_size(&mut body, MOST_WINDOW_BYTES);
        frame.map_err(io::Error::other)?.take(limit - plain.len() as u64).read_to_end(plain)?;
    }
    Ok(())
}
