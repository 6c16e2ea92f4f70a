//! How many files and connections this process may hold open.

/// Raises the limit towards `wanted`, as far as the system lets a process, and gives it.
#[cfg(unix)]
pub(crate) fn raise_limit_to(wanted: usize) -> usize {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let raised = maximum.unwrap_or(u64::MAX).min(wanted as u64);
    let current = current.unwrap_or(u64::MAX);
    let raise = || setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum });
    let limit = if raised > current && raise().is_ok() { raised } else { current };
    limit.try_into().unwrap_or(usize::MAX)
}

/// Windows has no such limit.
#[cfg(not(unix))]
pub(crate) fn raise_limit_to(_: usize) -> usize {
    usize::MAX
}
