//! An HTTP service on Ravelin. Usage: `ravelin-example-service [ADDRESS:PORT]`
//!
//! | request | answer |
//! | --- | --- |
//! | `POST /echo` | the body, or 503 if it would pass the memory limit |
//! | `GET /metrics` | the heap's statistics for Prometheus |
//! | `GET /stats` | the same as JSON |
//! | `GET /debug/pprof/heap` | live memory by call stack, which shows addresses: not for the public |
//! | `POST /trim` | whether there was free memory to give back |

mod http;
mod metrics;

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use http::{Request, Response};
use ravelin::{Options, Ravelin, Report};
use tokio::net::TcpListener;
use tokio::task::spawn_blocking;

#[global_allocator]
static ALLOCATOR: Ravelin = Ravelin;

ravelin::configure!(Options::new().memory_limit(256 << 20).heap_sample(512 << 10));

fn log_heap_bug(report: &Report<'_>) {
    eprintln!("level=fatal bug={:?} noticed_in={:?} {:?}", report.bug, report.operation, report.message);
}

fn heap_profile() -> io::Result<String> {
    let mut profile = String::new();
    ravelin::write_heap_profile(&mut profile).map_err(io::Error::other)?;
    Ok(profile)
}

/// Statistics, profiles and trimming take time in proportion to the heap, so they stay off the worker threads.
async fn answer(request: Request) -> io::Result<Response> {
    Ok(match (request.method.as_str(), request.path.as_str()) {
        ("POST", "/echo") => Response::ok("application/octet-stream", request.body),
        ("GET", "/metrics") => {
            Response::ok(metrics::CONTENT_TYPE, spawn_blocking(|| metrics::page(&ravelin::stats())).await?)
        }
        ("GET", "/stats") => {
            Response::ok("application/json", spawn_blocking(|| serde_json::to_vec(&ravelin::stats())).await??)
        }
        ("GET", "/debug/pprof/heap") => Response::ok("text/plain", spawn_blocking(heap_profile).await??),
        ("POST", "/trim") => {
            Response::ok("text/plain", format!("{}\n", spawn_blocking(ravelin::trim).await?))
        }
        _ => Response::error("404 Not Found"),
    })
}

async fn serve(address: &str) -> io::Result<()> {
    let listener = TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(http::converse(stream, answer))),
            Err(error) => {
                eprintln!("level=warning accept={error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

fn main() -> ExitCode {
    ravelin::set_violation_hook(Some(log_heap_bug));
    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:8080".into());
    match tokio::runtime::Runtime::new().and_then(|runtime| runtime.block_on(serve(&address))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("cannot serve on {address}: {error}");
            ExitCode::FAILURE
        }
    }
}
