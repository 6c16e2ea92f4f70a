//! `evalkit tag`: names a run.

use std::io::Write;

use super::package::Package;
use super::{Console, Exit, Outcome};
use crate::results::store::LATEST;
use crate::support::Problem;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The run: an id, the start of one, a tag or `latest`
    #[arg(required_unless_present = "delete")]
    run: Option<String>,
    /// The name to give it
    #[arg(required_unless_present = "delete")]
    name: Option<String>,
    /// Move the tag if another run has it
    #[arg(long, short)]
    force: bool,
    /// Remove a tag, and leave its run
    #[arg(long, short, value_name = "NAME", conflicts_with_all = ["run", "name", "force"])]
    delete: Option<String>,
}

pub(super) fn run(args: Args, console: &mut Console) -> Outcome {
    let store = args.run.as_deref().map_or_else(Package::find, Package::holding)?.store;
    let mut tags = store.tags()?;
    let done = if let (Some(run), Some(name)) = (args.run, args.name) {
        let id = store.resolve(&run)?;
        let ids = store.ids()?;
        check(&name, &ids)?;
        let holder = tags.insert(name.clone(), id.clone());
        if let Some(other) = holder.filter(|other| *other != id && ids.contains(other))
            && !args.force
        {
            let what = format!("the tag `{name}` already names the run {other}");
            return Err(Problem::new(what).hint("pass --force to move it"));
        }
        format!("tagged {id} as {name}")
    } else {
        let name = args.delete.unwrap_or_default();
        let id = tags.remove(&name).ok_or_else(|| {
            Problem::new(format!("no run is tagged `{name}`"))
                .hint("`evalkit history` shows the tags")
        })?;
        format!("removed the tag {name} from {id}")
    };
    store.save_tags(tags)?;
    writeln!(console, "{done}")?;
    Ok(Exit::Success)
}

fn check(name: &str, ids: &[String]) -> Result<(), Problem> {
    let allowed = |c: char| c.is_alphanumeric() || "._-/+".contains(c);
    if !name.starts_with(char::is_alphanumeric) || !name.chars().all(allowed) || name.len() > 64 {
        let hint = "use up to 64 letters, digits and . _ - / +, starting with a letter or a digit";
        return Err(Problem::new(format!("{name:?} cannot be a tag")).hint(hint));
    }
    if name == LATEST || ids.iter().any(|id| id == name) {
        return Err(
            Problem::new(format!("`{name}` already means a run")).hint("choose another name")
        );
    }
    Ok(())
}
