//! Reads a file of questions and the file of their answers.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::Path;
use std::sync::Arc;

use evalkit_providers::Message;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::function::without_dots;
use super::{Category, Content, ExpectedCall, Function, Question};
use crate::cases::dataset::{self, DatasetError, Entry, decode};
use crate::context::Prompt;
use crate::support::Problem;

#[derive(Deserialize)]
struct QuestionRow {
    question: Vec<Vec<Turn>>,
    function: Vec<Function>,
}

#[derive(Deserialize)]
#[serde(tag = "role", content = "content", rename_all = "lowercase")]
enum Turn {
    System(String),
    User(String),
    Assistant(String),
}

#[derive(Deserialize)]
struct AnswerRow {
    ground_truth: Vec<IndexMap<String, Map<String, Value>>>,
}

/// Reads one of BFCL's files unchanged. Its name tells the category, and its answers are in the
/// file of the same name in the folder `possible_answer` beside it.
///
/// Flawed rows are kept, so that a rate can be compared with the leaderboard's. Where an id is
/// used twice, the second row's ends in `-2`.
///
/// # Errors
///
/// The category is unknown or unsupported, either file is broken, or a question has no answer.
pub fn load(path: impl AsRef<Path>) -> Result<Vec<Question>, DatasetError> {
    let path = path.as_ref();
    let rows = read_all(path)?;
    let category = Category::of(path).map_err(|why| DatasetError::new(path, why))?;
    let answers_path =
        path.with_file_name("possible_answer").join(path.file_name().unwrap_or_default());
    let answers = match (category.has_answers(), answers_path.exists()) {
        (false, _) => Vec::new(),
        (true, true) => read_all(&answers_path)?,
        (true, false) => {
            let hint = format!("copy BFCL's file of answers to {}", answers_path.display());
            return Err(DatasetError::new(
                path,
                Problem::new("its answers are missing").hint(hint),
            ));
        }
    };
    let mut ids = HashSet::new();
    let paired = pair(&rows, &answers);
    let read = |(mut row, answer): (Entry, Option<&Entry>)| {
        let mut expected = Vec::new();
        if category.has_answers() {
            let missing = || {
                let cause = format!("`{}` has no answer in {}", row.id, answers_path.display());
                DatasetError::at(path, row.line, cause)
            };
            let answer = answer.ok_or_else(missing)?;
            expected = read_answer(answer)
                .map_err(|why| DatasetError::new(&answers_path, why.at(answer.line)))?;
            row.fields["ground_truth"] = answer.fields["ground_truth"].clone();
        }
        let (written, line) = (row.id.clone(), row.line);
        let mut copy = 1;
        while !ids.insert(row.id.clone()) {
            copy += 1;
            row.id = format!("{written}-{copy}");
        }
        read_question(row, category, expected).map_err(|why| DatasetError::new(path, why.at(line)))
    };
    rows.into_iter().zip(paired).map(read).collect()
}

fn read_all(path: &Path) -> Result<Vec<Entry>, DatasetError> {
    dataset::open(path).already_checked().collect()
}

/// Finds each question's answer. Matching by id comes first, so that a subset of the questions
/// works. BFCL itself matches by position, which hides mistyped ids. So if the files are equally
/// long and most ids agree, a question with no answer takes the one at its position, unless that is
/// taken.
fn pair<'a>(questions: &[Entry], answers: &'a [Entry]) -> Vec<Option<&'a Entry>> {
    let mut by_id: HashMap<&str, VecDeque<&Entry>> = HashMap::new();
    for answer in answers {
        by_id.entry(&answer.id).or_default().push_back(answer);
    }
    let mut paired: Vec<_> =
        questions.iter().map(|question| by_id.get_mut(&*question.id)?.pop_front()).collect();
    let differing = questions.iter().zip(answers).filter(|(q, a)| q.id != a.id).count();
    if questions.len() == answers.len() && differing * 2 < questions.len() {
        for (slot, answer) in paired.iter_mut().zip(answers) {
            if slot.is_none() && by_id.get(&*answer.id).is_some_and(|unused| !unused.is_empty()) {
                *slot = Some(answer);
            }
        }
    }
    paired
}

fn read_answer(row: &Entry) -> Result<Vec<ExpectedCall>, Problem> {
    let AnswerRow { ground_truth } = decode(&row.fields, false)?;
    let calls = ground_truth.into_iter().flatten();
    let calls: Vec<_> = calls
        .map(|(name, accepted)| ExpectedCall { name: without_dots(&name), accepted })
        .collect();
    if calls.is_empty() { Err(Problem::new("`ground_truth` lists no call")) } else { Ok(calls) }
}

fn read_question(
    row: Entry,
    category: Category,
    expected: Vec<ExpectedCall>,
) -> Result<Question, Problem> {
    let Entry { id, mut fields, .. } = row;
    let QuestionRow { question, function: functions } = decode(&fields, false)?;
    let Ok([turn]) = <[_; 1]>::try_from(question) else {
        return Err(Problem::new("`question` must hold exactly one turn"));
    };
    let (mut system, mut messages) = (Vec::new(), Vec::new());
    for message in turn {
        match message {
            Turn::System(text) => system.push(text),
            Turn::User(text) => messages.push(Message::user(text)),
            Turn::Assistant(text) => messages.push(Message::assistant(text)),
        }
    }
    let system = (!system.is_empty()).then(|| system.join("\n\n"));
    let tools = Some(functions.iter().map(Function::to_tool).collect());
    let prompt = Prompt { messages, system, tools, ..Prompt::default() };
    fields["id"] = id.as_str().into();
    Ok(Question(Arc::new(Content { id, category, prompt, functions, expected, fields })))
}
