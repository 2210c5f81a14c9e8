//! One entry of a report's stack.

use core::fmt;
#[cfg(feature = "std")]
use std::{path::PathBuf, string::String, vec::Vec};

/// A call on one of the stacks of a [`Report`](crate::Report).
///
/// It displays as the file and the offset in it, which is what `addr2line` and `ravelin symbolize` take. With the
/// feature `std` it displays as the function and its line, where those are known.
///
/// ```
/// ravelin::set_violation_hook(Some(|report| {
///     for (depth, frame) in report.frames.iter().enumerate() {
///         eprintln!("#{depth} {frame}");
///     }
/// }));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// An address inside the instruction that made the call, or that faulted.
    pub address: usize,
}

/// A place in the source, from [`Frame::symbols`]. What the program's files do not tell is `None`.
///
/// Needs the feature `std`.
///
/// ```
/// fn is_ours(symbol: &ravelin::Symbol) -> bool {
///     symbol.function.as_ref().is_some_and(|name| name.starts_with("server::"))
/// }
/// ```
#[cfg(feature = "std")]
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Symbol {
    /// The function's path, demangled.
    pub function: Option<String>,
    /// The source file.
    pub file: Option<PathBuf>,
    /// The line in it, from 1.
    pub line: Option<u32>,
}

impl Frame {
    /// The functions at this frame, innermost first: inlining puts several in one.
    ///
    /// This reads the program's debug information, and so is slow and allocates. Needs the feature `std`.
    ///
    /// ```
    /// ravelin::set_violation_hook(Some(|report| {
    ///     for symbol in report.frames.iter().flat_map(ravelin::Frame::symbols) {
    ///         eprintln!("{:?} at {:?}:{:?}", symbol.function, symbol.file, symbol.line);
    ///     }
    /// }));
    /// ```
    #[cfg(feature = "std")]
    #[must_use]
    pub fn symbols(&self) -> Vec<Symbol> {
        let mut symbols = Vec::new();
        // The crate takes a return address, and looks at the byte before it.
        backtrace::resolve(self.address.wrapping_add(1) as *mut _, |symbol| {
            let function = symbol.name().map(|name| std::format!("{name:#}"));
            symbols.push(Symbol {
                function,
                file: symbol.filename().map(PathBuf::from),
                line: symbol.lineno(),
            });
        });
        symbols
    }

    /// Gives `visit` the file that holds the code, if any does, and the offset in it.
    fn locate<R>(&self, visit: impl FnOnce(Option<&dyn fmt::Display>, usize) -> R) -> R {
        #[cfg(not(ravelin_forwards))]
        if let Some(module) = crate::sys::os::module::containing(self.address) {
            let path = crate::options::Escaped(module.path());
            return visit(Some(&path), self.address.wrapping_sub(module.bias()));
        }
        visit(None, self.address)
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        #[cfg(feature = "std")]
        let symbols = self.symbols();
        #[cfg(feature = "std")]
        if symbols.iter().any(|symbol| symbol.function.is_some()) {
            for (index, Symbol { function, file, line }) in symbols.iter().enumerate() {
                out.write_str(if index == 0 { "" } else { ", inlined in " })?;
                out.write_str(function.as_deref().unwrap_or("?"))?;
                if let Some((file, line)) = file.as_ref().zip(*line) {
                    write!(out, " at {}:{line}", file.display())?;
                }
            }
            return Ok(());
        }
        self.locate(|module, offset| match module {
            Some(module) => write!(out, "{module}+{offset:#x}"),
            None => write!(out, "{offset:#x}"),
        })
    }
}

/// Writes `address`, `module` and `offset`, and with the feature `std` also `symbols`.
#[cfg(feature = "serde")]
impl serde::Serialize for Frame {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeStruct;

        let mut fields = serializer.serialize_struct("Frame", 3 + usize::from(cfg!(feature = "std")))?;
        fields.serialize_field("address", &self.address)?;
        self.locate(|module, offset| {
            match module {
                Some(module) => fields.serialize_field("module", &Some(format_args!("{module}")))?,
                None => fields.serialize_field("module", &None::<&str>)?,
            }
            fields.serialize_field("offset", &offset)
        })?;
        #[cfg(feature = "std")]
        fields.serialize_field("symbols", &self.symbols())?;
        fields.end()
    }
}
