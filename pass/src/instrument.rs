//! Writes the plan into the module.
//!
//! A function reads the context once, on entry, and before each call stores a value computed from
//! that copy. Nothing has to be undone afterwards, so an exception or a `longjmp` has nothing to skip.

use ravelin_pass_graph::{FunctionPlan, plan};

use crate::builder::Builder;
use crate::ir::{Call, Function, Instruction, Module};
use crate::library::Allocators;
use crate::survey::Survey;

pub fn instrument(module: Module, survey: &Survey) {
    let writer =
        Writer { builder: Builder::new(module), allocators: Allocators::of(module), seed: survey.seed };
    for (plan, (function, calls)) in plan(&survey.graph, survey.seed).iter().zip(&survey.code) {
        if let Some(plan) = plan {
            writer.function(*function, calls, plan);
        }
    }
}

struct Writer {
    builder: Builder,
    allocators: Allocators,
    seed: u64,
}

impl Writer {
    fn function(&self, function: Function, calls: &[Call], plan: &FunctionPlan) {
        let builder = &self.builder;
        let Some(first) = function.instructions().next() else { return };
        // What LLVM inferred about the function's effects is about to become false.
        function.remove_attribute("memory");

        builder.move_before(first);
        let found = builder.load_context();
        let mut own = found;
        if let Some(gate) = plan.gate {
            own = gate.apply(builder, found, builder.return_address());
            // An uninstrumented caller will not store a context before its next callback, and the
            // code that a signal interrupted may be about to read the one it stored.
            for exit in exits(function) {
                builder.move_before(exit);
                builder.store_context(found);
            }
        }

        for (&call, step) in calls.iter().zip(&plan.steps) {
            let Some(step) = step else { continue };
            builder.move_before(call.instruction());
            let context = step.apply(builder, own);
            let token_call = self.allocators.token_call(call);
            if token_call.as_ref().is_none_or(|token_call| token_call.calls_back) {
                builder.store_context(context);
            }
            if let Some(token_call) = token_call {
                // SAFETY: the survey lists each call once, and nothing looks at this one again.
                unsafe { builder.replace_call(call, &token_call.name, context.token(builder, self.seed)) };
            }
        }
    }
}

fn exits(function: Function) -> impl Iterator<Item = Instruction> {
    let blocks = function.blocks().filter(|block| !block.calls().any(Call::is_musttail));
    blocks.filter_map(|block| block.instructions().last()).filter(|last| last.is_exit())
}
