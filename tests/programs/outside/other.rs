//! Someone else's Rust library, with `std` and unwinding.

#[unsafe(no_mangle)]
extern "C" fn survives_a_panic() -> i32 {
    std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(()))).is_err().into()
}
