//! Child processes, such as MCP and language servers, that must never outlive the run.

#[cfg(target_os = "linux")]
mod mark;

use std::sync::{Mutex, Weak};

use tokio::io::{AsyncRead, AsyncReadExt};

#[cfg(any(feature = "lsp", feature = "mcp"))]
pub(crate) use spawn::last_words;
pub(crate) use spawn::{Registration, register};

use crate::support::lock;

/// Ends one child and all that it started.
trait Kill: Send + Sync {
    fn kill(&self);
}

static LIVING: Mutex<Vec<Weak<dyn Kill>>> = Mutex::new(Vec::new());

/// Reads a child's output to its end, so that the child never blocks on it, and hands on each piece.
pub(crate) async fn read_output(
    stream: Option<impl AsyncRead + Unpin>,
    mut keep: impl FnMut(&[u8]),
) {
    let Some(mut stream) = stream else { return };
    let mut chunk = vec![0; 8 << 10];
    while let Ok(count @ 1..) = stream.read(&mut chunk).await {
        keep(&chunk[..count]);
    }
}

/// Kills every registered child. `process::exit` runs no destructor, so the harness calls this first.
pub(crate) fn kill_all() {
    let living = std::mem::take(&mut *lock(&LIVING));
    for child in living.iter().filter_map(Weak::upgrade) {
        child.kill();
    }
}

mod spawn {
    use std::io;
    use std::process::{self, Stdio};
    use std::sync::{Arc, Mutex};

    use tokio::process::{Child, Command};

    use super::{Kill, LIVING};
    use crate::support::lock;

    /// Keeps a child alive. Dropping it kills the child and all that the child started.
    pub(crate) struct Registration(Arc<Tree>);

    /// Starts `command` as a child that dies with its [`Registration`], or on [`super::kill_all`].
    pub(crate) fn register(command: &mut Command) -> io::Result<(Child, Registration)> {
        let (child, tree) = Tree::start(command.kill_on_drop(true))?;
        let tree = Arc::new(tree);
        let mut living = lock(&LIVING);
        living.retain(|child| child.strong_count() > 0);
        living.push(Arc::<Tree>::downgrade(&tree));
        Ok((child, Registration(tree)))
    }

    /// Reads to the end, so that the writer never blocks, and keeps the last of it.
    #[cfg(any(feature = "lsp", feature = "mcp"))]
    pub(crate) fn last_words(mut stream: impl io::Read) -> String {
        use crate::support::secrets::{Tail, redact};

        const LAST_WORDS: usize = 600;
        let (mut kept, mut chunk) = (Tail::default(), [0; 4096]);
        while let Ok(count @ 1..) = stream.read(&mut chunk) {
            kept.push(&chunk[..count]);
        }
        let said = redact(&kept.text()).into_owned();
        let start = said.char_indices().nth_back(LAST_WORDS - 1).map_or(0, |(start, _)| start);
        said[start..].trim().to_owned()
    }

    impl Drop for Registration {
        fn drop(&mut self) {
            self.0.kill();
        }
    }

    /// A shell that leads the child's process group, and kills the group when its input closes.
    /// On Linux it also kills what has left the group.
    /// The system closes that pipe however we die, so this holds even after `kill -9`.
    #[cfg(unix)]
    struct Tree(Mutex<process::Child>);

    #[cfg(unix)]
    impl Tree {
        fn start(command: &mut Command) -> io::Result<(Child, Self)> {
            use std::os::unix::process::CommandExt;

            #[cfg(target_os = "linux")]
            let mark = super::mark::Mark::new()?;
            #[cfg(target_os = "linux")]
            let (sweep, number) = (super::mark::SWEEP, mark.number());
            #[cfg(not(target_os = "linux"))]
            let (sweep, number) = ("", 0);

            let script = format!("trap '' HUP INT TERM; read -r line; {sweep} kill -s KILL 0");
            let keeper = process::Command::new("/bin/sh")
                .args(["-c", &script, "evalkit-keeper", &number.to_string()])
                .process_group(0)
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .map_err(|error| io::Error::other(format!("cannot run /bin/sh: {error}")))?;
            let group = keeper.id().cast_signed();
            let tree = Self(Mutex::new(keeper));
            command.process_group(group);
            #[cfg(target_os = "linux")]
            let child = mark.spawn(command);
            #[cfg(not(target_os = "linux"))]
            let child = command.spawn();
            Ok((child.inspect_err(|_| tree.kill())?, tree))
        }
    }

    #[cfg(unix)]
    impl Kill for Tree {
        fn kill(&self) {
            // `wait` closes the keeper's input first.
            let _ = lock(&self.0).wait();
        }
    }

    /// The child's id, until it has been killed.
    #[cfg(not(unix))]
    struct Tree(Mutex<Option<u32>>);

    #[cfg(not(unix))]
    impl Tree {
        fn start(command: &mut Command) -> io::Result<(Child, Self)> {
            let child = command.spawn()?;
            let tree = Self(Mutex::new(child.id()));
            Ok((child, tree))
        }
    }

    #[cfg(not(unix))]
    impl Kill for Tree {
        fn kill(&self) {
            if let Some(id) = lock(&self.0).take() {
                let _ = process::Command::new("taskkill")
                    .args(["/T", "/F", "/PID", &id.to_string()])
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .status();
            }
        }
    }

    #[cfg(all(test, unix))]
    mod tests {
        use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

        use super::*;

        #[tokio::test]
        async fn dropping_a_registration_kills_the_child_and_what_it_started() {
            let mut command = Command::new("sh");
            command.args(["-c", "(sleep 20; echo survived) & echo started; wait"]);
            let (mut child, registration) = register(command.stdout(Stdio::piped())).unwrap();
            let mut output = BufReader::new(child.stdout.take().unwrap());
            let mut said = String::new();
            output.read_line(&mut said).await.unwrap();

            drop(registration);

            output.read_to_string(&mut said).await.unwrap();
            assert_eq!(said, "started\n");
        }

        #[cfg(target_os = "linux")]
        #[tokio::test]
        async fn an_orphan_in_a_session_of_its_own_is_killed_and_another_child_s_is_not() {
            let start = async |how: &str| {
                let daemon = "sh -c 'echo started; read -r line <&3; echo survived'";
                let mut command = Command::new("sh");
                command.args(["-c", &format!("exec 3<&0; {how} {daemon} &")]);
                command.stdin(Stdio::piped()).stdout(Stdio::piped());
                let (mut child, registration) = register(&mut command).unwrap();
                let input = child.stdin.take().unwrap();
                let mut output = BufReader::new(child.stdout.take().unwrap());
                output.read_line(&mut String::new()).await.unwrap();
                child.wait().await.unwrap();
                let rest = async move {
                    drop(input);
                    let mut said = String::new();
                    output.read_to_string(&mut said).await.map(|_| said).unwrap()
                };
                (registration, rest)
            };
            for how in ["setsid", "sleep 1; env -i setsid"] {
                let (registration, last_words) = start(how).await;
                let (_kept, those_of_the_other) = start(how).await;
                drop(registration);
                assert_eq!(last_words.await, "", "{how}");
                assert_eq!(those_of_the_other.await, "survived\n", "{how}");
            }
        }
    }
}
