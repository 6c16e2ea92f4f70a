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
//! - `--record` does not repeat the calls that it has, so `--rerecord` a recorded server that keeps
//!   state.
//! - `isError` and a JSON-RPC error are failed calls, and so is a result such as `{"ok": false}`.
//! - A result is its structured content, or else its text. Images and sound are only named.
//! - The tool list is read once.
//! - On Unix, child processes end even after `kill -9`. One that leaves its process group, such as
//!   a daemon or a container, is not reached.

mod connection;
mod result;
#[cfg(test)]
mod tests;
mod transport;

use std::fmt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use evalkit_providers::{Request, Response, Stop, ToolCall, ToolSpec, long_integer};
use serde_json::{Map, Value};

use crate::context::{Body, Context, ModelError, Tool};
use crate::model::recording::tool_list::tool_list;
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

    /// Records its tool list and its results with the model's answers, so that a replay needs no
    /// server. The list is kept under the server's name, so give different servers different ones.
    pub fn recorded(mut self) -> Self {
        self.is_recorded = true;
        self
    }

    /// Starts or reaches the server, and lists its tools.
    ///
    /// It blocks until then, so it works in an option such as `tools = ..` as well as in a hook.
    pub fn connect(self) -> Result<Server, ServerError> {
        let name = Arc::<str>::from(self.name.as_str());
        let mut connection = None;
        let connect = || {
            let (opened, listed) =
                Connection::open(self.name, self.transport, self.headers, self.timeout)?;
            connection = Some(Arc::new(opened));
            let spec = |listed: rmcp::model::Tool| {
                let schema = Value::Object(Map::clone(&listed.input_schema));
                ToolSpec::new(listed.name, listed.description.unwrap_or_default(), schema)
            };
            Ok(listed.into_iter().map(spec).collect())
        };
        let listed = if self.is_recorded { tool_list(&name, connect) } else { Ok(connect()) };
        let listed =
            listed.map_err(|why| ServerError(why.place(format!("MCP server `{name}`"))))?;
        let tools = listed?.into_iter().map(|spec| {
            let shown = format!("{}{}", self.prefix, spec.name());
            let tool = Tool::new(shown, spec.description(), spec.parameters().clone());
            let recorded_as = self.is_recorded.then(|| Arc::clone(&name));
            let forwarder = Forwarder { connection: connection.clone(), recorded_as };
            let tool = tool.fake(move |cx, arguments| {
                forwarder.clone().forward(cx, ToolCall::new(spec.name(), Value::from(arguments)))
            });
            Tool { server: Some(Arc::clone(&name)), body: Body::Plain, ..tool }
        });
        Ok(Server { tools: tools.collect(), name, _connection: connection })
    }
}

/// Gets a call its result, from the server or from the recording.
#[derive(Clone)]
struct Forwarder {
    connection: Option<Arc<Connection>>,
    /// The server's name, if it is recorded.
    recorded_as: Option<Arc<str>>,
}

impl Forwarder {
    async fn forward(self, cx: Context, call: ToolCall) -> Result<Value, Error> {
        let answer = match &self.recorded_as {
            None => self.ask(&call).await,
            Some(server) => {
                let request = Request::new([Response::calls([call.clone()]).to_message()]);
                let live = Box::pin(async { self.ask(&call).await.map(to_response) });
                cx.trial.backend.ask_server(server, &request, live).await.map(from_response)
            }
        };
        answer.unwrap_or_else(|broken| {
            cx.note_fault(Fault::Setup, broken.to_string());
            Err(Error::unlocated(broken))
        })
    }

    /// The inner error is the server's answer to a call that failed; the outer, that it gave none.
    async fn ask(&self, call: &ToolCall) -> Result<Result<Value, Error>, ModelError> {
        let broken = |why: String| ModelError::new(Fault::Setup, why);
        let connection = self.connection.as_ref();
        let connection = connection.ok_or_else(|| broken("the server is only replayed".into()))?;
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
        connection.call(call.name().into(), arguments).await.map_err(|why| broken(why.to_string()))
    }
}

/// A result in the form that recordings hold: its JSON, or a refusal with the error's message.
fn to_response(result: Result<Value, Error>) -> Response {
    let stop = if result.is_ok() { Stop::End } else { Stop::Refusal };
    let mut response =
        Response::text(result.map_or_else(|why| why.to_string(), |it| it.to_string()));
    response.stop = stop;
    response
}

fn from_response(response: Response) -> Result<Value, Error> {
    match response.stop {
        Stop::End => serde_json::from_str(&response.text).map_err(Error::unlocated),
        _ => Err(Error::unlocated(response.text)),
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
