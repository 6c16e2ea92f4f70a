//! `evalkit run`: the harness without a compiler, for one dataset.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use clap::{Args, Command, FromArgMatches};
use evalkit_providers::Message;

use super::args::Flags;
use super::console::Console;
use super::{Exit, Program, other_kinds, read_flags};
use crate::agent::{Process, TrialProxy, without_keys};
use crate::cases::dataset::Row;
use crate::context::{Context, Prompt, Tool};
use crate::model::config::{Config, FILE_NAME, read_system_prompt};
use crate::registry::{Case, Condition, Evaluation, Inputs, Options, Position, row_reader};
use crate::run::Test;
use crate::score::{Fault, Score};
use crate::support::error::{Error, Result};
use crate::support::text::{excerpt, shell_quote};
use crate::support::workspace::MANIFEST;
use crate::support::{Problem, secrets};

const COMMAND: &str = "evalkit run";

/// The command's arguments. They are global because an evaluation is made of plain function pointers,
/// which cannot capture them. That is safe since a process runs one dataset.
static GIVEN: OnceLock<Given> = OnceLock::new();

#[derive(Args)]
struct Given {
    /// The cases: JSONL, JSON, CSV, TSV or YAML. The test is named after the file
    dataset: PathBuf,
    /// The tools to offer, as JSON or YAML. With an agent, they only check the cases
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// The system prompt. An agent must take it from the file that EVALKIT_MESSAGES names; to
    /// replace an agent's own, use --set system=FILE
    #[arg(long, value_name = "FILE")]
    system: Option<PathBuf>,
    /// Demand this, such as 'selection >= 0.9, arguments >= 0.9'. Others are pass, reply,
    /// success, recall.TOOL and precision.TOOL [default: pass >= 1]
    #[arg(long = "gate", value_name = "EXPR")]
    gates: Vec<String>,
    /// Keep the model's calls from the agent, so that no real tool runs
    #[arg(long)]
    withhold_calls: bool,
    /// Run in the folder of this member of the workspace, where all paths then start
    #[arg(long, short, value_name = "NAME")]
    package: Option<String>,
}

#[derive(Args)]
struct AgentCommand {
    /// The agent, which gets the user's words on standard input, and in place of {prompt}.
    /// {base_url} in an argument is evalkit's address
    #[arg(last = true, value_name = "COMMAND")]
    agent: Vec<String>,
}

/// Its arguments, after the word `run`.
pub(crate) fn command() -> Command {
    let own = Given::augment_args(Command::new("run").bin_name(COMMAND));
    let all = AgentCommand::augment_args(Flags::augment_args(own).next_help_heading(None));
    all.about("Evaluate any program, or the model alone, on a dataset").long_about(None)
}

static AGENT: OnceLock<Option<Process>> = OnceLock::new();

/// `folder_of` finds the package that `-p` names.
pub(crate) fn main(words: Vec<OsString>, folder_of: fn(&str) -> Result<PathBuf, Problem>) -> ! {
    let (mut flags, matches) = read_flags(command, &words, || ());
    // A filter that selects nothing is an error here. Unlike `cargo test`, this command starts no
    // other target that the filter could be meant for.
    flags.own_flag = Some(COMMAND.to_owned());
    let given = Given::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let agent = AgentCommand::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).agent;
    let enter = |name| Ok::<_, Problem>(std::env::set_current_dir(folder_of(name)?)?);
    if let Some(Err(problem)) = given.package.as_deref().map(enter) {
        Console::new(&flags.libtest).error(&problem.to_string());
        super::exit(Exit::Refused);
    }
    if let Some(file) = unread_config() {
        let what = format!("{} does not apply in this folder", file.display());
        let problem =
            Problem::new(what).hint("to use it and its recordings, run the command there");
        Console::new(&flags.libtest).warn(&problem.to_string());
    }
    // The program must get no provider's key. It gets its own secrets, which are never stored.
    // A file that cannot be read is reported when the run is planned.
    let own_keys = Config::load("".as_ref()).unwrap_or_default().secret_variables();
    let agent: Vec<_> = agent.iter().map(|word| without_keys(word, &own_keys)).collect();
    AGENT.get_or_init(|| agent.split_first().map(|(name, args)| Process::new(name).args(args)));
    secrets::learn_arguments(&agent);
    if let Some(marker) = agent.iter().find_map(|word| secrets::first_marker(word))
        && flags.run.calls_a_model()
    {
        let problem =
            Problem::new(format!("the agent's command has `{marker}` in place of a secret"))
                .hint("evalkit prints no secret, so put the real value back");
        Console::new(&flags.libtest).error(&problem.to_string());
        super::exit(Exit::Refused);
    }
    let agent = Vec::from_iter(agent.iter().map(|word| secrets::redact(word).into_owned()));
    let given = GIVEN.get_or_init(|| given);

    let name = given.dataset.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let evaluation = Box::leak(Box::new(Evaluation {
        module: "",
        name: name.clone().leak(),
        position: Position { file: COMMAND, line: 0, column: 0 },
        ignore: None,
        only: false,
        options: set_options,
        check,
        takes_case: true,
        body: |inputs| Box::pin(evaluate(inputs)),
    }));
    let (command, start) = (given.command(), COMMAND.to_owned());
    let (root, tests) = (PathBuf::new(), vec![Test::alone(evaluation, given.place())]);
    let program = Program { name, root, command, agent, start, words, tests, providers: Vec::new };
    super::run(&flags, &program)
}

