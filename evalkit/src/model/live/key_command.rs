//! A provider whose key is a short-lived token that a command prints.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use evalkit_providers::{
    BoxFuture, Endpoint, ErrorKind, HttpProvider, Provider, ProviderError, Request, Response,
};
use tokio::process::Command;
use tokio::sync::Mutex;

use crate::support::text::excerpt;
use crate::support::{Problem, children, secrets};

/// A command that takes longer is probably waiting for a login.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct KeyFromCommand {
    command: Vec<String>,
    /// Without a key.
    endpoint: Endpoint,
    /// Vertex takes a token where Gemini's own server takes a key.
    is_bearer: bool,
    current: Mutex<Arc<HttpProvider>>,
}

impl KeyFromCommand {
    /// Runs the command once, so that a run finds out before it begins whether it works.
    pub(super) fn new(
        command: &[String],
        endpoint: Endpoint,
        is_bearer: bool,
    ) -> Result<Self, Problem> {
        let first = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.map_err(Problem::new)?.block_on(connect(command, &endpoint, is_bearer))
        };
        // This thread may be inside a runtime already.
        let first = std::thread::scope(|scope| scope.spawn(first).join());
        let current = Mutex::new(first.map_err(|_| "`api_key_command` could not be waited for")??);
        Ok(Self { command: command.to_vec(), endpoint, is_bearer, current })
    }

    /// Requests that were refused together share one new token.
    async fn renewed(&self, stale: &Arc<HttpProvider>) -> Result<Arc<HttpProvider>, Problem> {
        let mut current = self.current.lock().await;
        if Arc::ptr_eq(&current, stale) {
            *current = connect(&self.command, &self.endpoint, self.is_bearer).await?;
        }
        Ok(Arc::clone(&current))
    }
}

impl Provider for KeyFromCommand {
    fn complete<'a>(
        &'a self,
        model: &'a str,
        request: &'a Request,
    ) -> BoxFuture<'a, Result<Response, ProviderError>> {
        Box::pin(async move {
            let provider = Arc::clone(&*self.current.lock().await);
            match provider.complete(model, request).await {
                Err(error) if error.kind() == ErrorKind::Unauthorized => {
                    let renewed = self.renewed(&provider).await;
                    let renewed = renewed.map_err(|why| error.with_message(why.to_string()))?;
                    renewed.complete(model, request).await
                }
                outcome => outcome,
            }
        })
    }
}

async fn connect(
    command: &[String],
    endpoint: &Endpoint,
    is_bearer: bool,
) -> Result<Arc<HttpProvider>, Problem> {
    let key = key(command).await.map_err(|why| why.place("`api_key_command`"))?;
    let endpoint = match is_bearer {
        true => endpoint.clone().bearer(&key),
        false => endpoint.clone().key_or_token(&key),
    };
    HttpProvider::new(endpoint).map(Arc::new).map_err(Problem::new)
}

/// Runs the command and returns the key that it prints. Errors never quote its standard output, since
/// that may hold the key.
async fn key(command: &[String]) -> Result<String, Problem> {
    let (program, args) = command.split_first().ok_or("it is empty")?;
    let failed = |why| {
        Problem::new(format!("`{program}` {why}")).hint("run it by hand, and log in if it asks")
    };
    let mut command = Command::new(program);
    command.args(args).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (child, _alive) = children::register(&mut command)
        .map_err(|error| failed(format!("cannot be run: {error}")))?;
    let output = tokio::time::timeout(PATIENCE, child.wait_with_output()).await;
    let output = output.map_err(|_| failed(format!("did not end within {PATIENCE:?}")))??;
    let [key, errors] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let key = key.trim();
    secrets::learn_key("api_key_command", key);
    if !output.status.success() {
        return Err(failed(format!(
            "ended with {}: {}",
            output.status,
            excerpt(errors.trim(), 300)
        )));
    }
    if key.is_empty() || key.contains(char::is_whitespace) {
        return Err(failed("must print the key, and nothing else".to_owned()));
    }
    Ok(key.to_owned())
}
