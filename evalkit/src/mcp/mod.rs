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
//!
//! - `--record` does not repeat the calls that it has, so `--rerecord` a server that keeps state.
//! - `isError` and a JSON-RPC error are failed calls, and so is a result such as `{"ok": false}`.
//! - A result is its structured content, or else its text. Images and sound are only named.
//! - The tool list is read once.
//! - On Unix, child processes end even after `kill -9`. On Linux so does one that has left its
//!   process group. A container is its engine's process, and is not reached.

mod connection;
mod result;
mod sources;
#[cfg(test)]
mod tests;
mod transport;

use std::fmt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use evalkit_providers::{ToolCall, ToolSpec, long_integer};
use serde_json::{Map, Value};

use crate::context::{
    Body, Context, ModelError, NOT_RUN, NotRun, Origin, Permission, RealCall, Tool, ToolExchange,
};
use crate::model::recording::tool_list::tool_list;
use crate::score::Fault;
use crate::support::Problem;
use crate::support::error::Error;
use crate::support::public_error;
use connection::Connection;
use sources::SourceTree;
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
    /// `None` when it is replayed.
    _connection: Option<Arc<Connection>>,
}

/// Says how to reach a [`Server`].
#[must_use = "nothing starts until `connect` is called"]
pub struct Connector {
    name: String,
    transport: Transport,
    headers: Vec<(String, String)>,
    timeout: Duration,
    prefix: String,
    is_recorded: bool,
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
            is_recorded: false,
        }
    }

    /// Sends this header, such as `Authorization`, with each HTTP request. A key in it is redacted.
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

    /// Has a replay take its tools and their results from the recording, and never start it, whatever
    /// `safe_tools` says. The list is kept under the server's name, so give each server its own.
    pub fn recorded(mut self) -> Self {
        self.is_recorded = true;
        self
    }

    /// Starts or reaches the server, and lists its tools.
    ///
    /// It blocks until then, so it works in an option such as `tools = ..` as well as in a hook.
    pub fn connect(self) -> Result<Server, ServerError> {
        let name = Arc::<str>::from(self.name.as_str());
        let mut connection = Err(ServerError::new(&name, Problem::new("is only replayed")));
        let source_tree = self.transport.source_tree();
        let sources = || source_tree.map(SourceTree::hashes).unwrap_or_default();
        let connect = || {
            let opened = Connection::open(self.name, self.transport, self.headers, self.timeout);
            let opened = opened.inspect_err(|error| connection = Err(error.clone()));
            let (opened, listed) = opened.map_err(|error| error.0)?;
            connection = Ok(Arc::new(opened));
            let spec = |listed: rmcp::model::Tool| {
                let schema = Value::Object(Map::clone(&listed.input_schema));
                ToolSpec::new(listed.name, listed.description.unwrap_or_default(), schema)
            };
            Ok(listed.into_iter().map(spec).collect())
        };
        let listed = tool_list(&name, self.is_recorded, sources, connect)
            .map_err(|why| ServerError(why.place(format!("MCP server `{name}`"))))?;
        let tools = listed.map_err(ServerError)?.into_iter().map(|spec| {
            let shown = format!("{}{}", self.prefix, spec.name());
            let tool = Tool::new(shown, spec.description(), spec.parameters().clone());
            let forwarder = Forwarder {
                connection: connection.clone(),
                server: Arc::clone(&name),
                is_recorded: self.is_recorded,
                names: Arc::new((tool.name().to_owned(), spec.name().to_owned())),
            };
            let tool = tool.fake(move |cx, arguments| forwarder.clone().forward(cx, arguments));
            Tool { server: Some(Arc::clone(&name)), body: Body::Plain, ..tool }
        });
        Ok(Server { tools: tools.collect(), name, _connection: connection.ok() })
    }
}

/// Gets a call its result, from the server or from an earlier one.
#[derive(Clone)]
struct Forwarder {
    /// `Err` if only the server's recorded tools are known.
    connection: Result<Arc<Connection>, ServerError>,
    server: Arc<str>,
    is_recorded: bool,
    /// The tool's name as a model sees it, and as the server knows it.
    names: Arc<(String, String)>,
}

impl Forwarder {
    async fn forward(self, cx: Context, arguments: Map<String, Value>) -> Result<Value, Error> {
        let call = &ToolCall::new(&self.names.0, Value::from(arguments));
        let origin = Origin::Server { name: &self.server, is_recorded: self.is_recorded };
        let exchange = match cx.permit(RealCall { call, origin }).await.map_err(Error::unlocated)? {
            Permission::Recall { result, .. } => result,
            Permission::Decline | Permission::Withhold => {
                return Err(Error::unlocated(NotRun(NOT_RUN.to_owned())));
            }
            Permission::Run => {
                let answer = self.ask(call).await.map_err(|broken| {
                    cx.note_fault(Fault::Setup, broken.to_string());
                    Error::unlocated(broken)
                })?;
                let is_error = answer.is_err();
                let result = answer.unwrap_or_else(|error| error.to_string().into());
                let server = Some(self.server.to_string());
                let exchange = ToolExchange { server, ..ToolExchange::new(call, result, is_error) };
                cx.trial.backend.keep_result(exchange.clone());
                exchange
            }
        };
        if exchange.is_error { Err(Error::unlocated(exchange.text())) } else { Ok(exchange.result) }
    }

    /// The inner error is the server's answer to a call that failed; the outer, that it gave none.
    async fn ask(&self, call: &ToolCall) -> Result<Result<Value, Error>, ModelError> {
        let broken = |why: String| ModelError::new(Fault::Setup, why);
        let connection = self.connection.as_ref().map_err(|why| broken(why.to_string()))?;
        let arguments = call.arguments().cloned().unwrap_or_default();
        // The MCP client writes requests from `Value`s, and so cannot send such a number.
        let is_long = |value: &Value| *long_integer::rounded(value) != *value;
        if let Some((name, _)) = arguments.iter().find(|(_, value)| is_long(value)) {
            let tool = call.name();
            return Err(broken(format!(
                "`{tool}` was not called: its argument `{name}` holds an integer beyond 64 bits, \
                 which cannot reach an MCP server unrounded; make that argument a string"
            )));
        }
        connection
            .call(self.names.1.clone(), arguments)
            .await
            .map_err(|why| broken(why.to_string()))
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
