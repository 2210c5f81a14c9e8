use super::*;
use crate::block::{Kind, Request};
use crate::options::{Options, Profile};

fn configs() -> impl Iterator<Item = &'static Config> {
    let profile = |profile| Options::new().profile(profile);
    let extremes = [
        Options::new().class_steps(16).offset_reserve(75).min_offsets(256).entropy(12),
        Options::new().class_steps(5).offset_reserve(0).min_offsets(1).large_above(5000),
    ];
    [profile(Profile::Default), profile(Profile::Lean), profile(Profile::Strict)]
        .into_iter()
        .chain(extremes)
        .map(|options| Config::seal(options.resolve(), &Guards::new(true, 0)).unwrap())
}

#[test]
fn every_class_gives_the_promised_offsets_and_entropy() {
    for Config { classes, settings, .. } in configs() {
        assert!(classes.all().len() < 240);
        for size in (0..40_000).chain((40_000..1_100_000).step_by(997)) {
            for align in [16, 32, 4096, 65536] {
                let request = Request::new(Kind::Malloc, size, align);
                let Some(class) = classes.choose(request, settings) else {
                    assert!(align > 16 || size > settings.large_above.min(256 << 10), "{size}");
                    continue;
                };
                let offsets = class.offsets(size, align);
                assert!(offsets >= settings.min_offsets, "{size} aligned to {align}");
                assert!(
                    offsets * usize::from(class.candidates) >= 1 << settings.entropy,
                    "{size} aligned to {align}"
                );
                assert!(classes.plain_for(request).is_none_or(|id| id == class.id && class.plain));
            }
        }
    }
}

#[test]
fn about_a_quarter_of_a_slot_is_kept_for_offsets() {
    let Config { classes, settings, .. } = configs().next().unwrap();
    for size in (48..settings.large_above).step_by(7) {
        let slot = classes.choose(Request::malloc(size), settings).unwrap().slot();
        assert!((14..=39).contains(&(100 * (slot - size - 8) / slot)), "{size} in {slot}");
    }
}

#[test]
fn division_by_the_reciprocal_is_exact() {
    for class in configs().flat_map(|config| config.classes.all()) {
        for edge in (class.slot()..1 << 23).step_by(class.slot()).rev().take(50) {
            assert_eq!(
                (class.slot_size.slots_in(edge - 1) + 1, class.slot_size.slots_in(edge)),
                (edge / class.slot(), edge / class.slot())
            );
        }
    }
}
