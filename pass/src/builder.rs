//! Emits instructions. As in `ir`, every value here belongs to the live module.

use std::ffi::{CStr, CString, c_char};
use std::ptr;

use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::{LLVMIntPredicate, LLVMLinkage, LLVMOpcode, LLVMThreadLocalMode, LLVMVisibility};
use ravelin_pass_graph::{Arithmetic, Context};

use crate::ir::{Call, Instruction, Module};

/// Every instrumented module defines this weakly, so that a process has one. The layout is shared
/// between modules: change the number along with it.
const CONTEXT_SYMBOL: &CStr = c"__ravelin_context_1";
const UNNAMED: *const c_char = c"".as_ptr();

/// A value of type `i64`.
#[derive(Clone, Copy)]
pub struct Word(LLVMValueRef);

pub struct Builder {
    raw: LLVMBuilderRef,
    module: LLVMModuleRef,
    word: LLVMTypeRef,
}

impl Builder {
    pub fn new(module: Module) -> Self {
        // SAFETY: a live module.
        let context = unsafe { LLVMGetModuleContext(module.raw()) };
        // SAFETY: a live context.
        let (raw, word) = unsafe { (LLVMCreateBuilderInContext(context), LLVMInt64TypeInContext(context)) };
        Self { raw, module: module.raw(), word }
    }

    /// New instructions go before this one, and take its place in the source.
    pub fn move_before(&self, instruction: Instruction) {
        // SAFETY: a live instruction.
        unsafe { LLVMPositionBuilderBefore(self.raw, instruction.raw()) }
    }

    pub fn load_context(&self) -> Context<Word> {
        // SAFETY: the address of a word.
        let load = |address| Word(unsafe { LLVMBuildLoad2(self.raw, self.word, address, UNNAMED) });
        let [path, rid] = self.context_addresses().map(load);
        Context { path, rid }
    }

    pub fn store_context(&self, context: Context<Word>, which: Context<bool>) {
        let [path, rid] = self.context_addresses();
        for (address, word, wanted) in [(path, context.path, which.path), (rid, context.rid, which.rid)] {
            if wanted {
                // SAFETY: a word, and the address of one.
                unsafe { LLVMBuildStore(self.raw, word.0, address) };
            }
        }
    }

    pub fn return_address(&self) -> Word {
        // SAFETY: a live module.
        let this_frame = unsafe { LLVMConstNull(LLVMInt32TypeInContext(LLVMGetModuleContext(self.module))) };
        // SAFETY: the intrinsic takes an `i32` and gives a pointer.
        Word(unsafe {
            let address = self.intrinsic("llvm.returnaddress", &mut [], this_frame);
            LLVMBuildPtrToInt(self.raw, address, self.word, UNNAMED)
        })
    }

    /// Replaces `call` by a call to `name` that has `token` as one more argument.
    ///
    /// # Safety
    /// This deletes `call`, so no copy of that handle may be used again.
    pub unsafe fn replace_call(&self, call: Call, name: &str, token: Word) {
        let old = call.instruction().raw();
        let mut arguments = call.arguments();
        arguments.push(token.0);
        let (signature, callee) = self.declare(name, old, &arguments);
        let (count, arguments) = (arguments.len() as u32, arguments.as_mut_ptr());
        self.move_before(call.instruction());
        let new = if call.is_invoke() {
            // SAFETY: `old` is an invoke, and the signature was made from these arguments.
            unsafe {
                let (normal, unwind) = (LLVMGetNormalDest(old), LLVMGetUnwindDest(old));
                LLVMBuildInvoke2(self.raw, signature, callee, arguments, count, normal, unwind, UNNAMED)
            }
        } else {
            // SAFETY: `old` is a plain call, and the signature was made from these arguments.
            unsafe {
                let new = LLVMBuildCall2(self.raw, signature, callee, arguments, count, UNNAMED);
                LLVMSetTailCallKind(new, LLVMGetTailCallKind(old));
                new
            }
        };
        // SAFETY: both have the same type, and the caller gives up `old`.
        unsafe {
            LLVMReplaceAllUsesWith(old, new);
            LLVMInstructionEraseFromParent(old);
        }
    }

    /// Finds or declares a function that takes `arguments` and gives a value like `result`.
    fn declare(
        &self,
        name: &str,
        result: LLVMValueRef,
        arguments: &[LLVMValueRef],
    ) -> (LLVMTypeRef, LLVMValueRef) {
        let name = CString::new(name).expect("the names of allocation functions have no NUL");
        // SAFETY: live values.
        let mut types: Vec<_> = arguments.iter().map(|&argument| unsafe { LLVMTypeOf(argument) }).collect();
        // SAFETY: a live value, and the pointer and length of one vector.
        let signature =
            unsafe { LLVMFunctionType(LLVMTypeOf(result), types.as_mut_ptr(), types.len() as u32, 0) };
        // SAFETY: a live module and a C string.
        let mut function = unsafe { LLVMGetNamedFunction(self.module, name.as_ptr()) };
        if function.is_null() {
            // SAFETY: the same, and a function type.
            function = unsafe { LLVMAddFunction(self.module, name.as_ptr(), signature) };
        }
        (signature, function)
    }

