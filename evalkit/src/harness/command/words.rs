//! Splits a command that was written as one line.

use crate::model::config::suites::CommandLine;
use crate::support::{Problem, secrets};

/// Words that only a shell acts on. As arguments, they would leave half of the command unrun.
const OF_A_SHELL: [&str; 8] = ["&&", "||", "|", ";", ">", ">>", "<", "2>&1"];

/// The program and the arguments of the command that `key` gives. Its secrets are learnt.
pub(super) fn of(key: &str, command: &CommandLine) -> Result<Vec<String>, Problem> {
    let words = match command {
        CommandLine::Words(words) => words.clone(),
        CommandLine::Line(line) => {
            let words =
                shlex::split(line).ok_or(format!("`{key}` has a quote that is not closed"))?;
            if let Some(sign) = words.iter().find(|word| OF_A_SHELL.contains(&word.as_str())) {
                return Err(Problem::new(format!("`{key}` has `{sign}`, and no shell runs it"))
                    .hint("put it in a script, or write it as sh -c '..'"));
            }
            words
        }
    };
    if words.first().is_none_or(String::is_empty) {
        return Err(format!("`{key}` names no program").into());
    }
    secrets::learn_arguments(&words);
    Ok(words)
}
