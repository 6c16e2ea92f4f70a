//! Model providers for evalkit: five protocols behind one [`Request`] and one [`Response`].
//!
//! What is hidden from these docs serves evalkit alone, and may change in any release.

#![warn(missing_docs)]

mod call;
#[doc(hidden)]
pub mod conversation;
mod endpoint;
mod error;
mod http;
mod image;
#[doc(hidden)]
pub mod json;
#[doc(hidden)]
pub mod long_integer;
mod message;
mod protocol;
mod provider;
mod request;
mod response;
mod scripted;
mod tool;
mod vendor;

// What users name, through `evalkit` and `evalkit::providers`.
pub use call::{Arguments, ToolCall};
pub use error::{ErrorKind, ProviderError};
pub use image::Image;
pub use message::{Message, NativeTurn};
pub use provider::{BoxFuture, Provider};
pub use request::{Request, Settings, ToolChoice};
pub use response::{Response, Stop, Usage};
pub use scripted::Scripted;
pub use tool::ToolSpec;

// What is public only because the crate `evalkit` needs it.
#[doc(hidden)]
pub use self::{
    endpoint::{Endpoint, MaxTokensField},
    error::EndpointError,
    http::{HttpProvider, http_client, install_default_cryptography},
    protocol::forms::{read_content, read_message},
    protocol::{Protocol, serve, unlisted::Unlisted},
};
