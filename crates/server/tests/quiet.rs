//! The quiet rule: a select writes to no shared cache line, from socket to socket.
//!
//! This is a program of its own, since a recording covers every event loop of the process.

#[path = "protocol/client.rs"]
mod client;
#[path = "protocol/fixture.rs"]
mod fixture;

use std::num::NonZero;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use quietline_server::Options;
use quietline_sql::Budget;
use quietline_sync::Padded;
use quietline_sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use quietline_sync::trace::{self, Recording, Report, Sharing};
use tracing::{Event, Metadata, Subscriber, span};

use crate::client::*;
use crate::fixture::Fixture;

const LOOPS: usize = 64;
const ROWS: usize = 10_000;

/// Each client makes this many requests, and goes on until the store's threads have had their turns.
const REQUESTS: usize = 40;
const DURATION: Duration = Duration::from_millis(300);

/// The mistake that the test must find: one count of all requests. The server logs each message,
/// so a logger can plant it on the request path.
struct Planted;

static COUNTING: Padded<AtomicBool> = Padded::new(AtomicBool::new(false));
static MESSAGES: Padded<AtomicU64> = Padded::new(AtomicU64::new(0));

impl Subscriber for Planted {
    fn event(&self, _: &Event<'_>) {
        if COUNTING.load(Relaxed) {
            MESSAGES.fetch_add(1, Relaxed);
        }
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

/// Records every loop while its one client asks for rows all over the table.
fn record(clients: &mut [Client], request: impl Fn(usize) -> Vec<Vec<u8>> + Sync) -> Report {
    let (request, ready) = (&request, &Barrier::new(LOOPS));
    let run = |clients: &mut [Client]| {
        thread::scope(|scope| {
            for (number, client) in clients.iter_mut().enumerate() {
                scope.spawn(move || {
                    ready.wait();
                    let start = Instant::now();
                    for nth in (0..).take_while(|&n| n < REQUESTS || start.elapsed() < DURATION) {
                        let id = (number * 157 + nth * 7919) % ROWS;
                        let answer = trace::operation(|| client.ask(&request(id)));
                        assert!(answer.ends_with(&format!("D({}) C(SELECT 1) Z(I)", -(id as i64))));
                    }
                });
            }
        });
    };
    run(clients);
    let recording = Recording::with_workers("quietline-loop-");
    run(clients);
    recording.finish()
}

#[test]
fn selects_on_64_event_loops_are_quiet_and_a_planted_counter_is_not() {
    tracing::subscriber::set_global_default(Planted).unwrap();
    let dir = tempfile::tempdir().unwrap();
    let budget = Budget::new(1 << 30).unwrap();
    let store = quietline::Options::new().memory(budget.store()).open(dir.path()).unwrap();
    let server = Fixture::over(Options::new().threads(NonZero::new(LOOPS).unwrap()), store, budget);

    // A connection goes to the emptiest loop, so each loop gets one.
    let mut clients: Vec<Client> = (0..LOOPS).map(|_| server.connect()).collect();
    clients[0]
        .run("CREATE TABLE t (id int PRIMARY KEY, n int, u int UNIQUE, k int, filler char(80))");
    clients[0].run(&format!(
        "INSERT INTO t SELECT id, -id, id, id, 'x' || id FROM generate_series(0, {ROWS}) id"
    ));
    clients[0].run("CREATE INDEX ON t (k)");
    for key in ["id", "u", "k"] {
        let all = format!("SELECT count(n) FROM t WHERE {key} BETWEEN 0 AND {ROWS}");
        assert_eq!(clients[0].rows(&all), (ROWS + 1).to_string());
    }

    let conditions = ["id = $1", "id >= $1 LIMIT 1", "u = $1", "k IN ($1, -1)"];
    for (nth, condition) in conditions.into_iter().enumerate() {
        let select = &format!("SELECT n FROM t WHERE {condition}");
        let plan = clients[0].rows(&format!("EXPLAIN {}", select.replace("$1", "1")));
        assert!(plan.contains("Index Scan"), "{plan}");
        for client in &mut clients {
            assert_eq!(client.ask(&[close('S', "s"), parse("s", select, &[]), sync()]), "3 1 Z(I)");
        }
        let prepared = |id: usize| vec![bind("", "s", &[&id.to_string()]), execute("", 0), sync()];
        let plain = |id: usize| vec![query(&select.replace("$1", &id.to_string()))];
        let requests: [&(dyn Fn(usize) -> Vec<Vec<u8>> + Sync); 2] = [&prepared, &plain];
        for request in requests {
            COUNTING.store(false, Relaxed);
            record(&mut clients, request).assert_quiet();

            if nth > 0 {
                continue;
            }
            COUNTING.store(true, Relaxed);
            let report = record(&mut clients, request);
            let [line] = &report.lines[..] else { panic!("{select}: {report}") };
            assert_eq!((line.writers, line.sharing), (LOOPS, Sharing::True), "{report}");
            assert!(line.sites.iter().all(|site| site.location.file() == file!()), "{report}");
        }
    }
}
