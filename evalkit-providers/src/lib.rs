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

pub use self::http::HttpProvider;
#[doc(hidden)]
pub use self::http::{http_client, install_default_cryptography};
pub use call::{Arguments, ToolCall};
pub use endpoint::{Endpoint, MaxTokensField};
pub use error::{EndpointError, ErrorKind, ProviderError};
pub use image::Image;
pub use message::{Message, NativeTurn};
pub use protocol::Protocol;
#[doc(hidden)]
pub use protocol::forms::{read_content, read_image, read_message};
#[doc(hidden)]
pub use protocol::serve;
#[doc(hidden)]
pub use protocol::unlisted::Unlisted;
pub use provider::{BoxFuture, Provider};
pub use request::{Request, Settings, ToolChoice};
pub use response::{Response, Stop, Usage};
pub use scripted::Scripted;
pub use tool::ToolSpec;
