//! The lab's twin, built with the line tracer. It takes the same arguments and prints JSON.

fn main() -> std::process::ExitCode {
    lab::trace()
}
