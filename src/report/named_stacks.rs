//! With the feature `std`: a note that names the frames of the report before it.

use std::string::String;
use std::vec::Vec;

use super::names::naming;
use super::{Finding, calls};
use crate::hook::Frame;
use crate::options::{LogFormat, Settings};

/// Follows a text report with its stacks by name. With no memory for that the program aborts, so one that goes on
/// under a limit does without.
pub(crate) fn publish_names(finding: &Finding<'_>, settings: &Settings, is_fatal: bool) {
    if settings.log_format != LogFormat::Text || !is_fatal && settings.memory_limit != 0 {
        return;
    }
    naming(&mut || {
        super::log::publish_note(settings, &|out| {
            writeln!(out, "ravelin: note: the stacks of report {:016x}, by name", finding.fingerprint)?;
            [("noticed", finding.stack)].into_iter().chain(finding.history()).try_for_each(
                |(event, stack)| {
                    writeln!(out, "  {event}:")?;
                    stack.frames().enumerate().try_for_each(|(depth, address)| {
                        writeln!(out, "    {depth:2}:{}", describe(Frame { address }))
                    })
                },
            )
        });
        // What was read of the debug information would otherwise stay in the heap.
        backtrace::clear_symbol_cache();
    });
}

fn describe(frame: Frame) -> String {
    let named = frame.symbols().into_iter().filter_map(|symbol| {
        let place =
            symbol.file.zip(symbol.line).map(|(file, line)| std::format!("{}:{line}", file.display()));
        Some((symbol.function?, place))
    });
    let named: Vec<_> = named.collect();
    let calls: Vec<_> =
        named.iter().map(|(name, place)| (&**name, place.as_deref().unwrap_or(":?"))).collect();
    if calls.is_empty() { std::format!(" {frame}") } else { calls::describe(&calls) }
}
