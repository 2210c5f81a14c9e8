//! Gathers the options of the running process.

use core::fmt::Write;

use super::table::Index;
use super::{LibraryHook, Options, Settings, few};
use crate::sys::os::{link, process, substitute, tool};

impl Settings {
    /// The options of this process, from all their sources.
    #[inline(never)]
    pub(crate) fn of_process(out: &mut dyn Write) -> Self {
        // SAFETY: `fuzz_target!` and `configure!` each name a static of this type, or else the address is zero.
        let [harness, compiled] = [link::harness_options(), link::rust_options()]
            .map(|at| unsafe { (at as *const Options).as_ref() });
        if harness.is_some() && compiled.is_some() {
            let _ = writeln!(
                out,
                "ravelin: note: `fuzz_target!` has options of its own, so `configure!` is ignored"
            );
        }
        let mut options = harness.or(compiled).copied().unwrap_or_default();
        options.parse(link::c_options().unwrap_or_default(), out);
        let is_locked = options.given[Index::locked as usize] == Some(1);
        let (locker, mut is_shared) =
            (if is_locked { "the program" } else { "the configuration file" }, false);
        // SAFETY: `define_library_hook!` names a function of this type, or else the address is zero.
        let hook = unsafe { core::mem::transmute::<usize, Option<LibraryHook>>(link::library_hook()) };
        if let Some(hook) = hook {
            options.amend(locker, out, &mut |options, out| {
                few::complaints("the configuration file", out, &mut |out| is_shared = hook(options, out));
            });
        }
        if let Some(text) = process::trusted_variable(b"RAVELIN_OPTIONS") {
            options.amend(locker, out, &mut |options, out| {
                few::complaints("RAVELIN_OPTIONS", out, &mut |out| options.parse(text, out));
            });
        }
        let is_off = options.given[Index::enabled as usize] == Some(0);
        let is_disabled = yields_to_tool(out) || is_off && is_shared && substitute::find();
        if is_disabled {
            // No thread, log or handler is left to get in the program's way.
            options = Options::new().enabled(false).help(options.given[Index::help as usize] == Some(1));
        }
        options.drop_unhonoured(is_disabled, out);
        let settings = options.resolve();
        if settings.help {
            let _ = settings.write_help(out);
        }
        settings
    }
}

/// Whether a debugging tool's allocator is to serve, so that the tool sees the blocks.
fn yields_to_tool(out: &mut dyn Write) -> bool {
    let Some((tool, serves)) = tool::take_over() else { return false };
    let _ = match serves {
        true => writeln!(
            out,
            "ravelin: note: {tool} watches this process, so its allocator serves and Ravelin is off"
        ),
        false => writeln!(out, "ravelin: warning: {tool} cannot see into this heap, and will miss its bugs"),
    };
    serves
}
