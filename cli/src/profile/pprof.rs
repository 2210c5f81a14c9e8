//! pprof's `profile.proto`, with every name in it, so that it opens without the program's files.
//!
//! Each different call is one location and one function, under the same number.

use std::collections::HashMap;
use std::hash::Hash;

use super::protobuf::{Fields, Message};
use super::samples::{Amount, Holding};
use crate::logs::report::printable;
use crate::logs::symbols::Call;

// The fields of a profile.
const SAMPLE_TYPE: u64 = 1;
const SAMPLE: u64 = 2;
const MAPPING: u64 = 3;
const LOCATION: u64 = 4;
const FUNCTION: u64 = 5;
const STRING: u64 = 6;
const DEFAULT_SAMPLE_TYPE: u64 = 14;

// Those of its parts.
const ID: u64 = 1;
const TYPE_NAME: u64 = 1;
const TYPE_UNIT: u64 = 2;
const SAMPLE_LOCATION: u64 = 1;
const SAMPLE_VALUE: u64 = 2;
const MAPPING_FILE: u64 = 5;
/// That it has functions, files, lines and inlined calls, so that pprof looks for none.
const MAPPING_IS_NAMED: [u64; 4] = [7, 8, 9, 10];
const LOCATION_MAPPING: u64 = 2;
const LOCATION_LINE: u64 = 4;
const LINE_FUNCTION: u64 = 1;
const LINE_NUMBER: u64 = 2;
const FUNCTION_NAME: u64 = 2;
const FUNCTION_FILE: u64 = 4;

const TYPES: [(&str, &str); 2] = [("inuse_objects", "count"), ("inuse_space", "bytes")];

/// Numbers things from 1, in the order in which they are first met.
struct Numbering<T>(Vec<T>, HashMap<T, u64>);

impl<T: Copy + Eq + Hash> Numbering<T> {
    fn new() -> Self {
        Self(Vec::new(), HashMap::new())
    }

    fn of(&mut self, thing: T) -> u64 {
        *self.1.entry(thing).or_insert_with(|| {
            self.0.push(thing);
            self.0.len() as u64
        })
    }
}

pub fn write(holdings: &[Holding]) -> Vec<u8> {
    let (mut strings, mut calls, mut modules) = (Numbering::new(), Numbering::new(), Numbering::new());
    let (new, mut profile) = (Message::default, Message::default());
    // pprof takes the first file for the program.
    if let Some(call) =
        holdings.iter().max_by_key(|holding| holding.amount.bytes).and_then(|most| most.calls.first())
    {
        modules.of(&*call.module);
    }
    for (name, unit) in TYPES {
        profile = profile.message(
            SAMPLE_TYPE,
            new().number(TYPE_NAME, strings.of(name)).number(TYPE_UNIT, strings.of(unit)),
        );
    }
    for Holding { amount, calls: stack } in holdings {
        let sample = stack.iter().fold(new(), |sample, call| sample.number(SAMPLE_LOCATION, calls.of(call)));
        profile = profile
            .message(SAMPLE, sample.number(SAMPLE_VALUE, amount.blocks).number(SAMPLE_VALUE, amount.bytes));
    }
    for (id, call) in (1..).zip(calls.0) {
        let place = call.place.as_ref().and_then(|place| place.rsplit_once(':'));
        let (file, line) = place.map_or((0, 0), |(file, line)| (strings.of(file), line.parse().unwrap_or(0)));
        let line = new().number(LINE_FUNCTION, id).number(LINE_NUMBER, line);
        let location = new().number(ID, id).number(LOCATION_MAPPING, modules.of(&*call.module));
        let function = new()
            .number(ID, id)
            .number(FUNCTION_NAME, strings.of(&call.function))
            .number(FUNCTION_FILE, file);
        profile =
            profile.message(LOCATION, location.message(LOCATION_LINE, line)).message(FUNCTION, function);
    }
    for (id, module) in (1..).zip(modules.0) {
        let mapping = new().number(ID, id).number(MAPPING_FILE, strings.of(module));
        profile = profile.message(
            MAPPING,
            MAPPING_IS_NAMED.iter().fold(mapping, |mapping, &field| mapping.number(field, 1)),
        );
    }
    profile = profile.bytes(STRING, b"");
    let default_type = strings.of(TYPES[1].0);
    profile = strings.0.iter().fold(profile, |profile, text| profile.bytes(STRING, text.as_bytes()));
    profile.number(DEFAULT_SAMPLE_TYPE, default_type).0
}

/// Reads what [`write`] wrote, if it is whole.
pub fn read(bytes: &[u8]) -> Option<Vec<Holding>> {
    let profile = Fields::of(bytes)?;
    let strings: Vec<_> =
        profile.bytes(STRING).map(|text| printable(&String::from_utf8_lossy(text))).collect();
    let text = |part: &Fields<'_>, field| strings.get(part.number(field) as usize).cloned();
    // This field is written last.
    text(&profile, DEFAULT_SAMPLE_TYPE).filter(|name| name == TYPES[1].0)?;
    let by_id = |field| {
        Some(
            profile
                .messages(field)?
                .into_iter()
                .map(|part| (part.number(ID), part))
                .collect::<HashMap<_, _>>(),
        )
    };
    let (mappings, locations, functions) = (by_id(MAPPING)?, by_id(LOCATION)?, by_id(FUNCTION)?);
    let call_at = |id: u64| {
        let location = locations.get(&id)?;
        let line = location.messages(LOCATION_LINE)?.pop()?;
        let function = functions.get(&line.number(LINE_FUNCTION))?;
        let file = Some(text(function, FUNCTION_FILE)?).filter(|file| !file.is_empty());
        Some(Call {
            function: text(function, FUNCTION_NAME)?,
            place: file.map(|file| format!("{file}:{}", line.number(LINE_NUMBER))),
            module: text(mappings.get(&location.number(LOCATION_MAPPING))?, MAPPING_FILE)?,
        })
    };
    let holding = |sample: Fields<'_>| {
        let [blocks, bytes] = sample.numbers(SAMPLE_VALUE).collect::<Vec<_>>().try_into().ok()?;
        let calls = sample.numbers(SAMPLE_LOCATION).map(call_at).collect::<Option<_>>()?;
        Some(Holding { amount: Amount { blocks, bytes }, calls })
    };
    profile.messages(SAMPLE)?.into_iter().map(holding).collect()
}
