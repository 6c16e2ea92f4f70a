//! Model providers for evalkit: five protocols behind one [`Request`] and one [`Response`].

mod call;
mod error;
mod message;
mod provider;
mod request;
mod response;
mod scripted;
mod tool;

pub use call::{Arguments, ToolCall};
pub use error::{ErrorKind, ProviderError};
pub use message::{Message, NativeTurn};
pub use provider::{BoxFuture, Provider};
pub use request::{Request, Settings, ToolChoice};
pub use response::{Response, Stop, Usage};
pub use scripted::Scripted;
pub use tool::ToolSpec;
