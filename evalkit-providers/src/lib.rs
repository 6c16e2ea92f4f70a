//! Model providers for evalkit: five protocols behind one [`Request`] and one [`Response`].

#![warn(missing_docs)]

mod call;
#[doc(hidden)]
pub mod conversation;
mod endpoint;
mod error;
mod http;
#[doc(hidden)]
pub mod json;
mod message;
mod protocol;
mod provider;
mod request;
mod response;
mod scripted;
mod tool;
mod vendor;

pub use call::{Arguments, ToolCall};
pub use endpoint::{Endpoint, MaxTokensField};
pub use error::{EndpointError, ErrorKind, ProviderError};
pub use http::HttpProvider;
#[doc(hidden)]
pub use http::http_client;
#[doc(hidden)]
pub use http::install_default_cryptography;
pub use message::{Message, NativeTurn};
pub use protocol::Protocol;
#[doc(hidden)]
pub use protocol::forms::{read_content, read_message};
pub use provider::{BoxFuture, Provider};
pub use request::{Request, Settings, ToolChoice};
pub use response::{Response, Stop, Usage};
pub use scripted::Scripted;
pub use tool::ToolSpec;
