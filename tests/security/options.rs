//! Options in real processes: from the environment, compiled into C, and locked.

use ravelin_test_support::{Outcome, compile, on_ravelin, run};

fn overflow_with(compiled: &str, environment: &str) -> Outcome {
    let flags = ["-w", &format!("-DOPTIONS=\"{compiled}\""), "-Wl,--export-dynamic-symbol=ravelin_options"];
    run(&mut on_ravelin(compile("tests/programs/security/compiled.c", &flags), environment))
}

#[test]
fn compiled_options_apply_and_the_environment_overrides_them() {
    overflow_with("canary=off", "").assert_clean();
    overflow_with("canary=off", "CANARY = On").assert_report("heap overflow");
}

#[test]
fn locked_options_can_be_strengthened_but_not_weakened() {
    for weaker in ["canary=off", "locked=off,canary=off", "abort=off", "seed=1", "profile=lean"] {
        overflow_with("profile=strict,locked", weaker)
            .assert_report("the program locks its options")
            .assert_says("ravelin: heap overflow");
    }
    overflow_with("profile=strict,locked", "profile=default,delay=90,help")
        .assert_says("  profile=strict  ")
        .assert_says("  check_kind=on  ")
        .assert_says("  delay=90  ");
}

#[test]
fn a_mistake_gets_one_line_and_leaves_the_defence_on() {
    let outcome = overflow_with("", "canray=off");
    outcome.assert_report("unknown option `canray`; did you mean `canary`?");
    assert!(outcome.stderr.lines().nth(1).unwrap().starts_with("ravelin: heap overflow"), "{outcome:#?}");
}

#[test]
fn help_prints_the_values_in_force_and_the_program_runs() {
    let outcome = overflow_with("canary=off", "help delay_bytes=65536");
    outcome.assert_says("ravelin: options in force").assert_says("  delay_bytes=64k  ");
    assert!(outcome.assert_says("  canary=off  ").status.success(), "{outcome:#?}");
}