/// The `evalkit.toml` of a folder above, which the user may well expect to apply.
fn unread_config() -> Option<PathBuf> {
    let here = std::env::current_dir().ok()?;
    let is_a_root = [FILE_NAME, MANIFEST].iter().any(|name| here.join(name).is_file());
    let mut above = here.ancestors().map(|folder| folder.join(FILE_NAME));
    above.find(|file| !is_a_root && file.is_file())
}

impl Given {
    fn get() -> &'static Self {
        GIVEN.wait()
    }

    /// The way from the current folder to the dataset, for a recording that others will check out.
    fn place(&self) -> String {
        let whole = |path: &Path| path.canonicalize().unwrap_or_default();
        let (dataset, here) = (whole(&self.dataset), whole(".".as_ref()));
        let way = here.ancestors().enumerate().find_map(|(ups, folder)| {
            let below = dataset.strip_prefix(folder).ok()?;
            Some(PathBuf::from_iter(std::iter::repeat_n("..", ups)).join(below))
        });
        // There is no relative path to another drive, so fall back to `../NAME`.
        let name = self.dataset.file_name().unwrap_or_default();
        let path = way.unwrap_or_else(|| Path::new("..").join(name));
        Vec::from_iter(path.iter().map(|part| part.to_string_lossy())).join("/")
    }

    fn command(&self) -> String {
        let text = |path: &PathBuf| path.to_string_lossy().into_owned();
        let files = [("--tools", &self.tools), ("--system", &self.system)].into_iter();
        let files = files.filter_map(|(flag, path)| Some([flag.into(), text(path.as_ref()?)]));
        let gates = self.gates.iter().map(|gate| ["--gate".into(), gate.clone()]);
        let package = self.package.iter().map(|name| ["-p".into(), name.clone()]);
        let words =
            [text(&self.dataset)].into_iter().chain(package.chain(files).chain(gates).flatten());
        let words = words.chain(self.withhold_calls.then(|| "--withhold-calls".into()));
        words.fold(COMMAND.into(), |all, word| format!("{all} {}", shell_quote(&word)))
    }
}

fn set_options(options: &mut Options) -> Result<()> {
    let given = Given::get();
    options.set_dataset(&given.dataset);
    if let Some(path) = &given.tools {
        options.set_tools([Tool::load(path)?])?;
    }
    if let Some(path) = &given.system {
        options.set_system(read_system_prompt(path).map_err(|why| why.in_file(path))?);
    }
    for condition in given.gates.iter().flat_map(|gate| gate.split(',')) {
        options.gates.push(Condition::parse(condition)?.into());
    }
    Ok(())
}

fn check(case: &Case, tools: &[Tool]) -> Result<()> {
    let has_tools =
        AGENT.wait().is_some() || !tools.is_empty() || case.fields.get("tools").is_some();
    if !has_tools {
        // With nothing to call, every row that expects no call would pass.
        let problem = Problem::new("there are no tools to offer, and no agent that has its own")
            .hint("add `--tools FILE`, or the agent's command after `--`");
        return Err(Error::unlocated(problem));
    }
    row_reader::<Row>().check(case, tools)?;
    other_kinds::refuse(&case.fields).map_err(Error::unlocated)?;
    // No function of the user's could read a field that only looks like a demand on the reply.
    case.reads.unchecked(true).map_or(Ok(()), |problem| Err(Error::unlocated(problem)))
}

