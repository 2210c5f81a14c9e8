//! Runs plans the way an instrumented program would, and compares the contexts that result.

use std::collections::HashSet;

use rand_core::{RngCore, SeedableRng};
use rand_pcg::Pcg64Mcg;
use ravelin_pass_graph::Callee::{Direct, Indirect, Outside};
use ravelin_pass_graph::*;

const SEED: u64 = 0x5eed;

struct Evaluate;

impl Arithmetic for Evaluate {
    type Word = u64;
    fn constant(&self, value: u64) -> u64 {
        value
    }
    fn add(&self, a: u64, b: u64) -> u64 {
        a.wrapping_add(b)
    }
    fn multiply(&self, a: u64, b: u64) -> u64 {
        a.wrapping_mul(b)
    }
    fn and(&self, a: u64, b: u64) -> u64 {
        a & b
    }
    fn or(&self, a: u64, b: u64) -> u64 {
        a | b
    }
    fn shift_left(&self, a: u64, bits: u32) -> u64 {
        a << bits
    }
    fn shift_right(&self, a: u64, bits: u32) -> u64 {
        a >> bits
    }
    fn if_equal(&self, a: u64, b: u64, then: Context<u64>, otherwise: Context<u64>) -> Context<u64> {
        if a == b { then } else { otherwise }
    }
}

/// A thread that is inside `function`.
#[derive(Clone, Copy)]
struct Frame {
    function: usize,
    context: Context<u64>,
}

struct Program {
    functions: Vec<Function>,
    plans: Vec<Option<FunctionPlan>>,
}

impl Program {
    fn new(functions: Vec<Function>) -> Self {
        Self { plans: plan(&functions, SEED), functions }
    }

    fn enter(&self, function: usize, found: Context<u64>) -> Frame {
        let gate = self.plans[function].as_ref().and_then(|plan| plan.gate);
        Frame { function, context: gate.map_or(found, |gate| gate.apply(&Evaluate, found, 0x1000)) }
    }

    fn call(&self, frame: Frame, call: usize) -> Option<Context<u64>> {
        let step = self.plans[frame.function].as_ref()?.steps[call]?;
        let (old, new) = (frame.context, step.apply(&Evaluate, frame.context));
        assert!((step.changes_path() || new.path == old.path) && (step.changes_rid() || new.rid == old.rid));
        Some(new)
    }

    /// The context at the end of a path of direct calls from function 0.
    fn follow(&self, calls: &[usize]) -> Context<u64> {
        let mut frame = self.enter(0, Context::default());
        for &call in calls {
            let context = self.call(frame, call).expect("every call on the path is instrumented");
            frame = match self.functions[frame.function].calls[call].callee {
                Direct(callee) => self.enter(callee, context),
                _ => return context,
            };
        }
        panic!("the path stops short of an allocation");
    }

    fn targets(&self, callee: Callee) -> Vec<usize> {
        let matches = |&index: &usize| match callee {
            Direct(target) => index == target,
            Indirect { signature } => {
                self.functions[index].visibility == Visibility::AddressTaken { signature }
            }
            Outside => false,
        };
        (0..self.functions.len()).filter(matches).collect()
    }

    /// Worked out without the planner's help.
    fn reaches(&self, from: usize, to: usize) -> bool {
        let (mut seen, mut pending) = (HashSet::from([from]), vec![from]);
        while let Some(function) = pending.pop() {
            let callees = self.functions[function].calls.iter().flat_map(|call| self.targets(call.callee));
            pending.extend(callees.filter(|&callee| seen.insert(callee)));
        }
        seen.contains(&to)
    }
}

fn function(visibility: Visibility, calls: &[(Callee, bool)]) -> Function {
    Function { visibility, calls: calls.iter().map(|&(callee, in_loop)| Call { callee, in_loop }).collect() }
}

fn private(calls: &[(Callee, bool)]) -> Function {
    function(Visibility::Private, calls)
}

fn token(context: Context<u64>) -> u64 {
    context.token(&Evaluate, SEED)
}

const ONCE: bool = false;
const LOOP: bool = true;

