use std::string::String;
use std::{format, fs};

use super::*;

fn read(text: &str) -> (Settings, String) {
    let mut complaints = String::new();
    (Options::new().overlay(text.as_bytes(), &mut complaints), complaints)
}

#[test]
fn reads_options_as_people_type_them() {
    let expected =
        Options::new().profile(Profile::Strict).delay_bytes(64 << 10).guard_rate(30).abort(false).help(true);
    for text in [
        "profile=strict,delay_bytes=65536,guard_rate=30,abort=0,help=1",
        "delay_bytes=64k:guard_rate=30%:abort=off:help:profile=strict",
        " PROFILE = Strict , Delay-Bytes = 64 KiB , guard_rate = 30 % , ABORT = False , help = ON ,, ",
        "profile: strict, delay_bytes 64 k, guard_rate:30, abort disabled, help",
        "# canary=off\nprofile=strict # for now, wipe=off\ndelay_bytes=64k\nguard_rate=30\nabort=off\nhelp",
        "profile=strict delay_bytes=0x10000 guard_rate=30 abort=no help",
        "\u{feff}\"profile='strict';delay_bytes=64KB\r\nguard_rate=1\tguard_rate=30;abort=OFF;help=true\"\r\n",
    ] {
        let (settings, complaints) = read(text);
        assert_eq!((settings.values(), complaints.as_str()), (expected.resolve().values(), ""), "{text}");
    }
}

#[test]
fn reads_sizes_as_people_and_kubernetes_write_them() {
    const MIB: usize = 1 << 20;
    for (texts, bytes) in [
        (
            &["64m", "64M", "64Mi", "64 Mi", "64MB", "64 MiB", "65536Ki", "+64m", "64.0m", "0.0625Gi"][..],
            64 * MIB,
        ),
        (&["1.5g", "1.5Gi", "1.50 GB", "1536Mi", "1_610_612_736", "1610612736 bytes"], 1536 * MIB),
        (&[".5g", "0.5G", "0x20000000", "0.00048828125Ti"], 512 * MIB),
        (&["129e6", "1.29e8", "1.29E+08"], 129_000_000),
        (&["0.25Pi"], 256 << 40),
        (&["0.1k", "0.10000000000000000000000000000000000000000000000001k"], 103),
        // Zero would mean no limit.
        (&["0.0000001k"], 1),
    ] {
        for text in texts {
            let (settings, complaints) = read(&format!("memory_limit={text},delay=7"));
            assert_eq!(
                (settings.memory_limit, settings.delay, complaints.as_str()),
                (bytes, 7, ""),
                "{text}"
            );
        }
    }
}

#[test]
fn a_mistake_gets_one_line_and_changes_nothing() {
    for (text, message) in [
        ("dealy=3", "unknown option `dealy`; did you mean `delay`?"),
        ("neighbors=3", "did you mean `neighbours`?"),
        ("strict", "did you mean `profile=strict`?"),
        ("profile=stritc", "did you mean `strict`?"),
        ("abort=of", "bad value `of` for option `abort`, which takes on or off; did you mean `off`?"),
        ("guard_rate=150", "takes 0% to 100%; did you mean `100%`?"),
        ("guard_rate=0.1", "bad value `0.1`"),
        ("delay=-4", "did you mean `0`?"),
        ("delay=lots", "takes 0 to 16384"),
        ("retain=99999999999999999999999999999999999999999t", "did you mean `1t`?"),
        ("delay", "`delay` needs a value"),
        ("delay=", "`delay` needs a value"),
        ("delay= canary=on", "`delay` needs a value"),
        ("delay=1,000", "bad value `1,000`"),
        (
            "memory_limit=1,5g",
            "bad value `1,5g` for option `memory_limit`, which takes 0 to 256t, as in `64m` or `1.5g`",
        ),
        ("memory_limit=64.000", "bad value `64.000`"),
        ("memory_limit=1.2.3g", "bad value `1.2.3g`"),
        ("memory_limit=.g", "bad value `.g`"),
        ("memory_limit=64i", "bad value `64i`"),
        ("memory_limit=1Ei", "did you mean `256t`?"),
        ("memory_limit=1.5e99999999999999999999999", "bad value `1.5e9"),
        ("delay=5=6", "bad value `5=6`"),
        ("dealy 3", "unknown option `dealy`"),
        ("=5", "unknown option ``"),
        ("d\u{1b}lay=1", "`d\\x1blay`"),
    ] {
        let (settings, complaints) = read(&format!("{text},entropy=3"));
        assert!(complaints.contains(message) && complaints.lines().count() == 1, "{text}: {complaints}");
        assert_eq!(settings.values(), Options::new().entropy(3).resolve().values(), "{text}");
    }
}

#[test]
fn locked_options_can_only_be_strengthened() {
    let locked = Options::new().delay(100).locked(true);
    let mut complaints = String::new();
    let text =
        b"locked=off,profile=lean,delay=1,canary=off,seed=1,guard_rate=90,large_above=64k,huge_pages=off";
    let settings = locked.overlay(text, &mut complaints);
    assert!(settings.locked && settings.canary && !settings.huge_pages);
    assert_eq!(
        (settings.profile, settings.delay, settings.offset_reserve, settings.seed),
        (Profile::Default, 100, 12, 0)
    );
    assert_eq!((settings.guard_rate, settings.large_above), (90, 64 << 10));
    assert!(complaints.contains("`canary` stays on"), "{complaints}");
}

