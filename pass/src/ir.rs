//! Typed handles on the parts of an LLVM module.
//!
//! Every handle descends from [`Module::new`], whose caller promises that the module outlives it, and
//! each is made only from a value of its kind. That is what "a live ..." means below.

use std::iter::successors;
use std::{ptr, slice};

use llvm_sys::analysis::{LLVMVerifierFailureAction, LLVMVerifyModule};
use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::target::{LLVMGetModuleDataLayout, LLVMPointerSize};
use llvm_sys::{LLVMAttributeFunctionIndex, LLVMLinkage, LLVMOpcode, LLVMTailCallKind};

#[derive(Clone, Copy)]
pub struct Module(LLVMModuleRef);
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Function(LLVMValueRef);
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Block(LLVMBasicBlockRef);
#[derive(Clone, Copy)]
pub struct Instruction(LLVMValueRef);
/// A `call` or an `invoke`, of anything but inline assembly.
#[derive(Clone, Copy)]
pub struct Call(LLVMValueRef);
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Signature(LLVMTypeRef);

fn non_null<T>(pointer: *mut T) -> Option<*mut T> {
    (!pointer.is_null()).then_some(pointer)
}

/// Walks one of LLVM's linked lists.
///
/// # Safety
/// `first` must accept `owner`, and `next` what both return.
unsafe fn list<Owner, T>(
    owner: Owner,
    first: unsafe extern "C" fn(Owner) -> *mut T,
    next: unsafe extern "C" fn(*mut T) -> *mut T,
) -> impl Iterator<Item = *mut T> {
    // SAFETY: the caller's promise.
    unsafe { successors(non_null(first(owner)), move |&item| non_null(next(item))) }
}

fn attribute_kind(name: &str) -> u32 {
    // SAFETY: the pointer and the length are those of one string.
    unsafe { LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()) }
}

impl Module {
    /// # Safety
    /// The module must outlive every handle, and nothing else may change it meanwhile.
    pub unsafe fn new(raw: LLVMModuleRef) -> Self {
        Self(raw)
    }

    pub fn raw(self) -> LLVMModuleRef {
        self.0
    }

    pub fn functions(self) -> impl Iterator<Item = Function> {
        // SAFETY: a live module.
        unsafe { list(self.0, LLVMGetFirstFunction, LLVMGetNextFunction) }.map(Function)
    }

    pub fn ifunc_resolvers(self) -> impl Iterator<Item = Function> {
        // SAFETY: a live module.
        let ifuncs = unsafe { list(self.0, LLVMGetFirstGlobalIFunc, LLVMGetNextGlobalIFunc) };
        // SAFETY: a live ifunc.
        ifuncs
            .filter_map(|f| non_null(unsafe { LLVMIsAFunction(LLVMGetGlobalIFuncResolver(f)) }).map(Function))
    }

    pub fn pointer_bytes(self) -> u32 {
        // SAFETY: a live module.
        unsafe { LLVMPointerSize(LLVMGetModuleDataLayout(self.0)) }
    }

    /// Prints what is wrong, if anything is.
    pub fn is_valid(self) -> bool {
        // SAFETY: a live module; the message is optional.
        unsafe {
            LLVMVerifyModule(self.0, LLVMVerifierFailureAction::LLVMPrintMessageAction, ptr::null_mut()) == 0
        }
    }
}

impl Function {
    pub fn name(self) -> String {
        let mut length = 0;
        // SAFETY: a live value.
        let Some(start) = non_null(unsafe { LLVMGetValueName2(self.0, &mut length) }.cast_mut()) else {
            return String::new();
        };
        // SAFETY: LLVM's pointer and length, copied at once.
        String::from_utf8_lossy(unsafe { slice::from_raw_parts(start.cast(), length) }).into_owned()
    }

    fn linkage(self) -> LLVMLinkage {
        // SAFETY: a live function.
        unsafe { LLVMGetLinkage(self.0) }
    }

    /// Whether this module supplies the function's code.
    pub fn is_defined(self) -> bool {
        self.blocks().next().is_some() && self.linkage() != LLVMLinkage::LLVMAvailableExternallyLinkage
    }

    pub fn is_local(self) -> bool {
        matches!(self.linkage(), LLVMLinkage::LLVMInternalLinkage | LLVMLinkage::LLVMPrivateLinkage)
    }

    /// Whether anything but a direct call refers to the function. The addresses of its labels do not count.
    pub fn is_address_taken(self) -> bool {
        // SAFETY: a live function.
        unsafe { list(self.0, LLVMGetFirstUse, LLVMGetNextUse) }.any(|usage| {
            // SAFETY: a live use.
            let user = unsafe { LLVMGetUser(usage) };
            match Call::new(user) {
                Some(call) => call.callee() != Some(self) || call.arguments().contains(&self.0),
                // SAFETY: a live value.
                None => unsafe { LLVMIsABlockAddress(user) }.is_null(),
            }
        })
    }

    pub fn signature(self) -> Signature {
        // SAFETY: a live function.
        Signature(unsafe { LLVMGlobalGetValueType(self.0) })
    }

