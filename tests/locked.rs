//! Options that are compiled into a Rust program, and locked.

#[path = "security/child.rs"]
mod child;

use ravelin::{Options, Profile, Ravelin};

#[global_allocator]
static ALLOCATOR: Ravelin = Ravelin;

ravelin::configure!(Options::new().profile(Profile::Strict).delay(300).locked(true));

#[test]
fn the_environment_can_strengthen_them_but_not_weaken_them() {
    let outcomes = child::in_children(&["help,delay=400", "help,delay=1,canary=off,abort=off"], || {
        let mut block = std::hint::black_box(vec![0u8; 10]);
        // SAFETY: none; the process exists to commit this bug.
        unsafe { block.as_mut_ptr().add(10).write_volatile(0) };
    });
    for (outcome, delay) in outcomes.iter().zip(["  delay=400  ", "  delay=300  "]) {
        outcome.assert_signal(6).assert_says("  profile=strict  ").assert_says(delay);
        outcome.assert_says("ravelin: heap overflow: the 10-byte block");
    }
    outcomes[1].assert_says("the program locks its options: `canary` stays on");
}
