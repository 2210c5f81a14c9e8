//! The wrapper for a `cargo fuzz` target.

/// Stands in for `libfuzzer_sys::fuzz_target!`, and runs each input under [`Profile::Fuzz`](crate::Profile::Fuzz).
///
/// It takes the same forms, and your crate still depends on `libfuzzer-sys`, from 0.4.9 on. It makes Ravelin the global
/// allocator, compiles the profile in, and wraps the body in [`fuzz_bytes`](crate::fuzz_bytes). Run the target
/// with `cargo fuzz run --sanitizer none`.
///
/// ```
/// # // Stands in for libfuzzer-sys, whose C++ takes a minute to build.
/// # extern crate self as libfuzzer_sys;
/// # macro_rules! one_input {
/// #     (init: $init:expr, |$data:ident: &[u8]| -> $result:ty $body:block) => { fn run($data: &[u8]) $body };
/// # }
/// # pub(crate) use one_input as fuzz_target;
/// ravelin::fuzz_target!(|data: &[u8]| {
///     let fields: Vec<_> = data.split(|&byte| byte == b',').collect();
///     assert_eq!(fields.join(&b','), data);
/// });
/// # fn main() { run(b"a,b") }
/// ```
///
/// To compile other options in, start with `options: ravelin::Options::new().fuzz_leaks(true),`. Any
/// [`configure!`](crate::configure) in the code under test is ignored.
///
/// # If the `#[global_allocator]` in this crate conflicts with another
///
/// The library under test has one too. If that is Ravelin, start with `allocator: inherited,`. Otherwise leave it out
/// of fuzz builds:
///
/// ```
/// # #![allow(unexpected_cfgs)]
/// #[cfg(not(fuzzing))]
/// #[global_allocator]
/// static ALLOCATOR: std::alloc::System = std::alloc::System;
/// # fn main() {}
/// ```
#[macro_export]
macro_rules! fuzz_target {
    (allocator: inherited, options: $options:expr, $($rest:tt)+) => {
        #[used]
        static RAVELIN_HARNESS_OPTIONS: $crate::Options = $options.profile($crate::Profile::Fuzz);
        $crate::prepare_harness!(RAVELIN_HARNESS_OPTIONS);
        $crate::wrap_fuzz_target!($($rest)+);
    };
    (allocator: inherited, $($rest:tt)+) => {
        $crate::fuzz_target!(allocator: inherited, options: $crate::Options::new(), $($rest)+);
    };
    (options: $options:expr, $($rest:tt)+) => {
        #[global_allocator]
        static RAVELIN_ALLOCATOR: $crate::raw::FuzzAllocator = $crate::raw::FuzzAllocator;
        $crate::fuzz_target!(allocator: inherited, options: $options, $($rest)+);
    };
    ($($rest:tt)+) => {
        $crate::fuzz_target!(options: $crate::Options::new(), $($rest)+);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! wrap_fuzz_target {
    (init: $init:expr, |$data:ident: &[u8]| -> $result:ty $body:block) => {
        ::libfuzzer_sys::fuzz_target!(init: $crate::start_harness!($init), |$data: &[u8]| -> $result {
            $crate::fuzz_bytes($data, |$data: &[u8]| -> $result { $body })
        });
    };
    (init: $init:expr, |$data:ident $(: &[u8])?| $body:expr) => {
        $crate::wrap_fuzz_target!(init: $init, |$data: &[u8]| -> () { $body });
    };
    // The value is decoded inside the input, so that its blocks are the input's, and a second run has its own.
    (init: $init:expr, |$data:ident: $type:ty| -> $result:ty $body:block) => {
        const _: () = {
            use ::libfuzzer_sys::arbitrary as ravelin_arbitrary;

            struct RavelinBytes<'a>(&'a [u8]);

            impl<'a> ravelin_arbitrary::Arbitrary<'a> for RavelinBytes<'a> {
                fn arbitrary(bytes: &mut ravelin_arbitrary::Unstructured<'a>) -> ravelin_arbitrary::Result<Self> {
                    bytes.bytes(bytes.len()).map(Self)
                }

                fn size_hint(depth: usize) -> (usize, ::core::option::Option<usize>) {
                    <$type as ravelin_arbitrary::Arbitrary>::size_hint(depth)
                }
            }

            impl<'a> RavelinBytes<'a> {
                fn decode<T: ravelin_arbitrary::Arbitrary<'a>>(&self) -> ravelin_arbitrary::Result<T> {
                    T::arbitrary_take_rest(ravelin_arbitrary::Unstructured::new(self.0))
                }
            }

            impl ::core::fmt::Debug for RavelinBytes<'_> {
                fn fmt(&self, out: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                    match self.decode::<$type>() {
                        Ok(value) => ::core::fmt::Debug::fmt(&value, out),
                        Err(error) => ::core::fmt::Display::fmt(&error, out),
                    }
                }
            }

            ::libfuzzer_sys::fuzz_target!(init: $crate::start_harness!($init), |bytes: RavelinBytes<'_>| -> ::libfuzzer_sys::Corpus {
                $crate::fuzz_bytes(bytes.0, |copy| {
                    let test = |$data: $type| -> $result { $body };
                    RavelinBytes(copy).decode().map_or(::libfuzzer_sys::Corpus::Reject, |value| test(value).into())
                })
            });
        };
    };
    (init: $init:expr, |$data:ident: $type:ty| $body:expr) => {
        $crate::wrap_fuzz_target!(init: $init, |$data: $type| -> () { $body });
    };
    (|$($rest:tt)+) => {
        $crate::wrap_fuzz_target!(init: (), |$($rest)+);
    };
}

