//! Seeded sequences of commands, kills and outages against a scripted model.
//!
//! Two things must hold after each: the exit status is 0 only for a verdict that is a pass, and no
//! answer that the run or the recording has received is asked for again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use serde_json::Value;

use super::resuming::{kill, spawn};
use super::with_rows;
use crate::support::{Answer, Outcome, Sandbox, Server, wait_until};

const ROWS: usize = 5;
const SEEDS: u64 = 12;
const COMMANDS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Trouble {
    /// The process is killed while it waits.
    Kill,
    /// The trial times out.
    Hang,
    Outage,
}

#[derive(Default)]
struct Model {
    /// The row whose last turn it gets wrong.
    wrong: Option<usize>,
    /// What befalls the request of this number, from 1, within a command.
    trouble: Option<(usize, Trouble)>,
    seen: usize,
    /// What it has answered within a command: each prompt, and whether rightly.
    answered: Vec<(String, bool)>,
}

/// What the test knows of a stored run.
#[derive(Clone, Default)]
struct Run {
    mode: &'static str,
    selection: String,
    received: BTreeSet<String>,
}

struct World {
    sandbox: Sandbox,
    model: Arc<Mutex<Model>>,
    runs: BTreeMap<String, Run>,
    /// The prompts that `--record` or `--rerecord` has had an answer to.
    recorded: BTreeSet<String>,
    log: Vec<String>,
    passes: usize,
}

impl World {
    fn new() -> Self {
        let model = Arc::new(Mutex::new(Model::default()));
        let shared = Arc::clone(&model);
        let server = Server::start(move |prompt, _| {
            let mut model = shared.lock().unwrap();
            model.seen += 1;
            match model.trouble.filter(|(at, _)| *at == model.seen) {
                Some((_, Trouble::Outage)) => return Answer::error(500, "down"),
                Some(_) => {
                    drop(model);
                    sleep(Duration::from_secs(60));
                    return Answer::error(500, "too late");
                }
                None => {}
            }
            let is_right = model.wrong.is_none_or(|row| prompt != format!("place {row} turn 3"));
            model.answered.push((prompt.to_owned(), is_right));
            Answer::text(if is_right { "right" } else { "wrong" })
        });
        let (runs, recorded, log) = Default::default();
        Self { sandbox: with_rows(&server, ROWS), model, runs, recorded, log, passes: 0 }
    }

    fn step(&mut self, random: &mut Rng) {
        let earlier = random.choice(&self.runs).filter(|_| random.u8(..5) < 2);
        let (mut run, resume) = match earlier {
            Some((id, run)) if random.bool() => (run.clone(), format!("--resume={id}")),
            Some((_, run)) => (run.clone(), "--resume".to_owned()),
            None => (random_run(random), String::new()),
        };
        let baseline = ["", "", "--save-baseline main", "--baseline main --save-baseline main"];
        let baseline = random.choice(baseline).unwrap();
        let args = format!("{} {} {baseline} {resume}", run.selection, run.mode);
        let trouble = random.choice([Trouble::Kill, Trouble::Kill, Trouble::Hang, Trouble::Outage]);
        let trouble = trouble.filter(|_| random.u8(..5) < 2).map(|it| (random.usize(1..8), it));
        let wrong = Some(random.usize(1..=ROWS)).filter(|_| random.u8(..3) == 0);
        self.log.push(format!("{args} with {trouble:?}, and row {wrong:?} wrong"));
        *self.model.lock().unwrap() = Model { wrong, trouble, ..Model::default() };

        let outcome = self.execute(&args, trouble);
        let log = format!("after {:#?}", self.log);
        let answered = std::mem::take(&mut self.model.lock().unwrap().answered);
        let Some(id) = self.run_of(outcome.as_ref(), &resume) else {
            assert!(answered.is_empty() && outcome.unwrap().code != Some(0), "{log}");
            return;
        };
        run = self.runs.get(&id).cloned().unwrap_or(run);
        for (prompt, _) in &answered {
            assert!(run.received.insert(prompt.clone()), "`{prompt}` was asked again {log}");
            let is_new = !run.mode.contains("record") || self.recorded.insert(prompt.clone());
            assert!(is_new || run.mode.ends_with("--rerecord"), "`{prompt}` was recorded {log}");
        }
        if outcome.is_some_and(|outcome| outcome.code == Some(0)) {
            let is_shard = run.selection.contains("--shard");
            assert!(is_shard || answered.iter().all(|(_, is_right)| *is_right), "{log}");
            self.check_is_a_pass(&id, &run, &log);
            self.passes += 1;
        }
        self.runs.insert(id, run);
    }

