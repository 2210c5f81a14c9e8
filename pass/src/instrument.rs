//! Writes the plan into the module.
//!
//! A function leaves the context as it found it: each call saves the words that it changes, and puts
//! them back afterwards. So a path through a function that makes no such call costs nothing.

use std::collections::HashSet;

use ravelin_pass_graph::{Context, FunctionPlan, Step, plan};

use crate::builder::{Builder, Word};
use crate::ir::{Block, Call, Function, Instruction, Module};
use crate::library::Allocators;
use crate::survey::Survey;

const BOTH_WORDS: Context<bool> = Context { path: true, rid: true };

pub fn instrument(module: Module, survey: &Survey) {
    let functions = survey.code.iter().map(|&(function, _)| function);
    let writer = Writer {
        builder: Builder::new(module),
        allocators: Allocators::of(module),
        seed: survey.seed,
        tidy: functions.filter(|function| !function.calls().any(Call::is_musttail)).collect(),
    };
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
    /// The functions that are sure to return with the context intact. One with a guaranteed tail call
    /// cannot tidy up after it. Other modules may catch an exception or a `longjmp` and then return,
    /// and `setjmp` is such a call itself.
    tidy: HashSet<Function>,
}

impl Writer {
    fn function(&self, function: Function, calls: &[Call], plan: &FunctionPlan) {
        // What LLVM inferred about the function's effects is about to become false.
        function.remove_attribute("memory");
        let own = self.entrance(function, plan);

        // An invoke ends its block, and an exception skips the tidying of the frames that it unwinds.
        let mut after_invokes: HashSet<Block> = HashSet::new();
        for (&call, step) in calls.iter().zip(&plan.steps) {
            if let Some(step) = step {
                after_invokes.extend(call.destinations());
                self.call(call, step);
            }
        }
        for block in function.blocks().filter(|block| after_invokes.contains(block)) {
            self.builder.move_before(block.first_free_place());
            self.builder.store_context(own, BOTH_WORDS);
        }
    }

    /// Gives the function's own context. Code generation drops the loads if nothing uses it.
    fn entrance(&self, function: Function, plan: &FunctionPlan) -> Context<Word> {
        let builder = &self.builder;
        builder.move_before(function.entry().first_free_place());
        let found = builder.load_context();
        let Some(gate) = plan.gate else { return found };

        let own = gate.apply(builder, found, builder.return_address());
        builder.store_context(own, BOTH_WORDS);
        for exit in exits(function) {
            builder.move_before(exit);
            builder.store_context(found, BOTH_WORDS);
        }
        own
    }

    fn call(&self, call: Call, step: &Step) {
        let builder = &self.builder;
        builder.move_before(call.instruction());
        let own = builder.load_context();
        let context = step.apply(builder, own);

        let token_call = self.allocators.token_call(call);
        if token_call.as_ref().is_none_or(|token_call| token_call.calls_back) {
            let changed = Context { path: step.changes_path(), rid: step.changes_rid() };
            builder.store_context(context, changed);
            if let Some(next) = call.instruction().next().filter(|_| !call.is_musttail()) {
                let tidy = call.callee().is_some_and(|callee| self.tidy.contains(&callee));
                builder.move_before(next);
                builder.store_context(own, if tidy { changed } else { BOTH_WORDS });
            }
        }
        if let Some(token_call) = token_call {
            builder.move_before(call.instruction());
            // SAFETY: the survey lists each call once, and nothing looks at this one again.
            unsafe { builder.replace_call(call, &token_call.name, context.token(builder, self.seed)) };
        }
    }
}

fn exits(function: Function) -> impl Iterator<Item = Instruction> {
    let blocks = function.blocks().filter(|block| !block.calls().any(Call::is_musttail));
    blocks.filter_map(|block| block.instructions().last()).filter(|last| last.is_exit())
}