/// Runs the target's `init`, and then puts a check of the heap before the panic hook, with which libfuzzer-sys aborts.
#[doc(hidden)]
#[macro_export]
macro_rules! start_harness {
    ($init:expr) => {{
        $crate::raw::require_serving();
        $init;
        let hook = ::std::panic::take_hook();
        ::std::panic::set_hook(::std::boxed::Box::new(move |panic| {
            $crate::raw::check_before_panic();
            hook(panic);
        }));
    }};
}

/// Defines the symbols that a harness needs.
#[cfg(not(ravelin_without = "fuzz"))]
#[doc(hidden)]
#[macro_export]
macro_rules! prepare_harness {
    ($options:path) => {
        $crate::define_harness_options!($options);
        $crate::define_access_hooks!();
        $crate::define_coverage_filter!();
    };
}

#[cfg(ravelin_without = "fuzz")]
#[doc(hidden)]
#[macro_export]
macro_rules! prepare_harness {
    ($options:path) => {};
}

/// The compiler's constructor for coverage has priority 2.
#[cfg(fuzzing)]
#[doc(hidden)]
#[macro_export]
macro_rules! define_coverage_filter {
    () => {
        #[used]
        #[unsafe(link_section = ".init_array.00001")]
        static RAVELIN_COVERAGE_FILTER: extern "C" fn() = $crate::raw::hide_own_counters;
    };
}

#[cfg(not(fuzzing))]
#[doc(hidden)]
#[macro_export]
macro_rules! define_coverage_filter {
    () => {};
}

/// Defines the functions that `-sanitizer-coverage-trace-loads` and `-stores` call.
#[cfg(not(ravelin_without = "fuzz"))]
#[doc(hidden)]
#[macro_export]
macro_rules! define_access_hooks {
    ($($direction:ident: $($name:ident $len:literal),+;)+) => {
        const _: () = {$($(
            #[unsafe(no_mangle)]
            extern "C" fn $name(address: usize) {
                $crate::raw::check_traced($crate::raw::Direction::$direction, address, $len);
            }
        )+)+};
    };
    () => {
        $crate::define_access_hooks! {
            Read: __sanitizer_cov_load1 1, __sanitizer_cov_load2 2, __sanitizer_cov_load4 4,
                __sanitizer_cov_load8 8, __sanitizer_cov_load16 16;
            Write: __sanitizer_cov_store1 1, __sanitizer_cov_store2 2, __sanitizer_cov_store4 4,
                __sanitizer_cov_store8 8, __sanitizer_cov_store16 16;
        }
    };
}
