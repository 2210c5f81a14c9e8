//! Usage: `program limit`, or under `profile=trap` `program dangling`.

use std::hint::black_box;

#[inline(never)]
fn make() -> *mut [u8; 24] {
    black_box(Box::into_raw(Box::new([7; 24])))
}

#[inline(never)]
fn read_after_free() {
    let stale = make();
    // SAFETY: none. This is the bug.
    unsafe {
        drop(Box::from_raw(stale));
        black_box(stale.cast::<u8>().add(5).read_volatile());
    }
}

fn hook(report: &ravelin::Report<'_>) {
    eprintln!("backtrace: {}", std::backtrace::Backtrace::force_capture().to_string().replace('\n', " "));
    eprintln!("json: {}", serde_json::to_string(report).unwrap());
    for frame in report.allocated_at {
        eprintln!("allocated in {frame}");
    }
}

fn main() {
    ravelin::set_violation_hook(Some(hook));
    match std::env::args().nth(1).as_deref() {
        Some("limit") => assert!(library::fits(1 << 20) && !library::fits(600 << 20)),
        Some("dangling") => read_after_free(),
        _ => panic!("no such case"),
    }
}
