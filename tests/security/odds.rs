//! The example that computes the odds: against the thesis's table, and against the real heap.

use std::process::Command;

use ravelin_test_support::{root, run};

/// The percentages in each line that has any.
fn odds(options: &str, arguments: &[&str]) -> Vec<Vec<f64>> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["run", "--quiet", "--example", "odds", "--"]).args(arguments);
    let outcome = run(cargo.current_dir(root()).env("RAVELIN_OPTIONS", options));
    let percentages = |line: &str| {
        line.split(' ').filter_map(|word| word.strip_suffix('%')?.parse().ok()).collect::<Vec<_>>()
    };
    outcome.assert_clean().stdout.lines().map(percentages).filter(|row| !row.is_empty()).collect()
}

#[test]
fn the_model_gives_the_last_column_of_table_4_2() {
    let after_500_rounds = &odds("", &["--thesis"])[5];
    for (computed, printed) in after_500_rounds.iter().zip([35.0, 64.0, 5.5, 95.0]) {
        assert!((computed - printed).abs() < 0.8, "{after_500_rounds:?}");
    }
}

#[test]
fn real_games_follow_ravelins_model() {
    const GAMES: f64 = 150.0;
    const AS_IN_THE_THESIS: &str =
        "entropy=0,candidates=256,delay=0,neighbours=4,offset_reserve=0,min_offsets=1";
    for options in [AS_IN_THE_THESIS, ""] {
        let rows = odds(options, &["--games", &GAMES.to_string()]);
        assert_eq!(rows.len(), 4);
        for row in &rows {
            for (modelled, measured) in row[2..4].iter().zip(&row[4..]) {
                let tolerance = 4.0 * (modelled * (100.0 - modelled) / GAMES).sqrt() + 2.0;
                assert!((modelled - measured).abs() < tolerance, "{options}: {rows:?}");
            }
        }
    }
}
