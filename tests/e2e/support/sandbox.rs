//! A scratch folder that stands in for a user's package.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::Server;
use super::wording::assert_speaks_no_rust;

/// A scratch package. Programs run inside it with a clean environment, so they see no key, and
/// keep their runs, recordings and baselines there.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A sandbox whose `evalkit.toml` names `server` as the provider `mock`.
    pub fn with_server(server: &Server) -> Self {
        let sandbox = Self::new();
        let url = server.url();
        let config =
            format!("[providers.mock]\nprotocol = \"openai-chat\"\nbase_url = \"{url}/v1\"\n");
        sandbox.write("evalkit.toml", config);
        sandbox
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative))
            .unwrap_or_else(|error| panic!("{relative}: {error}"))
    }

    /// `program`, ready to run in this sandbox with `args`, which are split at spaces.
    pub fn command(&self, program: impl AsRef<Path>, args: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(args.split_whitespace()).current_dir(self.0.path()).stdin(Stdio::null());
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command
    }

    /// The evaluations of `tests/fixtures/suite`, ready to run.
    pub fn suite_command(&self, args: &str) -> Command {
        self.command(env!("CARGO_BIN_EXE_fixture-suite"), args)
    }

    /// Runs the evaluations of `tests/fixtures/suite`.
    pub fn suite(&self, args: &str) -> Outcome {
        Outcome::of(&mut self.suite_command(args))
    }

    /// The `evalkit` command, ready to run.
    pub fn cli_command(&self, args: &str) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_fixture-cli"), args);
        // The `cargo` on the PATH may be rustup's, which cannot run in a clean environment.
        command.env("CARGO", env!("CARGO"));
        command
    }

    /// Runs the `evalkit` command.
    pub fn cli(&self, args: &str) -> Outcome {
        Outcome::of(&mut self.cli_command(args))
    }

    /// The folders of the stored runs, oldest first.
    pub fn runs(&self) -> Vec<PathBuf> {
        sorted_entries(&self.path(".evalkit/runs"))
    }

    /// The last record of each trial of the latest run, in the order in which they were written.
    pub fn trials(&self) -> Vec<Value> {
        let files = sorted_entries(&self.runs().pop().expect("no run was stored"));
        let files = files.iter().filter(|file| file.extension().is_some_and(|end| end == "jsonl"));
        let text: String = files.map(|file| fs::read_to_string(file).unwrap()).collect();
        let records = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let mut seen = std::collections::HashSet::new();
        let is_last = |trial: &Value| {
            let model = trial.get("asked").unwrap_or(&trial["model"]);
            let key = ["test", "row", "variant", "repeat"].map(|field| trial[field].to_string());
            trial["type"] == "trial" && seen.insert((key, model.to_string()))
        };
        let mut trials = Vec::from_iter(records.rev().filter(is_last));
        trials.reverse();
        trials
    }
}

fn sorted_entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

/// How a program ended. Each assertion shows all that it printed when it fails.
#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let outcome = Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        };
        // The command is not known here, but a run that failed or was stopped names it. So does a
        // later report of that run.
        if ["rerun", "resume"].iter().any(|label| outcome.holds(&format!("{label}: evalkit run"))) {
            assert_speaks_no_rust(&outcome.text());
        }
        outcome
    }
}

impl Outcome {
    /// Runs `command`. If that is `evalkit run`, it fails the test for any Rust in the output.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let outcome = Self::from(command.output().unwrap());
        let is_the_cli = command.get_program() == env!("CARGO_BIN_EXE_fixture-cli");
        if is_the_cli && command.get_args().any(|word| word == "run") {
            assert_speaks_no_rust(&outcome.text());
        }
        outcome
    }

    /// Both streams.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// The flags of the command that was printed after `label`, such as `resume:`.
    #[track_caller]
    pub fn printed_flags(&self, label: &str) -> &str {
        let command = self.stdout.lines().find_map(|line| line.strip_prefix(label));
        let flags = command.and_then(|command| command.split_once(" -- "));
        flags.unwrap_or_else(|| panic!("no `{label}` command in:\n{}", self.text())).1
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, Some(code), "output:\n{}", self.text());
        self
    }

    /// Asserts that the output holds `words`, however it was wrapped or aligned.
    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        assert!(self.holds(words), "`{words}` is missing from:\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn never_says(&self, words: &str) -> &Self {
        assert!(!self.holds(words), "`{words}` is in:\n{}", self.text());
        self
    }

    fn holds(&self, words: &str) -> bool {
        let fold = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        fold(&self.text()).contains(&fold(words))
    }
}
