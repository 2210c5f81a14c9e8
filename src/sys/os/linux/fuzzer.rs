//! What a harness can learn of the fuzzer that drives it.

use core::ffi::CStr;

use super::descriptor::Descriptor;

/// Whether `matches` holds for an argument of the program. Nothing if they cannot be read.
pub(crate) fn has_argument(matches: fn(&CStr) -> bool) -> Option<bool> {
    // A longer line is cut, and the last argument with it.
    let mut line = [0; 8 << 10];
    let file = Descriptor::open(c"/proc/self/cmdline", libc::O_RDONLY).ok()?;
    let len = file.read(&mut line);
    file.close();
    let arguments = line.get(..len.ok()?)?.split_inclusive(|&byte| byte == 0).skip(1);
    Some(arguments.filter_map(|argument| CStr::from_bytes_with_nul(argument).ok()).any(matches))
}

/// Whether something other than a folder has this path.
pub(crate) fn is_file(path: &CStr) -> bool {
    Descriptor::open(path, libc::O_PATH).is_ok_and(|file| {
        let status = file.status();
        file.close();
        status.is_ok_and(|status| !status.is(libc::S_IFDIR))
    })
}

/// What the compiler records for each coverage counter.
#[cfg(fuzzing)]
#[repr(C)]
pub(crate) struct Place {
    pub(crate) address: usize,
    flags: usize,
}

#[cfg(fuzzing)]
impl Place {
    pub(crate) fn starts_function(&self) -> bool {
        self.flags & 1 != 0
    }
}

/// The program's coverage counters.
#[cfg(fuzzing)]
pub(crate) struct Coverage {
    pub(crate) places: &'static [Place],
    /// For the counters and for their places: the first, the size of one, and the function that takes a range.
    tables: [(usize, usize, usize); 2],
}

#[cfg(fuzzing)]
impl Coverage {
    /// Nothing unless this code is in a program that has libFuzzer, counters, and a place for each.
    pub(crate) fn of_program() -> Option<Self> {
        let symbols @ [[counters, counters_end, take_counters], [places, places_end, take_places]] =
            super::link::coverage_symbols();
        let count = counters_end.checked_sub(counters)?;
        let is_whole =
            !symbols.as_flattened().contains(&0) && places + count * size_of::<Place>() == places_end;
        (is_whole && count > 0 && !super::library::is_shared()).then(|| Self {
            // SAFETY: the linker has gathered this many, and nothing changes them.
            places: unsafe { core::slice::from_raw_parts(places as *const Place, count) },
            tables: [(counters, 1, take_counters), (places, size_of::<Place>(), take_places)],
        })
    }

    /// Has libFuzzer watch these counters. Call it from a constructor, while there is one thread.
    pub(crate) fn register(&self, part: core::ops::Range<usize>) {
        if self.places.get(part.clone()).is_some_and(|places| !places.is_empty()) {
            for (first, size, function) in self.tables {
                // SAFETY: the function takes the bounds of a part of this table.
                let take = unsafe { core::mem::transmute::<usize, extern "C" fn(usize, usize)>(function) };
                take(first + part.start * size, first + part.end * size);
            }
        }
    }
}
