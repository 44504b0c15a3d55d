//! What differs between operating systems.

use rustix::net::SendFlags;
use rustix::process::{Resource, getrlimit};

/// Keeps a write to a closed socket from raising `SIGPIPE`, which Rust programs ignore by default.
#[cfg(all(target_os = "linux", not(quietline_portable)))]
pub(crate) const SEND_FLAGS: SendFlags = SendFlags::NOSIGNAL;
#[cfg(not(all(target_os = "linux", not(quietline_portable))))]
pub(crate) const SEND_FLAGS: SendFlags = SendFlags::empty();

/// How many files the process may have open.
pub(crate) fn open_file_limit() -> usize {
    let limit = getrlimit(Resource::Nofile).current;
    limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}

/// Asks that this thread, when woken, wait for the running one to pause. It keeps its share of the CPU.
///
/// Otherwise a client on the same core is preempted at each request, and the loop sleeps again after
/// each answer. This way both work in batches. It is only a hint, so a refusal is ignored.
pub(crate) fn never_preempt() {
    #[cfg(all(target_os = "linux", not(quietline_portable)))]
    {
        use thread_priority::{NormalThreadSchedulePolicy, ThreadPriority, ThreadSchedulePolicy};

        let policy = ThreadSchedulePolicy::Normal(NormalThreadSchedulePolicy::Batch);
        // The library sets a priority with every policy, so find the one that the operator chose.
        let Ok(niceness) = rustix::process::getpriority_process(None) else { return };
        let unchanged = (0..100_u8)
            .filter_map(|level| ThreadPriority::try_from(level).ok())
            .find(|priority| priority.to_posix(policy) == Ok(niceness));
        if let Some(priority) = unchanged {
            let thread = thread_priority::thread_native_id();
            let _ = thread_priority::set_thread_priority_and_policy(thread, priority, policy);
        }
    }
}