async fn evaluate(inputs: Inputs<'_>) -> Result<Score> {
    let row: Row = inputs.case(row_reader())?;
    let cx: &Context = inputs.cx.expect("a trial has a context");
    let (prompt, withholds) = (row.prompt(), Given::get().withhold_calls);
    Ok(match AGENT.wait().clone() {
        Some(agent) => {
            let agent = if withholds { agent.withhold_calls() } else { agent };
            let trace = cx.invoke(&agent, prompt).await.map_err(Error::unlocated)?;
            if let Some(problem) = unsent(cx, prompt) {
                cx.note_fault(Fault::Setup, problem.to_string());
            }
            trace.score_calls(row.expected())
        }
        None if withholds || prompt.results.is_empty() => {
            cx.prompt(prompt).await.map_err(Error::unlocated)?.score_calls(row.expected())
        }
        None => {
            cx.prompt(prompt).run().await.map_err(Error::unlocated)?.score_calls(row.expected())
        }
    })
}

/// Reports any part of the case that the agent never sent to a model: the question, the earlier
/// turns, the system prompt or the tools. The trial could otherwise pass without having tested that
/// part.
fn unsent(cx: &Context, prompt: &Prompt) -> Option<Problem> {
    let proxy = TrialProxy::of(cx)?;
    // These explain why the model read nothing, and each is reported as a fault of its own.
    if proxy.blind_spot().is_some() || proxy.unrecovered_overflow().is_some() {
        return None;
    }
    let problem = |what: &str, hint: &str| Some(Problem::new(what).hint(hint));
    if !proxy.sent_some_of(prompt.as_str(), "") {
        return problem(
            "the agent sent nothing of the row's question to a model",
            "have it read the question from standard input, or give it the argument {prompt}",
        );
    }
    // An agent that sums the turns up, keeps only the latest or quotes them has used them.
    let earlier = earlier_words(prompt.messages());
    if !earlier.is_empty()
        && !earlier.iter().any(|words| proxy.sent_some_of(words, prompt.as_str()))
    {
        return problem(
            "the agent sent none of the row's earlier turns",
            "standard input has only the last words; have the agent read the whole conversation \
             from the file that EVALKIT_MESSAGES names",
        );
    }
    // Two prompts may well share a sentence such as "You are a helpful assistant".
    let mut sentences =
        prompt.system().into_iter().flat_map(|system| system.split_inclusive(['.', '\n', '。']));
    if let Some(sentence) = sentences.find(|sentence| !proxy.sent_some_of(sentence, "")) {
        return problem(
            &format!(
                "the row's `system` says {:?}, and that reached no model",
                excerpt(sentence.trim(), 80)
            ),
            "have it read the system message from the file that EVALKIT_MESSAGES names, or take \
             `system` out of the row",
        );
    }
    let given = Given::get();
    let has_tools = prompt.tools.as_ref().map_or(given.tools.is_some(), |tools| !tools.is_empty());
    if has_tools && !proxy.offered_tools() {
        return problem(
            "`--tools` or the row gives tools, and no request of the agent's offered a tool",
            "evalkit does not hand these tools to an agent; have the agent offer its own",
        );
    }
    let path = given.system.as_ref().filter(|_| prompt.system().is_none())?;
    (!proxy.sent_as_system(cx.trial.defaults.system.as_deref()?)).then(|| {
        let path = shell_quote(&path.to_string_lossy()).into_owned();
        Problem::new("the agent did not send the prompt that `--system` gave it")
            .hint(format!("to replace its own, use `--set system={path}` in place of `--system`"))
    })
}

/// What was said before the user's last words.
fn earlier_words(messages: &[Message]) -> Vec<&str> {
    let last = messages.iter().rposition(|message| matches!(message, Message::User { .. }));
    let said = messages[..last.unwrap_or(0)].iter().filter_map(|message| match message {
        Message::User { text } | Message::Assistant { text, .. } => Some(text.trim()),
        _ => None,
    });
    said.filter(|text| !text.is_empty()).collect()
}
