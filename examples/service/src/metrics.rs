//! The heap's statistics in Prometheus's text format.

use ravelin::Stats;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4";

fn heading(name: &str, help: &str) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    format!("# HELP ravelin_{name} {help}\n# TYPE ravelin_{name} {kind}\n")
}

pub fn page(stats: &Stats) -> String {
    let mut page = String::new();
    for (name, value, help) in [
        ("live_blocks", stats.live_blocks, "Live blocks."),
        ("live_bytes", stats.live_bytes, "Requested size of the live blocks."),
        ("large_blocks", stats.large_blocks, "Live blocks with a mapping of their own."),
        ("large_bytes", stats.large_bytes, "Requested size of the large blocks."),
        ("held_bytes", stats.held_bytes, "Memory that counts toward the limit."),
        ("peak_bytes", stats.peak_bytes, "The most memory ever held."),
        ("resident_bytes", stats.resident_bytes, "Memory held, or freed and not yet given back."),
        ("mapped_bytes", stats.mapped_bytes, "Address space for blocks."),
        ("guards_placed_total", stats.guards_placed, "Guards placed."),
        ("guards_skipped_total", stats.guards_skipped, "Protections that could not be placed."),
        ("violations_total", stats.violations, "Heap bugs reported."),
    ] {
        page += &format!("{}ravelin_{name} {value}\n", heading(name, help));
    }
    page += &heading("class_blocks", "Live blocks by slot size.");
    for class in stats.classes() {
        page += &format!("ravelin_class_blocks{{slot_size=\"{}\"}} {}\n", class.slot_size, class.live_blocks);
    }
    page
}
