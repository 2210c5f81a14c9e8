//! Threads pass strings to each other on Ravelin, so most blocks are freed by another thread.

use std::collections::HashMap;
use std::sync::mpsc;
use std::thread;

#[global_allocator]
static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;

const THREADS: usize = 4;
const WORDS_EACH: usize = 100_000;

fn main() {
    let (sender, words) = mpsc::sync_channel::<String>(1024);
    for _ in 0..THREADS {
        let sender = sender.clone();
        thread::spawn(move || (0..WORDS_EACH).try_for_each(|number| sender.send("ab".repeat(number % 500))));
    }
    drop(sender);

    let mut counts: HashMap<String, usize> = HashMap::new();
    for word in words {
        *counts.entry(word).or_default() += 1;
    }
    let total: usize = counts.values().sum();
    println!("{total} words, {} distinct; {} damaged blocks", counts.len(), ravelin::verify());
}