    /// `None` if it was killed.
    fn execute(&self, args: &str, trouble: Option<(usize, Trouble)>) -> Option<Outcome> {
        // One at a time, so that nothing but the troubled request is ever in flight.
        let args = format!("{args} --concurrency 1 --retries 0 --timeout 2s");
        let child = Mutex::new(spawn(&self.sandbox, &args));
        if let Some((at, Trouble::Kill)) = trouble {
            let is_waiting = || self.model.lock().unwrap().seen >= at;
            wait_until(|| is_waiting() || child.lock().unwrap().try_wait().unwrap().is_some());
            if is_waiting() {
                kill(child.into_inner().unwrap());
                return None;
            }
        }
        Some(child.into_inner().unwrap().wait_with_output().unwrap().into())
    }

    /// The run that a command wrote to, unless it was refused.
    fn run_of(&self, outcome: Option<&Outcome>, resume: &str) -> Option<String> {
        if let Some(outcome) = outcome {
            let id = outcome.stdout.lines().find_map(|line| line.strip_prefix("stored as run "))?;
            assert!(resume.strip_prefix("--resume=").is_none_or(|named| named == id));
            return Some(id.to_owned());
        }
        let files = self.sandbox.runs().into_iter().flat_map(|run| run.read_dir().unwrap());
        let files = files.map(|file| file.unwrap().path()).filter(|file| file.is_file());
        let newest = files.max_by_key(|file| file.metadata().unwrap().modified().unwrap())?;
        Some(newest.parent()?.file_name()?.to_str()?.to_owned())
    }

    fn check_is_a_pass(&self, id: &str, run: &Run, log: &str) {
        let exported = self.sandbox.cli(&format!("export {id} --format jsonl"));
        let trials: Vec<Value> =
            exported.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert!(trials.iter().all(|trial| trial["fault"].is_null()), "{log}");
        // A shard leaves its scores to the merge.
        if !run.selection.contains("--shard") {
            let planned = if run.selection.contains("::r") { 1 } else { ROWS };
            assert_eq!(
                trials.iter().filter(|trial| trial["score"] == 1.0).count(),
                planned,
                "{log}"
            );
        }
    }
}

fn random_run(random: &mut Rng) -> Run {
    let modes = ["", "--model mock:m", "--model mock:m --record", "--model mock:m --rerecord"];
    let selection = match random.u8(..6) {
        0 => format!("running::chats::r{}", random.usize(1..=ROWS)),
        1 => format!("running::chats --shard {}/2", random.u8(1..=2)),
        _ => "running::chats".to_owned(),
    };
    Run { mode: random.choice(modes).unwrap(), selection, received: BTreeSet::new() }
}

#[test]
fn no_sequence_of_commands_passes_wrongly_or_pays_twice() {
    let seeds = std::env::var("SEQUENCE_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    let play = |seed| {
        let (mut world, mut random) = (World::new(), Rng::with_seed(seed));
        (0..COMMANDS).for_each(|_| world.step(&mut random));
        world.passes
    };
    let passes: usize = std::thread::scope(|scope| {
        let play_share = |first| move || (first..seeds).step_by(4).map(play).sum::<usize>();
        let players: Vec<_> = (0..4).map(|first| scope.spawn(play_share(first))).collect();
        players.into_iter().map(|player| player.join().unwrap()).sum()
    });
    assert!(passes as u64 > seeds, "only {passes} commands passed, which shows nothing");
}
