//! `ravelin status`.

use std::process::Command;

use jzon::JsonValue;
use ravelin_test_support::{release_file, run};

use crate::{daemon, daemon_program, fresh_folder, may_read_others, ravelin, waiting};

/// The exit status, and the JSON.
fn status_of(pids: &[u32]) -> Option<(i32, JsonValue)> {
    may_read_others().then_some(())?;
    let outcome = run(ravelin(&["status", "--json"]).args(pids.iter().map(u32::to_string)));
    Some((outcome.status.code().unwrap(), jzon::parse(&outcome.stdout).unwrap()))
}

#[test]
fn it_shows_options_counts_and_fallbacks_but_no_seed() {
    let options = "profile=strict,abort=off,seed=987654321,log=/no/such/folder/log";
    let child = waiting(&mut daemon(&fresh_folder(), options, "repeat 25 pid wait"));
    let Some((code, json)) = status_of(&[child.id()]) else { return };
    let process = &json[0];
    assert!(code == 0 && process["protected"] == true && process["reports"] == 25, "{process}");
    assert!(process["version"] == env!("CARGO_PKG_VERSION") && process["options"]["profile"] == "strict");
    assert!(process["memory"]["held_bytes"].as_u64() > Some(0), "{process}");
    assert!(process["fallbacks"].has_key("key") && process["fallbacks"].has_key("log"), "{process}");
    let text = run(&mut ravelin(&["status", &child.id().to_string()])).stdout;
    assert!(text.contains(": protected: ") && text.contains("  reports    25\n"), "{text}");
    assert!(!text.contains("987654321") && !json.dump().contains("987654321"));
}

#[test]
fn it_shows_what_the_system_refused() {
    let preload = format!("LD_PRELOAD={}", release_file("libravelin.so").display());
    let mut strace = Command::new("strace");
    // As a grandchild, strace leaves the program this process's child.
    strace.args(["-D", "-e", "inject=getrandom:error=ENOSYS", "-E", &preload]).arg(daemon_program());
    let child = waiting(
        strace
            .args(["pid", "wait"])
            .env("RAVELIN_OPTIONS", "guard_rate=100,guard_markers=off,guard_mappings=0"),
    );
    let Some((_, json)) = status_of(&[child.id()]) else { return };
    assert!(json[0]["fallbacks"]["key"].to_string().contains("libc also uses"), "{json}");
    assert!(json[0]["fallbacks"]["guards"].to_string().contains("were skipped"), "{json}");
}

#[test]
fn it_tells_rust_only_from_protected() {
    let Some((code, json)) = status_of(&[std::process::id()]) else { return };
    assert!(
        code == 0 && json[0]["reason"].to_string().starts_with("Rust's allocations are served"),
        "{json}"
    );
    assert_eq!(json[0]["verdict"], "rust-only");
    let text = run(&mut ravelin(&["status", &std::process::id().to_string()])).stdout;
    assert!(text.lines().next().unwrap().contains(": Rust only: ") && !text.contains("protected"), "{text}");
}

#[test]
fn it_says_why_a_process_is_not_protected() {
    let (folder, library) = (fresh_folder(), release_file("libravelin.so"));
    let command = |options| daemon(&folder, options, "pid wait");
    let protected = waiting(&mut command(""));
    let others = [
        (waiting(command("").env_remove("LD_PRELOAD")), "not loaded"),
        (waiting(&mut command("enabled=off")), "turned off by enabled=off"),
        (
            waiting(command("").env("LD_PRELOAD", format!("libc.so.6 {}", library.display()))),
            "malloc comes from",
        ),
    ];
    for (other, reason) in &others {
        let Some((code, json)) = status_of(&[protected.id(), other.id()]) else { return };
        assert!(code == 1 && json[0]["protected"] == true && json[1]["protected"] == false, "{json}");
        assert!(json[0]["verdict"] == "protected" && json[1]["verdict"] == "not-protected", "{json}");
        assert!(json[1]["reason"].as_str().unwrap().contains(reason), "{json}");
    }
}

#[test]
fn a_wrong_request_gets_a_message() {
    let outcome = run(&mut ravelin(&["status", "4000000000"]));
    assert!(outcome.status.code() == Some(1) && outcome.stdout.contains("no program runs under this number"));
    for arguments in [&["status"][..], &["status", "nginx"]] {
        assert_eq!(run(&mut ravelin(arguments)).assert_says("ravelin: ").status.code(), Some(125));
    }
}
