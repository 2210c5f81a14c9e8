//! What the pass knows of the C and C++ libraries.

use crate::ir::{Call, Function, Module};

/// The functions that have an `__alloc_token_` twin, with their numbers of arguments.
const MALLOC_FAMILY: [(&str, usize); 9] = [
    ("malloc", 1),
    ("calloc", 2),
    ("realloc", 2),
    ("reallocarray", 3),
    ("aligned_alloc", 2),
    ("posix_memalign", 3),
    ("memalign", 2),
    ("valloc", 1),
    ("pvalloc", 1),
];
const OPERATORS_NEW: [(&str, usize); 8] = [
    ("_Znwm", 1),
    ("_Znam", 1),
    ("_ZnwmRKSt9nothrow_t", 2),
    ("_ZnamRKSt9nothrow_t", 2),
    ("_ZnwmSt11align_val_t", 2),
    ("_ZnamSt11align_val_t", 2),
    ("_ZnwmSt11align_val_tRKSt9nothrow_t", 3),
    ("_ZnamSt11align_val_tRKSt9nothrow_t", 3),
];

/// Frequent calls that LLVM's attributes do not clear: `operator delete`, and locks.
const QUIET_PREFIXES: [&str; 5] = ["llvm.", "_ZdlPv", "_ZdaPv", "pthread_mutex_", "pthread_rwlock_"];

/// In the `memory` attribute: may write to memory that is neither an argument's nor private to it.
const WRITES_OTHER_MEMORY: u64 = 0b10_0000;

fn arity(table: &[(&str, usize)], name: &str) -> Option<usize> {
    table.iter().find(|(known, _)| *known == name).map(|&(_, arity)| arity)
}

/// Whether a function of another module is known not to allocate for its caller or run instrumented
/// code. A wrong yes costs precision only: a callback then finds its caller's context, not its call's.
pub fn never_allocates(function: Function) -> bool {
    let name = function.name();
    if function.is_defined() || arity(&MALLOC_FAMILY, &name).or(arity(&OPERATORS_NEW, &name)).is_some() {
        return false;
    }
    let has = |attribute| function.attribute(attribute).is_some();
    // The context is put back after each call that is instrumented, which is what `longjmp` needs.
    if has("returns_twice") || name == "llvm.eh.sjlj.setjmp" {
        return false;
    }
    name == "free"
        || QUIET_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || has("nocallback")
        // LLVM gives both to the libc functions it knows, but not to those that call back, like `qsort`.
        || (has("nofree") && has("nounwind"))
        || function.attribute("memory").is_some_and(|effects| effects & WRITES_OTHER_MEMORY == 0)
}

/// An allocation call's replacement.
pub struct TokenCall {
    pub name: String,
    /// `operator new` may run the program's new-handler.
    pub calls_back: bool,
}

/// The allocation functions that a module leaves to the allocator.
pub struct Allocators {
    malloc: bool,
    new: bool,
}

impl Allocators {
    /// A program that defines one function of a family must see the calls to the rest, whose default
    /// versions lead to it: `new[]` to `new`, and `new` to `malloc`.
    pub fn of(module: Module) -> Self {
        let exported = module.functions().filter(|function| function.is_defined() && !function.is_local());
        let names: Vec<String> = exported.map(Function::name).collect();
        let replaces = |table| names.iter().any(|name| arity(table, name).is_some());
        let malloc = !replaces(&MALLOC_FAMILY[..]);
        Self { malloc, new: malloc && !replaces(&OPERATORS_NEW[..]) }
    }

    pub fn token_call(&self, call: Call) -> Option<TokenCall> {
        let name = call.callee().filter(|callee| !callee.is_defined() && !call.is_musttail())?.name();
        let malloc = arity(&MALLOC_FAMILY, &name).filter(|_| self.malloc);
        let new = arity(&OPERATORS_NEW, &name).filter(|_| self.new);
        (malloc.or(new)? == call.arguments().len())
            .then(|| TokenCall { name: format!("__alloc_token_{name}"), calls_back: new.is_some() })
    }
}
