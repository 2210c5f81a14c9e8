//! An LLVM plug-in that passes the calling context of each allocation to the allocator as a token.
//!
//! `survey` reads the call graph out of a module, `ravelin_pass_graph` numbers its paths, and
//! `instrument` writes the result back. `ir` and `builder` wrap LLVM's C interface.

mod builder;
mod instrument;
mod ir;
mod library;
mod survey;

use std::ffi::{c_char, c_void};
use std::ptr;

use llvm_sys::prelude::LLVMModuleRef;

use ir::Module;

/// `llvm::PassPluginLibraryInfo`.
#[repr(C)]
struct PluginInfo {
    api_version: u32,
    name: *const c_char,
    version: *const c_char,
    register: unsafe extern "C" fn(pass_builder: *mut c_void),
}

unsafe extern "C" {
    fn ravelin_register(pass_builder: *mut c_void);
}

#[unsafe(export_name = "llvmGetPassPluginInfo")]
extern "C" fn plugin_info() -> PluginInfo {
    let version = concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast();
    PluginInfo { api_version: 1, name: c"ravelin".as_ptr(), version, register: ravelin_register }
}

/// Runs on each source file before it is optimised. The optimiser would otherwise fold like calls in
/// the two arms of a branch into one, and their objects would share a token.
#[unsafe(no_mangle)]
unsafe extern "C" fn ravelin_keep_calls_apart(module: LLVMModuleRef) -> *const c_char {
    // SAFETY: the pass manager lends the module for the length of this call.
    let module = unsafe { Module::new(module) };
    let calls = module.functions().flat_map(|function| function.calls());
    for call in calls.filter(|call| !call.callee().is_some_and(library::never_allocates)) {
        call.add_attribute("nomerge");
    }
    ptr::null()
}

/// Runs on the whole program at link time, after inlining has removed what calls it can.
#[unsafe(no_mangle)]
unsafe extern "C" fn ravelin_instrument(module: LLVMModuleRef) -> *const c_char {
    // SAFETY: the pass manager lends the module for the length of this call.
    let module = unsafe { Module::new(module) };
    if module.pointer_bytes() != 8 {
        return c"ravelin: the pass supports 64-bit targets only".as_ptr();
    }
    instrument::instrument(module, &survey::survey(module));
    if module.is_valid() { ptr::null() } else { c"ravelin: bug: the pass produced invalid code".as_ptr() }
}
