//! Writes the plan into the module.
//!
//! A function leaves the context as it found it: each call saves the words that it changes, and puts
//! them back afterwards. So a path through a function that makes no such call costs nothing.

use std::collections::HashSet;

use ravelin_pass_graph::{Context, FunctionPlan, Gate, Step, plan};

use crate::builder::Builder;
use crate::ir::{Block, Call, Function, Module};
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

        // An invoke ends its block, and an exception skips the tidying of the frames that it unwinds.
        let mut after_invokes: HashSet<Block> = HashSet::new();
        for (&call, step) in calls.iter().zip(&plan.steps) {
            if let Some(step) = step {
                after_invokes.extend(call.destinations());
                self.call(call, plan.gate, step);
            }
        }
        if !after_invokes.is_empty() {
            self.builder.move_before(function.entry().first_free_place());
            let found = self.builder.load_context();
            for block in function.blocks().filter(|block| after_invokes.contains(block)) {
                self.builder.move_before(block.first_free_place());
                self.builder.store_context(found, BOTH_WORDS);
            }
        }
    }

    /// The gate is applied here and not on entry, since the hottest callbacks seldom get this far.
    /// Code generation drops whatever goes unused.
    fn call(&self, call: Call, gate: Option<Gate>, step: &Step) {
        let builder = &self.builder;
        builder.move_before(call.instruction());
        let found = builder.load_context();
        let own = gate.map_or(found, |gate| gate.apply(builder, found, builder.return_address()));
        let context = step.apply(builder, own);

        let token_call = self.allocators.token_call(call);
        if token_call.as_ref().is_none_or(|token_call| token_call.calls_back) {
            let changed = match gate {
                Some(_) => BOTH_WORDS,
                None => Context { path: step.changes_path(), rid: step.changes_rid() },
            };
            builder.store_context(context, changed);
            if let Some(next) = call.instruction().next().filter(|_| !call.is_musttail()) {
                let tidy = call.callee().is_some_and(|callee| self.tidy.contains(&callee));
                builder.move_before(next);
                builder.store_context(found, if tidy { changed } else { BOTH_WORDS });
            }
        }
        if let Some(token_call) = token_call {
            builder.move_before(call.instruction());
            // SAFETY: the survey lists each call once, and nothing looks at this one again.
            unsafe { builder.replace_call(call, &token_call.name, context.token(builder, self.seed)) };
        }
    }
}