    /// The attribute's number, or zero for one that has none.
    pub fn attribute(self, name: &str) -> Option<u64> {
        let kind = attribute_kind(name);
        // SAFETY: a live function.
        let attribute = unsafe { LLVMGetEnumAttributeAtIndex(self.0, LLVMAttributeFunctionIndex, kind) };
        // SAFETY: a live attribute.
        non_null(attribute).map(|attribute| unsafe { LLVMGetEnumAttributeValue(attribute) })
    }

    pub fn remove_attribute(self, name: &str) {
        // SAFETY: a live function.
        unsafe { LLVMRemoveEnumAttributeAtIndex(self.0, LLVMAttributeFunctionIndex, attribute_kind(name)) }
    }

    pub fn blocks(self) -> impl Iterator<Item = Block> {
        // SAFETY: a live function.
        unsafe { list(self.0, LLVMGetFirstBasicBlock, LLVMGetNextBasicBlock) }.map(Block)
    }

    pub fn entry(self) -> Block {
        self.blocks().next().expect("only defined functions are instrumented")
    }

    pub fn calls(self) -> impl Iterator<Item = Call> {
        self.blocks().flat_map(Block::calls)
    }
}

impl Block {
    pub fn instructions(self) -> impl Iterator<Item = Instruction> {
        // SAFETY: a live block.
        unsafe { list(self.0, LLVMGetFirstInstruction, LLVMGetNextInstruction) }.map(Instruction)
    }

    pub fn calls(self) -> impl Iterator<Item = Call> {
        self.instructions().filter_map(|instruction| Call::new(instruction.0))
    }

    /// The first instruction that others may be put before.
    pub fn first_free_place(self) -> Instruction {
        // SAFETY: a live instruction.
        let opcode = |instruction: &Instruction| unsafe { LLVMGetInstructionOpcode(instruction.0) };
        let must_lead =
            |i: &Instruction| matches!(opcode(i), LLVMOpcode::LLVMPHI | LLVMOpcode::LLVMLandingPad);
        self.instructions().find(|instruction| !must_lead(instruction)).expect("a block has a terminator")
    }

    pub fn successors(self) -> impl Iterator<Item = Block> {
        // SAFETY: a live block; in a valid module each has a terminator.
        let last = unsafe { LLVMGetBasicBlockTerminator(self.0) };
        // SAFETY: a live terminator, and indices within its count.
        unsafe { (0..LLVMGetNumSuccessors(last)).map(move |index| Block(LLVMGetSuccessor(last, index))) }
    }
}

impl Instruction {
    pub fn raw(self) -> LLVMValueRef {
        self.0
    }

    /// `None` at the end of a block.
    pub fn next(self) -> Option<Self> {
        // SAFETY: a live instruction.
        non_null(unsafe { LLVMGetNextInstruction(self.0) }).map(Self)
    }
}

impl Call {
    fn new(value: LLVMValueRef) -> Option<Self> {
        // SAFETY: a live value.
        let is_call = unsafe { !LLVMIsACallInst(value).is_null() || !LLVMIsAInvokeInst(value).is_null() };
        // SAFETY: a live call.
        (is_call && unsafe { LLVMIsAInlineAsm(LLVMGetCalledValue(value)) }.is_null()).then_some(Self(value))
    }

    pub fn instruction(self) -> Instruction {
        Instruction(self.0)
    }

    /// `None` for an indirect call.
    pub fn callee(self) -> Option<Function> {
        // SAFETY: a live call.
        non_null(unsafe { LLVMIsAFunction(LLVMGetCalledValue(self.0)) }).map(Function)
    }

    pub fn signature(self) -> Signature {
        // SAFETY: a live call.
        Signature(unsafe { LLVMGetCalledFunctionType(self.0) })
    }

    pub fn arguments(self) -> Vec<LLVMValueRef> {
        // SAFETY: a live call, whose first operands are its arguments.
        unsafe { (0..LLVMGetNumArgOperands(self.0)).map(|index| LLVMGetOperand(self.0, index)).collect() }
    }

    pub fn is_invoke(self) -> bool {
        // SAFETY: a live value.
        !unsafe { LLVMIsAInvokeInst(self.0) }.is_null()
    }

    /// Where an invoke returns to and where it unwinds to. Nothing for a plain call.
    pub fn destinations(self) -> impl Iterator<Item = Block> {
        // SAFETY: a live instruction.
        let block = Block(unsafe { LLVMGetInstructionParent(self.0) });
        self.is_invoke().then(|| block.successors()).into_iter().flatten()
    }

    /// Nothing may come between such a call and the return, and its signature must stay as it is.
    pub fn is_musttail(self) -> bool {
        // SAFETY: a live call that is no invoke.
        !self.is_invoke()
            && unsafe { LLVMGetTailCallKind(self.0) } == LLVMTailCallKind::LLVMTailCallKindMustTail
    }

    pub fn add_attribute(self, name: &str) {
        // SAFETY: a live call.
        let context = unsafe { LLVMGetTypeContext(LLVMTypeOf(self.0)) };
        // SAFETY: a live context.
        let attribute = unsafe { LLVMCreateEnumAttribute(context, attribute_kind(name), 0) };
        // SAFETY: a live call, and an attribute from its context.
        unsafe { LLVMAddCallSiteAttribute(self.0, LLVMAttributeFunctionIndex, attribute) }
    }
}