/// Figure 3.1 of the thesis, with the recursion c, f, g that its section 3.3.3 describes.
fn thesis_example() -> Program {
    let [a, b, c, d, e, f, g] = [1, 2, 3, 4, 5, 6, 7].map(Direct);
    Program::new(vec![
        function(Visibility::Main, &[(b, LOOP), (d, ONCE), (a, ONCE)]),
        private(&[(d, ONCE), (e, ONCE), (e, ONCE)]),
        private(&[(c, ONCE)]),
        private(&[(f, ONCE), (Outside, ONCE)]),
        private(&[(Outside, LOOP), (e, LOOP)]),
        private(&[(Outside, LOOP)]),
        private(&[(g, ONCE)]),
        private(&[(c, ONCE), (Outside, LOOP)]),
    ])
}

#[test]
fn the_thesis_example_has_eight_paths_numbered_in_order() {
    let paths: [&[usize]; 8] = [
        &[0, 0, 1],       // main b c malloc
        &[0, 0, 0, 0, 1], // main b c f g malloc
        &[1, 0],          // main d malloc: 2, as the caption of Figure 3.4 says
        &[1, 1, 0],       // main d e malloc
        &[2, 0, 0],       // main a d malloc
        &[2, 0, 1, 0],    // main a d e malloc
        &[2, 1, 0],       // main a e malloc, by the first call
        &[2, 2, 0],       // and by the second
    ];
    let program = thesis_example();
    assert_eq!(paths.map(|path| program.follow(path).nid(&Evaluate)), [0, 1, 2, 3, 4, 5, 6, 7]);
}

#[test]
fn recursion_in_the_thesis_example_changes_the_rid_alone() {
    let program = thesis_example();
    let after = |rounds: usize| program.follow(&[vec![0; 2 + 3 * rounds], vec![1]].concat());
    assert!((0..100).all(|rounds| after(rounds).nid(&Evaluate) == 0));
    // Of each round only the call to c counts, since f and g have one caller each.
    let tokens: HashSet<u64> = (0..100).map(|rounds| token(after(rounds))).collect();
    assert_eq!(tokens.len(), 1 + RECURSION_WINDOW as usize);
}

#[test]
fn loops_and_recursion_mark_the_token() {
    let (wrapper, recursive) = (Direct(1), Direct(2));
    let program = Program::new(vec![
        function(Visibility::Main, &[(wrapper, ONCE), (wrapper, LOOP), (recursive, ONCE), (Outside, LOOP)]),
        private(&[(Outside, ONCE)]),
        private(&[(Outside, ONCE), (recursive, ONCE)]),
    ]);
    let marks = [[0, 0], [1, 0], [2, 0], [3, 0]].map(|path| token(program.follow(&path)) & 1);
    assert_eq!(marks, [0, 1, 1, 1]);
}

#[test]
fn blocks_are_in_a_loop_only_if_they_can_reach_themselves() {
    // 1 and 2 form a loop with two entrances; 4 loops on itself.
    let blocks = [vec![1, 2], vec![2], vec![1, 3], vec![4], vec![4, 5], vec![]];
    assert_eq!(on_a_cycle(&blocks), [false, true, true, false, true, false]);
}

#[test]
fn calls_that_cannot_allocate_are_left_alone() {
    let main = function(Visibility::Main, &[(Direct(1), LOOP), (Outside, ONCE)]);
    let plans = plan(&[main, private(&[(Direct(2), ONCE)]), private(&[(Direct(1), ONCE)])], SEED);
    let steps = &plans[0].as_ref().unwrap().steps;
    assert!(steps[0].is_none() && steps[1].is_some());
    assert!(plans[1].is_none() && plans[2].is_none());
}

fn random_program(random: &mut Pcg64Mcg) -> Program {
    let mut below = |limit: usize| random.next_u32() as usize % limit;
    let count = 2 + below(10);
    let backward_odds = 2 + below(30);
    let functions = (0..count).map(|index| {
        // Signatures follow position, so that not every indirect call closes a cycle.
        let visibility = match below(6) {
            _ if index == 0 => Visibility::Main,
            0 => Visibility::Exported,
            1 | 2 => Visibility::AddressTaken { signature: index / 3 },
            _ => Visibility::Private,
        };
        let calls = (0..below(5)).map(|_| {
            let target = if below(backward_odds) == 0 { below(count) } else { index + 1 + below(4) };
            let callee = match below(4) {
                0 => Indirect { signature: target / 3 },
                _ if target < count => Direct(target),
                _ => Outside,
            };
            Call { callee, in_loop: below(4) == 0 }
        });
        Function { visibility, calls: calls.collect() }
    });
    Program::new(functions.collect())
}