    fn context_addresses(&self) -> [LLVMValueRef; 2] {
        let global = self.context_global();
        // SAFETY: the intrinsic takes a thread-local global, and is overloaded on its type.
        let first = unsafe { self.intrinsic("llvm.threadlocal.address", &mut [LLVMTypeOf(global)], global) };
        // SAFETY: the global has two words.
        [first, unsafe {
            LLVMBuildInBoundsGEP2(self.raw, self.word, first, &mut self.constant(1).0, 1, UNNAMED)
        }]
    }

    fn context_global(&self) -> LLVMValueRef {
        // SAFETY: a live module and a C string.
        let existing = unsafe { LLVMGetNamedGlobal(self.module, CONTEXT_SYMBOL.as_ptr()) };
        if !existing.is_null() {
            return existing;
        }
        // SAFETY: a live module, and an initialiser of the new global's type.
        unsafe {
            let words = LLVMArrayType2(self.word, 2);
            let global = LLVMAddGlobal(self.module, words, CONTEXT_SYMBOL.as_ptr());
            LLVMSetInitializer(global, LLVMConstNull(words));
            LLVMSetLinkage(global, LLVMLinkage::LLVMWeakAnyLinkage);
            // The general model would call `__tls_get_addr` at every step in a shared library.
            LLVMSetThreadLocalMode(global, LLVMThreadLocalMode::LLVMInitialExecTLSModel);
            // Nothing can override an executable's definition. Saying so makes its offset a constant.
            if !LLVMGetNamedFunction(self.module, c"main".as_ptr()).is_null() {
                LLVMSetVisibility(global, LLVMVisibility::LLVMProtectedVisibility);
            }
            global
        }
    }

    /// # Safety
    /// `name` must be an intrinsic with these overloaded types that takes this one argument.
    unsafe fn intrinsic(
        &self,
        name: &str,
        types: &mut [LLVMTypeRef],
        mut argument: LLVMValueRef,
    ) -> LLVMValueRef {
        // SAFETY: the caller's promise.
        unsafe {
            let id = LLVMLookupIntrinsicID(name.as_ptr().cast(), name.len());
            let callee = LLVMGetIntrinsicDeclaration(self.module, id, types.as_mut_ptr(), types.len());
            let signature = LLVMGlobalGetValueType(callee);
            LLVMBuildCall2(self.raw, signature, callee, ptr::from_mut(&mut argument), 1, UNNAMED)
        }
    }

    /// Makes code generation turn a `select` into a branch, and move its second arm out of the way.
    fn expect_true(&self, select: LLVMValueRef) {
        // SAFETY: a live instruction, strings with their lengths, and a node of three live operands.
        unsafe {
            let context = LLVMGetModuleContext(self.module);
            let weight =
                |weight| LLVMValueAsMetadata(LLVMConstInt(LLVMInt32TypeInContext(context), weight, 0));
            let mut weights =
                [LLVMMDStringInContext2(context, c"branch_weights".as_ptr(), 14), weight(2000), weight(1)];
            let node = LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, weights.as_mut_ptr(), 3));
            LLVMSetMetadata(select, LLVMGetMDKindIDInContext(context, c"prof".as_ptr(), 4), node);
        }
    }

    fn binary(&self, operation: LLVMOpcode, a: Word, b: Word) -> Word {
        // SAFETY: two words.
        Word(unsafe { LLVMBuildBinOp(self.raw, operation, a.0, b.0, UNNAMED) })
    }
}

impl Drop for Builder {
    fn drop(&mut self) {
        // SAFETY: made in `new`, and disposed of only here.
        unsafe { LLVMDisposeBuilder(self.raw) }
    }
}

impl Arithmetic for Builder {
    type Word = Word;

    fn constant(&self, value: u64) -> Word {
        // SAFETY: an integer type.
        Word(unsafe { LLVMConstInt(self.word, value, 0) })
    }

    fn add(&self, a: Word, b: Word) -> Word {
        self.binary(LLVMOpcode::LLVMAdd, a, b)
    }

    fn multiply(&self, a: Word, b: Word) -> Word {
        self.binary(LLVMOpcode::LLVMMul, a, b)
    }

    fn and(&self, a: Word, b: Word) -> Word {
        self.binary(LLVMOpcode::LLVMAnd, a, b)
    }

    fn or(&self, a: Word, b: Word) -> Word {
        self.binary(LLVMOpcode::LLVMOr, a, b)
    }

    fn shift_left(&self, a: Word, bits: u32) -> Word {
        self.binary(LLVMOpcode::LLVMShl, a, self.constant(bits.into()))
    }

    fn shift_right(&self, a: Word, bits: u32) -> Word {
        self.binary(LLVMOpcode::LLVMLShr, a, self.constant(bits.into()))
    }

    fn if_equal(&self, a: Word, b: Word, then: Context<Word>, otherwise: Context<Word>) -> Context<Word> {
        // SAFETY: two words.
        let equal = unsafe { LLVMBuildICmp(self.raw, LLVMIntPredicate::LLVMIntEQ, a.0, b.0, UNNAMED) };
        let select = |then: Word, otherwise: Word| {
            // SAFETY: a condition and two words.
            let choice = unsafe { LLVMBuildSelect(self.raw, equal, then.0, otherwise.0, UNNAMED) };
            self.expect_true(choice);
            Word(choice)
        };
        Context { path: select(then.path, otherwise.path), rid: select(then.rid, otherwise.rid) }
    }
}
