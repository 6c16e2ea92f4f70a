//! Seeded sequences of commands on an agent with a real tool, against a scripted model. Between
//! them the agent is edited, the model errs or goes down, and the tool breaks or leaks a secret.
//!
//! After each command: the tool ran only for a live choice, the budget held, no file holds the
//! secret, the other dataset of the same name cost the first nothing, and no case passes that today's
//! agent has not earned.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Answer, Outcome, Sandbox, Server};

const AGENT: &str = env!("CARGO_BIN_EXE_fixture-agent");
const PLACES: [&str; 3] = ["Oslo", "Lima", "Rome"];
const PROMPTS: [&str; 2] = ["Be brief.", "Be kind."];
const SECRET: &str = "ghp_invented0123456789abcdefghij";
const RECORDING: &str = "tests/recordings/mock+m/rows.jsonl";
/// Each answer costs a dollar.
const PRICES: &str = "[prices]\n\"mock:m\" = { input = 10000, output = 0 }\n";
const SEEDS: u64 = 8;
const COMMANDS: usize = 12;

/// An agent's prompt, and a row.
type Case = (String, String);

#[derive(Default)]
struct Model {
    /// The place whose weather it asks for elsewhere.
    wrong: Option<&'static str>,
    /// The request of this number within a command, from 1, meets an outage.
    outage: Option<usize>,
    seen: usize,
    answers: usize,
    /// The calls that it has chosen within a command, and whether each was right.
    chosen: Vec<(Case, bool)>,
}

/// The latest run that called the model.
#[derive(Default)]
struct PaidRun {
    flags: String,
    budget: Option<usize>,
    spent: usize,
    /// Whether each call that it has received is right.
    chosen: BTreeMap<Case, bool>,
}

struct World {
    sandbox: Sandbox,
    model: Arc<Mutex<Model>>,
    prompt: &'static str,
    paid: PaidRun,
    /// Whether each case passed when it was last recorded to its end.
    recorded: BTreeMap<Case, bool>,
    log: Vec<String>,
    replayed_passes: usize,
}

fn answer(model: &mut Model, last: &str, body: &Value) -> Answer {
    model.seen += 1;
    if model.outage == Some(model.seen) {
        return Answer::error(400, "down");
    }
    model.answers += 1;
    if !PLACES.contains(&last) {
        return Answer::text(last);
    }
    let (prompt, is_right) =
        (body["messages"][0]["content"].as_str().unwrap(), model.wrong != Some(last));
    model.chosen.push(((prompt.to_owned(), last.to_owned()), is_right));
    Answer::call("get_weather", json!({"location": if is_right { last } else { "Mars" }}))
}

fn files_in(folder: &Path) -> Vec<String> {
    let read = |entry: fs::DirEntry| match entry.path() {
        path if path.is_dir() => files_in(&path),
        path => vec![fs::read_to_string(path).unwrap_or_default()],
    };
    fs::read_dir(folder).unwrap().map(Result::unwrap).flat_map(read).collect()
}

impl World {
    fn new() -> Self {
        let model = Arc::new(Mutex::new(Model::default()));
        let shared = Arc::clone(&model);
        let server =
            Server::start(move |last, body| answer(&mut shared.lock().unwrap(), last, body));
        let sandbox = Sandbox::with_server(&server);
        sandbox.write("evalkit.toml", sandbox.read("evalkit.toml") + PRICES);
        let row = |place| {
            let expected = json!([{"name": "get_weather", "arguments": {"location": place}}]);
            format!("{}\n", json!({"id": place, "prompt": place, "expected": expected}))
        };
        sandbox.write("rows.jsonl", PLACES.map(row).concat());
        sandbox.write("other/rows.jsonl", row("Lima"));
        let (paid, recorded, log) = Default::default();
        let mut world =
            Self { sandbox, model, prompt: PROMPTS[0], paid, recorded, log, replayed_passes: 0 };
        world.call_the_model("--model mock:m --record".to_owned(), None, false);
        world
    }

    fn step(&mut self, random: &mut Rng) {
        if random.u8(..4) == 0 {
            self.prompt = random.choice(PROMPTS).unwrap();
        }
        let wrong = random.choice(PLACES).filter(|_| random.u8(..3) == 0);
        let outage = Some(random.usize(1..=6)).filter(|_| random.u8(..3) == 0);
        *self.model.lock().unwrap() = Model { wrong, outage, ..Model::default() };
        self.log.push(format!("under {:?}, {wrong:?} wrong, outage at {outage:?}", self.prompt));
        match random.u8(..8) {
            0..=2 => self.replay(random.bool()),
            3 => self.record_the_namesake(),
            4 | 5 => self.call_the_model(format!("{} --resume", self.paid.flags), None, false),
            _ => {
                let mode = random.choice(["", "--record", "--rerecord"]).unwrap();
                let budget = Some(random.usize(1..=4)).filter(|_| random.bool());
                let breaks = mode == "--rerecord" && random.u8(..3) == 0;
                self.call_the_model(format!("--model mock:m {mode}"), budget, breaks);
            }
        }
        let files = files_in(&self.sandbox.path(""));
        assert!(files.iter().all(|file| !file.contains(SECRET)), "{:#?}", self.log);
    }

