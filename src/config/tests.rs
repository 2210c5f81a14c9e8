use super::*;
use crate::block::{Kind, Request};
use crate::options::{Options, Profile};

fn configs() -> impl Iterator<Item = &'static Config> {
    let profile = |profile| Options::new().profile(profile);
    let extremes = [
        Options::new().class_steps(16).offset_reserve(75).min_offsets(256).entropy(12),
        Options::new().class_steps(5).offset_reserve(0).min_offsets(1).large_above(5000),
        Options::new().class_steps(16).offset_reserve(0).large_above(1 << 20).buckets(4),
        Options::new().class_steps(16).offset_reserve(0).large_above(1 << 20).buckets(8),
        Options::new().class_steps(16).offset_reserve(0).large_above(1 << 20).buckets(16),
    ];
    [profile(Profile::Default), profile(Profile::Lean), profile(Profile::Strict)]
        .into_iter()
        .chain(extremes)
        .map(|options| Config::seal(options.resolve(), &Guards::new(true, 0)).unwrap())
}

#[test]
fn every_class_gives_the_promised_offsets_and_entropy() {
    for Config { classes, settings, .. } in configs() {
        assert!(classes.all().len() < ClassId::END.into());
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
                for (found, narrow) in
                    [(classes.narrow_for(request), true), (classes.wide_for(request), false)]
                {
                    assert!(
                        found.is_none_or(|found| found.id == class.id
                            && class.plain
                            && class.narrow == narrow)
                    );
                }
            }
        }
    }
}

#[test]
fn slots_are_lean_but_a_thousand_bytes_have_sixteen_offsets() {
    let Config { classes, settings, .. } = configs().next().unwrap();
    for size in (48..settings.large_above).step_by(7) {
        let class = classes.choose(Request::malloc(size), settings).unwrap();
        assert!(100 * (class.slot() - size - 8) / class.slot() <= 36, "{size} in {}", class.slot());
        assert!(size < 1000 || class.offsets(size, 16) >= 16, "{size}");
    }
}

#[test]
fn each_bucket_has_its_own_copy_of_the_small_classes() {
    for Config { classes, settings, .. } in configs() {
        for (size, count) in [(0, 1), (1, settings.buckets), (1024, settings.buckets), (1100, 1)] {
            let in_bucket =
                |bucket| classes.choose(Request::malloc(size).in_bucket(bucket), settings).unwrap();
            let all: std::collections::BTreeSet<_> =
                (0..settings.buckets).map(|bucket| in_bucket(bucket).id.0).collect();
            assert_eq!(all.len(), count);
            for class in (0..settings.buckets).map(in_bucket) {
                let others = classes.in_other_buckets(class).map(|other| other.id.0);
                assert!(others.eq(all.iter().copied().filter(|&id| id != class.id.0)));
                assert_eq!(class.slot(), in_bucket(0).slot());
            }
        }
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
