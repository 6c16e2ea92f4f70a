//! Tools from Model Context Protocol servers, over stdio or streamable HTTP.
//!
//! ```
//! use std::process::Command;
//!
//! use evalkit::mcp::Server;
//! use evalkit::prelude::*;
//!
//! async fn evaluate(cx: &Context) -> Result<Score> {
//!     let shop = Server::stdio("shop", Command::new("shop-mcp")).connect()?;
//!     let trace = cx.prompt("Where is order A-1042?").tools(shop.tools()).run().await?;
//!     Ok(check::served_by(&trace, "lookup_order", "shop"))
//! }
//! ```

mod connection;
mod result;
#[cfg(test)]
mod tests;
mod transport;

use std::fmt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use crate::context::{Context, Tool};
use crate::score::Fault;
use crate::support::Problem;
use crate::support::error::Error;
use crate::support::public_error;
use connection::Connection;
use transport::Transport;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// A connected server. Clones share the connection, from any thread or runtime.
///
/// A child process is killed, with all that it started, when the last clone and the last of its
/// tools are dropped, or when the run ends.
#[derive(Clone)]
pub struct Server {
    name: Arc<str>,
    tools: Vec<Tool>,
    _connection: Arc<Connection>,
}

/// Says how to reach a [`Server`].
#[must_use = "nothing starts until `connect` is called"]
pub struct Connector {
    name: String,
    transport: Transport,
    headers: Vec<(String, String)>,
    timeout: Duration,
    prefix: String,
}

/// A server could not be reached, hung or died. In a trial this is a `setup` fault.
#[derive(Clone, Debug)]
pub struct ServerError(Problem);
public_error!(ServerError);

impl ServerError {
    /// `what` goes on from the server's name, as in "did not answer".
    fn new(server: &str, what: Problem) -> Self {
        Self(what.reworded(|what| format!("MCP server `{server}` {what}")))
    }
}

impl Server {
    /// A server that `command` starts. Traces and errors call it `name`.
    pub fn stdio(name: impl Into<String>, command: Command) -> Connector {
        Connector::new(name.into(), Transport::Stdio(Box::new(command)))
    }

    /// A server that speaks streamable HTTP at `url`. Traces and errors call it `name`.
    pub fn http(name: impl Into<String>, url: impl Into<String>) -> Connector {
        Connector::new(name.into(), Transport::Http(url.into()))
    }

    /// What traces and errors call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The tools that it advertised, from every page of its list.
    ///
    /// Offering them executes nothing. Only [`run`](crate::PromptBuilder::run),
    /// [`Context::call`] and [`Context::dispatch`] send a call to the server.
    pub fn tools(&self) -> Vec<Tool> {
        self.tools.clone()
    }

    /// One of its tools, by the name that a model sees.
    pub fn tool(&self, name: &str) -> Result<Tool, ServerError> {
        self.tools.iter().find(|tool| tool.name() == name).cloned().ok_or_else(|| {
            let close = crate::support::text::closest(name, self.tools.iter().map(Tool::name));
            let hint = close.map(|close| format!("did you mean `{close}`?"));
            let what = Problem::new(format!("has no tool `{name}`"));
            ServerError::new(&self.name, hint.into_iter().fold(what, Problem::hint))
        })
    }
}

impl Connector {
    fn new(name: String, transport: Transport) -> Self {
        Self {
            name,
            transport,
            headers: Vec::new(),
            timeout: DEFAULT_TIMEOUT,
            prefix: String::new(),
        }
    }

    /// Sends this header, such as `Authorization`, with each HTTP request. No error shows its value.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Limits the wait for connecting, and for each call. The default is 30 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Puts `prefix` before each tool's name, to tell apart the tools of servers that share a name.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into();
        self
    }

    /// Starts or reaches the server, and lists its tools.
    ///
    /// It blocks until then, so it works in an option such as `tools = ..` as well as in a hook.
    pub fn connect(self) -> Result<Server, ServerError> {
        let name = Arc::<str>::from(self.name.as_str());
        let (connection, listed) =
            Connection::open(self.name, self.transport, self.headers, self.timeout)?;
        let connection = Arc::new(connection);
        let tools = listed.into_iter().map(|listed| {
            let schema = Value::Object(Map::clone(&listed.input_schema));
            let description = listed.description.unwrap_or_default();
            let tool = Tool::new(format!("{}{}", self.prefix, listed.name), description, schema);
            let connection = Arc::clone(&connection);
            Tool { server: Some(Arc::clone(&name)), ..tool }.fake(move |cx, arguments| {
                forward(cx, Arc::clone(&connection), listed.name.to_string(), arguments)
            })
        });
        Ok(Server { tools: tools.collect(), name, _connection: connection })
    }
}

async fn forward(
    cx: Context,
    connection: Arc<Connection>,
    tool: String,
    arguments: Map<String, Value>,
) -> Result<Value, Error> {
    match connection.call(tool, arguments).await {
        Ok(answer) => answer,
        Err(broken) => {
            cx.note_fault(Fault::Setup, broken.to_string());
            Err(Error::unlocated(broken))
        }
    }
}

/// Makes the trial a `setup` fault if its evaluation failed because a server did.
pub(crate) fn note_failure(cx: &Context, error: &Error) {
    if error.causes().any(|cause| cause.is::<ServerError>()) {
        cx.note_fault(Fault::Setup, error.reason());
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("name", &self.name).field("tools", &self.tools).finish()
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connector").field("name", &self.name).finish_non_exhaustive()
    }
}
