//! Tokio, as a static library with its own copy of the rows of harness/wait_rows.c, which describes
//! them. An async task cannot wait inside a C function.

mod serving;

use std::future::Future;
use std::os::raw::{c_char, c_long};
use std::pin::Pin;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::sync::{Mutex, Semaphore};
use tokio::task::{yield_now, JoinHandle};

const YIELD_EVERY: usize = 16;
const NAP: Duration = Duration::from_millis(2);

extern "C" {
    fn bench_param(name: *const c_char, fallback: c_long) -> c_long;
    fn bench_threads() -> u32;
    fn bench_resident_bytes() -> f64;
}

thread_local! {
    static RUNTIME: Runtime = Builder::new_multi_thread()
        .worker_threads(unsafe { bench_threads() } as usize)
        .enable_time()
        .build()
        .unwrap();
}

#[no_mangle]
pub extern "C" fn peer_version() -> *const c_char {
    "\0".as_ptr().cast() // It has no call for that; the driver reads the crate's.
}

fn rounds() -> usize {
    unsafe { bench_param("rounds\0".as_ptr().cast(), 1) as usize }
}

fn sum_below(count: usize) -> usize {
    count * (count - 1) / 2
}

/// The milliseconds that `main` takes on the main thread. It must give `total`.
fn time(total: usize, main: impl Future<Output = usize>) -> f64 {
    RUNTIME.with(|runtime| {
        let start = Instant::now();
        assert_eq!(runtime.block_on(main), total, "the tasks' results add up");
        start.elapsed().as_secs_f64() * 1e3
    })
}

fn run<Task>(total: usize, tasks: impl Iterator<Item = Task>) -> f64
where
    Task: Future<Output = usize> + Send + 'static,
{
    time(total, async {
        let mut sum = 0;
        for handle in tasks.map(tokio::spawn).collect::<Vec<_>>() {
            sum += handle.await.unwrap();
        }
        sum
    })
}

fn channels(count: usize) -> (Vec<Sender<usize>>, Vec<Receiver<usize>>) {
    (0..count).map(|_| mpsc::channel(1)).unzip()
}

extern "C" fn ring(size: usize) -> f64 {
    let hops = size * rounds();
    let (mut senders, receivers) = channels(size);
    senders.rotate_left(1);
    let ends = receivers.into_iter().zip(senders).enumerate();
    let tasks = ends.map(|(index, (mut input, output))| async move {
        let mut sum = 0;
        for hop in (index..hops).step_by(size) {
            assert!(hop == 0 || input.recv().await == Some(hop));
            if hop + 1 < hops {
                output.send(hop + 1).await.unwrap();
            }
            sum += hop;
        }
        sum
    });
    run(sum_below(hops), tasks)
}

extern "C" fn pairs(size: usize) -> f64 {
    let rounds = rounds();
    let (mut senders, receivers) = channels(2 * size);
    senders.chunks_mut(2).for_each(|pair| pair.swap(0, 1));
    let ends = receivers.into_iter().zip(senders).enumerate();
    let tasks = ends.map(|(index, (mut input, output))| async move {
        let mut value = 0;
        for _ in 0..rounds {
            if index % 2 == 0 {
                output.send(value).await.unwrap();
                value = input.recv().await.unwrap();
            } else {
                output.send(input.recv().await.unwrap() + 1).await.unwrap();
            }
        }
        value
    });
    run(size * rounds, tasks)
}

/// The channels that the later filters will read.
type Spare = Vec<(Sender<usize>, Receiver<usize>)>;

/// A filter's prime, and the next filter.
struct Found(usize, Option<JoinHandle<Found>>);

fn filter(
    mut input: Receiver<usize>,
    mut spare: Spare,
) -> Pin<Box<dyn Future<Output = Found> + Send>> {
    Box::pin(async move {
        let prime = input.recv().await.unwrap();
        let (output, next) = match spare.pop() {
            Some((output, next_input)) => {
                (Some(output), Some(tokio::spawn(filter(next_input, spare))))
            }
            None => (None, None),
        };
        while let Some(number) = input.recv().await {
            if number % prime != 0 {
                output.as_ref().unwrap().send(number).await.unwrap();
            }
        }
        Found(prime, next)
    })
}

