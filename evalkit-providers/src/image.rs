//! A picture that a model is shown.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// A picture: its data, or the URL by which an agent named it. Clones share their data.
///
/// It serialises with `media_type` and `data`, or with `url`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Image(Arc<Shared>);

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Shared {
    source: ImageSource,
    #[serde(skip)]
    fingerprint: OnceLock<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "an image needs `media_type` and `data`, or `url`")]
enum ImageSource {
    Data { media_type: String, data: String },
    Url { url: String },
}

impl Image {
    /// A picture of a type such as `image/png`, from the bytes of its file.
    pub fn from_bytes(media_type: impl Into<String>, bytes: &[u8]) -> Self {
        Self::from_base64(media_type, STANDARD.encode(bytes))
    }

    /// The same, from bytes that are in base64 already.
    pub fn from_base64(media_type: impl Into<String>, data: impl Into<String>) -> Self {
        Self::new(ImageSource::Data { media_type: media_type.into(), data: data.into() })
    }

    /// The picture that a `data:` URL holds, or a link to one.
    #[doc(hidden)]
    pub fn at(url: &str) -> Self {
        match url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
            Some((media_type, data)) => Self::from_base64(media_type, data),
            None => Self::new(ImageSource::Url { url: url.to_owned() }),
        }
    }

    fn new(source: ImageSource) -> Self {
        Self(Arc::new(Shared { source, fingerprint: OnceLock::new() }))
    }

    /// Its type, such as `image/png`; `None` for a URL.
    pub fn media_type(&self) -> Option<&str> {
        match &self.0.source {
            ImageSource::Data { media_type, .. } => Some(media_type),
            ImageSource::Url { .. } => None,
        }
    }

    /// Its bytes in base64; `None` for a URL.
    pub fn base64(&self) -> Option<&str> {
        match &self.0.source {
            ImageSource::Data { data, .. } => Some(data),
            ImageSource::Url { .. } => None,
        }
    }

    /// Where the model's server is to fetch it; `None` if it holds its data.
    pub fn url(&self) -> Option<&str> {
        match &self.0.source {
            ImageSource::Data { .. } => None,
            ImageSource::Url { url } => Some(url),
        }
    }

    pub(crate) fn to_url(&self) -> Cow<'_, str> {
        match &self.0.source {
            ImageSource::Data { media_type, data } => {
                format!("data:{media_type};base64,{data}").into()
            }
            ImageSource::Url { url } => url.into(),
        }
    }

    /// A hash of its type and data, or of its URL, that is the same on every machine.
    #[doc(hidden)]
    pub fn fingerprint(&self) -> u64 {
        *self.0.fingerprint.get_or_init(|| match &self.0.source {
            ImageSource::Data { media_type, data } => {
                xxh3_64_with_seed(data.as_bytes(), xxh3_64(media_type.as_bytes()))
            }
            ImageSource::Url { url } => xxh3_64(url.as_bytes()),
        })
    }
}

impl PartialEq for Image {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint() == other.fingerprint()
    }
}

/// The data would fill a terminal.
impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.media_type().or(self.url()).unwrap_or_default();
        write!(f, "Image({name:?}, {:016x})", self.fingerprint())
    }
}