/// Visits each path to an allocation of at most `depth` more calls, once. Tells `found` its context,
/// and whether any of its calls could lead back to its own caller.
fn walk(
    program: &Program,
    frame: Frame,
    recursive: bool,
    depth: usize,
    found: &mut dyn FnMut(Context<u64>, bool),
) {
    for (index, call) in program.functions[frame.function].calls.iter().enumerate() {
        let context = program.call(frame, index);
        if call.callee == Outside {
            found(context.expect("an allocation is instrumented"), recursive);
        } else if depth > 0 {
            let targets = program.targets(call.callee);
            let recursive =
                recursive || targets.iter().any(|&target| program.reaches(target, frame.function));
            for target in targets {
                // If an uninstrumented call does reach an allocation, zeros make its paths collide.
                walk(
                    program,
                    program.enter(target, context.unwrap_or_default()),
                    recursive,
                    depth - 1,
                    found,
                );
            }
        }
    }
}

#[test]
fn distinct_paths_get_distinct_nids_on_random_call_graphs() {
    let (mut plain_paths, mut all_paths) = (0, 0);
    for seed in 0..2000 {
        let program = random_program(&mut Pcg64Mcg::seed_from_u64(seed));
        let (mut nids, mut tokens) = (HashSet::new(), HashSet::new());
        let mut check = |context: Context<u64>, recursive: bool| {
            // Paths that differ within a recursion share an nID, and the rID tells them apart.
            assert!(recursive || nids.insert(context.nid(&Evaluate)), "seed {seed}: two paths, one nID");
            assert!(tokens.insert(token(context)), "seed {seed}: two paths, one token");
        };
        for (entry, function) in program.functions.iter().enumerate() {
            if function.visibility != Visibility::Private {
                walk(&program, program.enter(entry, Context::default()), false, 5, &mut check);
            }
        }
        plain_paths += nids.len();
        all_paths += tokens.len();
    }
    assert!(plain_paths > 10_000 && all_paths > 2 * plain_paths, "{plain_paths} of {all_paths} paths");
}

#[test]
fn the_latest_recursive_calls_decide_the_token() {
    let itself = (Direct(0), ONCE);
    let program = Program::new(vec![function(Visibility::Main, &[itself, itself, (Outside, ONCE)])]);
    let descent = |turns: usize| (0..12).map(|bit| (turns >> bit) & 1).chain([2]).collect::<Vec<_>>();
    let tokens: HashSet<u64> = (0..1 << 12).map(|turns| token(program.follow(&descent(turns)))).collect();
    assert_eq!(tokens.len(), 1 << RECURSION_WINDOW);
}

#[test]
fn a_cycle_through_another_module_has_few_contexts() {
    let callback = function(Visibility::AddressTaken { signature: 0 }, &[(Outside, ONCE), (Outside, ONCE)]);
    let program = Program::new(vec![callback]);
    let (mut context, mut tokens) = (Context::default(), HashSet::new());
    for _ in 0..1000 {
        let frame = program.enter(0, context);
        tokens.insert(token(program.call(frame, 0).unwrap()));
        context = program.call(frame, 1).unwrap();
    }
    assert!((2..=1 + RECURSION_WINDOW as usize).contains(&tokens.len()), "{} tokens", tokens.len());
}

/// Each of `rungs` functions calls the next twice, which makes 2 to the `rungs` paths.
fn ladder(rungs: usize) -> Program {
    let mut functions: Vec<_> = (1..=rungs).map(|next| private(&[(Direct(next), ONCE); 2])).collect();
    functions[0].visibility = Visibility::Main;
    functions.push(private(&[(Outside, ONCE)]));
    Program::new(functions)
}

#[test]
fn paths_stay_distinct_when_there_are_more_than_nids() {
    let rungs = 200;
    let program = ladder(rungs);
    let mut nids = HashSet::new();
    // Paths that differ in one or two turns are those that wrapped weights would confuse.
    for first in 0..rungs {
        for second in first..rungs {
            let turns: Vec<_> =
                (0..=rungs).map(|rung| usize::from(rung == first || rung == second)).collect();
            assert!(nids.insert(program.follow(&turns).nid(&Evaluate)), "turns at {first} and {second}");
        }
    }
}

#[test]
fn a_very_deep_graph_needs_no_deep_stack() {
    assert!(ladder(200_000).plans.iter().all(Option::is_some));
}