extern "C" fn sieve(size: usize) -> f64 {
    let is_prime = |n: &usize| (2..).take_while(|d| d * d <= *n).all(|d| n % d != 0);
    let primes: Vec<usize> = (2..).filter(is_prime).take(size).collect();
    let last_prime = primes[size - 1];
    let mut spare: Spare = (0..size).map(|_| mpsc::channel(1)).collect();
    let (output, input) = spare.pop().unwrap();
    let count_up = async move {
        let first = tokio::spawn(filter(input, spare));
        for number in 2..=last_prime {
            output.send(number).await.unwrap();
        }
        Found(0, Some(first))
    };
    time(primes.iter().sum(), async {
        let (mut sum, mut next) = (0, Some(tokio::spawn(count_up)));
        while let Some(handle) = next {
            let found = handle.await.unwrap();
            sum += found.0;
            next = found.1;
        }
        sum
    })
}

extern "C" fn yields(size: usize) -> f64 {
    let rounds = rounds();
    let tasks = (0..size).map(|index| async move {
        for _ in 0..rounds {
            yield_now().await;
        }
        index + 1
    });
    run(sum_below(size + 1), tasks)
}

extern "C" fn mutex(size: usize) -> f64 {
    let rounds = rounds();
    let shared = Arc::new(Mutex::new(0));
    let tasks = (0..size).map(|_| shared.clone()).map(|shared| async move {
        let mut sum = 0;
        for round in 1..=rounds {
            let mut count = shared.lock().await;
            let seen = *count;
            if round % YIELD_EVERY == 0 {
                yield_now().await;
            }
            *count = seen + 1;
            sum += seen;
        }
        sum
    });
    run(sum_below(size * rounds), tasks)
}

extern "C" fn naps(size: usize) -> f64 {
    let rounds = rounds() as u32;
    let tasks = (0..size).map(|index| async move {
        let start = Instant::now();
        for _ in 0..rounds {
            tokio::time::sleep(NAP).await;
        }
        assert!(start.elapsed() >= rounds * NAP, "the naps are long enough");
        index + 1
    });
    run(sum_below(size + 1), tasks)
}

/// The milliseconds, and the resident bytes while all wait. Tokio has no event; closing a semaphore
/// that has no permits ends every wait for it, now and later.
fn meet(size: usize) -> (f64, f64) {
    let shared = Arc::new((AtomicUsize::new(0), AtomicUsize::new(0), Semaphore::new(0)));
    let copies = (0..size).map(|index| (index, shared.clone()));
    let tasks = copies.map(|(index, shared)| async move {
        let (arrivals, bytes_at_peak, event) = &*shared;
        if arrivals.fetch_add(1, SeqCst) + 1 == size {
            bytes_at_peak.store(unsafe { bench_resident_bytes() } as usize, SeqCst);
            event.close();
        }
        event.acquire().await.unwrap_err();
        assert_eq!(arrivals.load(SeqCst), size, "no wait ends early");
        index + 1
    });
    (
        run(sum_below(size + 1), tasks),
        shared.1.load(SeqCst) as f64,
    )
}

extern "C" fn park(size: usize) -> f64 {
    meet(size).0
}

extern "C" fn parked_bytes(size: usize) -> f64 {
    let before = unsafe { bench_resident_bytes() };
    (meet(size).1 - before) / size as f64
}

type Trial = Option<extern "C" fn(usize) -> f64>;

/// The `bench_row` of harness/harness.h.
#[repr(C)]
pub struct Row {
    name: *const u8,
    needs: Trial,
    prepare: Trial,
    trial: Trial,
}

unsafe impl Sync for Row {}

const fn row(name: *const u8, trial: Trial) -> Row {
    Row {
        name,
        needs: trial,
        prepare: None,
        trial,
    }
}

#[no_mangle]
#[allow(non_upper_case_globals)]
pub static peer_wait_rows: [Row; 9] = [
    row("ring\0".as_ptr(), Some(ring)),
    row("pairs\0".as_ptr(), Some(pairs)),
    row("sieve\0".as_ptr(), Some(sieve)),
    row("yield\0".as_ptr(), Some(yields)),
    row("mutex\0".as_ptr(), Some(mutex)),
    row("naps\0".as_ptr(), Some(naps)),
    row("park\0".as_ptr(), Some(park)),
    row("parked-bytes\0".as_ptr(), Some(parked_bytes)),
    row(ptr::null(), None),
];