    /// Gives the outcome, and how often the real tool ran.
    fn execute(&mut self, args: &str, variables: &[(&str, &str)]) -> (Outcome, usize) {
        let breaks = variables.contains(&("BEHAVIOUR", "crashes"));
        self.log.push(format!("{args}, with the tool broken: {breaks}"));
        self.sandbox.write("ran.log", "");
        let mut command =
            self.sandbox.cli_command(&format!("run {args} --concurrency 1 --retries 0 -- {AGENT}"));
        let outcome =
            Outcome::of(command.env("SYSTEM", self.prompt).envs(variables.iter().copied()));
        outcome.never_says(SECRET);
        (outcome, self.sandbox.read("ran.log").lines().count())
    }

    /// Each trial's case, and whether it passed; `None` if something outside it went wrong.
    fn verdicts(&self, outcome: &Outcome) -> Vec<(Case, Option<bool>)> {
        let Some(id) = outcome.stdout.lines().find_map(|it| it.strip_prefix("stored as run "))
        else {
            return Vec::new();
        };
        let verdict = |line: &str| {
            let trial: Value = serde_json::from_str(line).unwrap();
            let has_ended = trial["fault"].is_null() || trial["fault"] == "error";
            let case = (self.prompt.to_owned(), trial["row"].as_str().unwrap().to_owned());
            (case, has_ended.then_some(trial["score"] == 1.0))
        };
        self.sandbox
            .cli(&format!("export {id} --format jsonl"))
            .stdout
            .lines()
            .map(verdict)
            .collect()
    }

    fn call_the_model(&mut self, flags: String, budget: Option<usize>, breaks: bool) {
        let cap = budget.map(|dollars| format!("--budget {dollars}")).unwrap_or_default();
        let (result, behaviour) = (format!("token {SECRET}"), if breaks { "crashes" } else { "" });
        let variables = [("GITHUB_TOKEN", SECRET), ("RESULT", &result), ("BEHAVIOUR", behaviour)];
        let (outcome, times_run) = self.execute(&format!("rows.jsonl {flags} {cap}"), &variables);
        let Model { answers, chosen, .. } = std::mem::take(&mut *self.model.lock().unwrap());
        let log = format!("{:#?}\n{}", self.log, outcome.text());
        // A resume answers a call that the run has made before, even under another prompt.
        let is_resume = flags.ends_with("--resume");
        assert!(times_run == chosen.len() || is_resume && times_run < chosen.len(), "{log}");

        let records = flags.contains("record");
        if !is_resume {
            self.paid = PaidRun { flags, budget, ..PaidRun::default() };
        }
        self.paid.spent += answers;
        assert!(self.paid.budget.is_none_or(|budget| self.paid.spent <= budget), "{log}");
        for (case, is_right) in chosen {
            assert!(self.paid.chosen.insert(case, is_right).is_none(), "it was asked again: {log}");
        }
        // Such a resume leaves the earlier prompt's records, and fails the test for it.
        if outcome.text().contains("a trial that had finished") {
            outcome.exits(101);
            return self.recorded.clear();
        }
        for (case, passed) in self.verdicts(&outcome) {
            // `--record` may have it from an earlier run, and a live run only from its own answers.
            let is_earned = self.paid.chosen.get(&case).copied();
            let is_earned = is_earned.unwrap_or(self.paid.flags.ends_with("--record"));
            assert!(passed != Some(true) || is_earned && !breaks, "{case:?} {log}");
            match passed {
                Some(passed) if records => drop(self.recorded.insert(case, passed)),
                None if records => drop(self.recorded.remove(&case)),
                _ => {}
            }
        }
    }

    /// As in CI, the secret is another one.
    fn replay(&mut self, with_tools: bool) {
        let flags = if with_tools { "--safe-tools all" } else { "" };
        let is_broken = |world: &Self| world.sandbox.read(RECORDING).contains(r#""type":"crash""#);
        let behaviour = if with_tools && is_broken(self) { "crashes" } else { "" };
        let variables = [("RESULT", "token another"), ("BEHAVIOUR", behaviour)];
        let (outcome, times_run) = self.execute(&format!("rows.jsonl {flags}"), &variables);
        let log = format!("{:#?}\n{}", self.log, outcome.text());
        assert!(with_tools || times_run == 0, "{log}");
        assert_eq!(self.model.lock().unwrap().seen, 0, "{log}");
        let has_prompt = self.sandbox.read(RECORDING).contains(self.prompt);
        for (case, _) in self.verdicts(&outcome).iter().filter(|(_, passed)| *passed == Some(true))
        {
            assert!(has_prompt, "{case:?} {log}");
            assert_ne!(self.recorded.get(case), Some(&false), "{case:?} {log}");
            self.replayed_passes += 1;
        }
    }

    fn record_the_namesake(&mut self) {
        let before = self.sandbox.read(RECORDING);
        let (outcome, times_run) = self.execute("other/rows.jsonl --model mock:m --rerecord", &[]);
        outcome.exits(2);
        assert_eq!((self.sandbox.read(RECORDING), times_run), (before, 0), "{:#?}", self.log);
        // A bare `--resume` would not guess past a try that never began.
        self.call_the_model("--model mock:m".to_owned(), None, false);
    }
}

#[test]
fn no_sequence_of_commands_repeats_an_effect_leaks_overspends_or_passes_stale() {
    let seeds = std::env::var("SEQUENCE_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    let play = |seed| {
        let (mut world, mut random) = (World::new(), Rng::with_seed(seed));
        (0..COMMANDS).for_each(|_| world.step(&mut random));
        world.replayed_passes
    };
    let passes: usize = (0..seeds).map(play).sum();
    assert!(passes as u64 > seeds, "only {passes} replayed cases passed, which shows nothing");
}
