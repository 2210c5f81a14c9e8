//! The odds that a repeated write after free hits its victim, or is caught: in S2Malloc's model, in a
//! model of Ravelin's checks, and in games on the real heap. docs/threat-model.md explains the results.

mod game;
mod model;
mod survey;

use std::process::{Command, ExitCode, Output};

use model::{Attack, Odds};
use survey::Survey;

const USAGE: &str =
    "usage: [RAVELIN_OPTIONS=...] odds [--size 16] [--spray 256] [--rounds 500] [--games 1000]
       odds --thesis    (Table 4.2 of the S2Malloc thesis)";

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--help" | "-h"] => println!("{USAGE}"),
        ["--thesis"] => print_thesis_table(),
        ["--play", ref numbers @ ..] => return play(numbers),
        ref flags => {
            if let Err(mistake) = compare(flags) {
                eprintln!("odds: {mistake}\n{USAGE}");
                return 2.into();
            }
        }
    }
    ExitCode::SUCCESS
}

fn compare(flags: &[&str]) -> Result<(), String> {
    let [mut size, mut spray, mut rounds, mut games] = [16, 256, 500, 1000];
    for pair in flags.chunks(2) {
        let (number, range) = match pair[0] {
            "--size" => (&mut size, 16..=32 << 10),
            "--spray" => (&mut spray, 1..=10_000),
            "--rounds" => (&mut rounds, 1..=10_000),
            "--games" => (&mut games, 1..=1_000_000),
            other => return Err(format!("unknown flag `{other}`")),
        };
        let value = pair.get(1).and_then(|text| text.parse().ok()).filter(|value| range.contains(value));
        *number = value.ok_or_else(|| format!("`{}` takes {} to {}", pair[0], range.start(), range.end()))?;
    }

    let heap = Survey::of(size, &survey::trace(size, 200_000));
    let help = String::from_utf8_lossy(&child("help", &[]).stderr).into_owned();
    let setting = |name| help.split_whitespace().find_map(|word| word.strip_prefix(name)).unwrap_or_default();
    if heap.candidates == 0 || heap.delay > 20_000 || setting("wipe=") != "on" || setting("abort=") != "off" {
        return Err("the models need blocks in slots that are wiped and reused, and `abort` unlocked".into());
    }
    let neighbours = setting("neighbours=").parse().unwrap_or(0);
    let Survey { slot_size, offsets, candidates, delay } = heap;
    println!(
        "{size}-byte blocks: slot {slot_size}, offsets {offsets}, candidates {candidates}, delay {delay}"
    );
    println!("hit / caught in {rounds} rounds, with {neighbours} neighbours checked\n");
    println!("pointer  spray   S2Malloc's model   Ravelin's model    {games} real games");
    for (fresh, spray) in [(false, 1), (true, 1), (false, spray), (true, spray)] {
        let attack = Attack { size, spray, rounds, fresh };
        let columns = [
            model::s2malloc(&heap, neighbours, attack),
            model::ravelin(&heap, neighbours, attack),
            simulate(attack, delay, games),
        ];
        println!(
            "{:<7} {spray:>6}   {}",
            if fresh { "fresh" } else { "same" },
            columns.map(shown).join("    ")
        );
    }
    Ok(())
}

fn shown(odds: Odds) -> String {
    format!("{:5.1}% / {:5.1}%", 100.0 * odds.hit, 100.0 * odds.caught)
}

fn print_thesis_table() {
    println!("hit / caught, with 256 candidates of 32 bytes and 4 neighbours checked\n");
    println!("offsets  rounds   same pointer       fresh pointers");
    for offsets in [1, 2] {
        let heap = Survey { slot_size: 32, offsets, candidates: 256, delay: 0 };
        for rounds in [1, 5, 10, 50, 100, 500] {
            let odds = |fresh| shown(model::s2malloc(&heap, 4, Attack { size: 16, spray: 1, rounds, fresh }));
            println!("{offsets:>7} {rounds:>7}   {}    {}", odds(false), odds(true));
        }
    }
    println!("\na write meets the canary with probability {:.3}", model::meets_canary(32.0));
}

fn simulate(attack: Attack, delay: usize, games: usize) -> Odds {
    let numbers = [attack.size, attack.spray, attack.rounds, attack.fresh.into(), delay];
    let mut odds = Odds::default();
    for seed in 1..=games {
        let status = child(&format!("seed={seed}"), &numbers).status;
        match status.code().map(|code| code as u8) {
            Some(game::HIT) => odds.hit += 1.0 / games as f64,
            Some(game::CAUGHT) => odds.caught += 1.0 / games as f64,
            Some(game::DRAW) => {}
            _ => panic!("the game with seed {seed} ended with {status}"),
        }
    }
    odds
}

/// Runs `--play` with these options on top of the user's.
fn child(options: &str, numbers: &[usize]) -> Output {
    let given = std::env::var("RAVELIN_OPTIONS").unwrap_or_default();
    let mut command = Command::new(std::env::current_exe().expect("the program has a path"));
    command.arg("--play").args(numbers.iter().map(usize::to_string));
    command.env("RAVELIN_OPTIONS", format!("{given},abort=off,{options}")).output().expect("the program runs")
}

/// Without numbers, this only starts the heap.
fn play(numbers: &[&str]) -> ExitCode {
    match numbers.iter().flat_map(|text| text.parse()).collect::<Vec<usize>>()[..] {
        [size, spray, rounds, fresh, delay] => {
            game::play(Attack { size, spray, rounds, fresh: fresh != 0 }, delay)
        }
        _ => ravelin::stats().violations as u8,
    }
    .into()
}