/// Whether a locked option may fall, and whether it may rise. A second opinion on the table.
fn allowed_changes(name: &str, profile: Profile) -> (bool, bool) {
    match (name, profile) {
        ("entropy" | "offset_reserve" | "min_offsets" | "large_above", Profile::Typed) => (false, false),
        ("fuzz_fill", Profile::Fuzz) => (false, false),
        ("profile" | "seed" | "trap_sample" | "memory_limit" | "report_limit", _) => (false, false),
        (
            "class_steps" | "thread_cache_limit" | "guard_sample" | "tagging" | "guard_stock" | "guard_place",
            _,
        ) => (false, false),
        ("large_above" | "free_canary_from" | "small_pool_blocks" | "huge_pages" | "warm_mappings", _) => {
            (true, false)
        }
        ("retain" | "portable" | "help" | "fuzz_fill" | "log_format" | "heap_sample", _) => (true, true),
        _ => (false, true),
    }
}

#[test]
fn each_locked_option_moves_only_toward_safety_in_each_profile() {
    for profile in Profile::ALL {
        for (index, row) in ROWS.iter().enumerate() {
            let (least, most) = row.kind.bounds();
            for (from, to) in [(least, most), (most, least), (least, least + 1), (most, most - 1)] {
                let mut compiled = Options::new().profile(profile);
                compiled.given[index] = Some(from);
                let compiled = compiled.locked(true);
                let before = compiled.resolve();
                let (may_fall, may_rise) = allowed_changes(row.name, before.profile);
                let (text, mut complaints) = (format!("{}={}", row.name, Shown(row.kind, to)), String::new());
                let after = compiled.overlay(text.as_bytes(), &mut complaints).values()[index];

                let from = before.values()[index];
                let is_allowed = to == from || if to < from { may_fall } else { may_rise };
                assert_eq!(after, if is_allowed { to } else { from }, "{text} under {profile:?}");
                assert_eq!(
                    complaints.contains(&format!("`{}` stays", row.name)),
                    !is_allowed,
                    "{complaints}"
                );
            }
        }
    }
}

#[test]
fn another_profile_weakens_no_locked_option() {
    for profile in Profile::ALL {
        let compiled = Options::new().profile(profile).locked(true);
        for other in Profile::NAMES {
            let after = compiled.overlay(format!("profile={other}").as_bytes(), &mut String::new()).values();
            for ((row, from), to) in ROWS.iter().zip(compiled.resolve().values()).zip(after) {
                let (may_fall, may_rise) = allowed_changes(row.name, profile);
                assert!((to >= from || may_fall) && (to <= from || may_rise), "{} by {other}", row.name);
            }
        }
    }
}

/// A mapping's addresses do not stay with one context.
#[test]
fn no_option_takes_a_block_out_of_a_locked_typed_heaps_slots() {
    use crate::block::{Kind, Request};
    use crate::config::Config;
    use crate::sys::guard::Guards;

    let seal = |settings| Config::seal(settings, &Guards::new(true, 0)).unwrap();
    let has_slot = |config: &Config, request| config.classes.choose(request, &config.settings).is_some();
    let compiled = Options::new().profile(Profile::Typed).locked(true);
    let before = seal(compiled.resolve());
    for row in &ROWS {
        for value in <[u64; 2]>::from(row.kind.bounds()) {
            let text = format!("{}={}", row.name, Shown(row.kind, value));
            let after = seal(compiled.overlay(text.as_bytes(), &mut String::new()));
            for size in (0..=20).flat_map(|power| [1 << power, 3 << power]) {
                for request in [16, 64, 4096, 65536].map(|align| Request::new(Kind::Malloc, size, align)) {
                    assert!(has_slot(after, request) || !has_slot(before, request), "{text}: {size} bytes");
                }
            }
        }
    }
}

#[test]
fn every_default_is_valid_and_reads_back_as_printed() {
    for profile in Profile::ALL {
        for (row, value) in ROWS.iter().zip(defaults(profile)) {
            assert_eq!(
                row.kind.read(format!("{}", Shown(row.kind, value)).as_bytes()),
                Ok(value),
                "{}",
                row.name
            );
        }
    }
}

/// `UPDATE_DOCS=1 cargo test --lib manual` rewrites the rows where they stand. The page decides their groups.
#[test]
fn the_manual_has_a_row_for_each_option() {
    const HEADER: &str = "| option | values | default | other profiles | meaning |";
    let mut table = String::new();
    for (index, row) in ROWS.iter().enumerate() {
        let value = |profile| defaults(profile)[index];
        let others = Profile::ALL
            .into_iter()
            .filter(|&profile| index > 0 && value(profile) != value(Profile::Default));
        let others: std::vec::Vec<_> = others
            .map(|profile| {
                format!("{}: {}", Profile::NAMES[profile as usize], Shown(row.kind, value(profile)))
            })
            .collect();
        let default = Shown(row.kind, value(Profile::Default));
        table +=
            &format!("| `{}` | {} | {default} | {} |{} |\n", row.name, row.kind, others.join(", "), row.help);
    }
    for row in &PATH_ROWS {
        table += &format!("| `{}` | {row} | {} |  |{} |\n", row.name, row.words[0], row.help);
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/options.md");
    let manual = fs::read_to_string(path).unwrap();
    let mut unplaced: std::vec::Vec<_> = table.lines().collect();
    let (mut expected, mut is_in_table) = (String::new(), false);
    for mut line in manual.lines() {
        is_in_table = line == HEADER || is_in_table && line.starts_with('|');
        if is_in_table && line.starts_with("| `") {
            let place = unplaced.iter().position(|row| row.split('`').nth(1) == line.split('`').nth(1));
            line =
                unplaced.remove(place.unwrap_or_else(|| panic!("no such option, or a second row: {line}")));
        }
        expected += &format!("{line}\n");
    }
    assert!(unplaced.is_empty(), "put these in a group in docs/options.md:\n{}", unplaced.join("\n"));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, &expected).unwrap();
    }
    assert_eq!(fs::read_to_string(path).unwrap(), expected);
}
