//! The same store, with options compiled in, a structured input, and inputs that are turned down.
#![no_main]

mod planted;

use libfuzzer_sys::Corpus;

ravelin::fuzz_target!(
    options: ravelin::Options::new().fuzz_leaks(true),
    init: eprintln!("looking for leaks too"),
    |commands: Vec<&str>| -> Corpus {
        if commands.is_empty() {
            return Corpus::Reject;
        }
        let mut store = planted::Store::default();
        commands.into_iter().for_each(|command| store.apply(command.as_bytes()));
        Corpus::Keep
    }
);
