//! Asks `addr2line` for the names of a fuzz harness's frames.

use std::process::Command;
use std::string::String;
use std::vec::Vec;

use super::calls::{self, is_path};
use super::finding::Stack;
use crate::sys::os::module;

/// The text for each frame that lies in the harness's own file.
pub(super) fn ask(stack: &Stack) -> Option<Vec<(usize, String)>> {
    let own = module::containing(ask as *const () as usize)?;
    let addresses = || stack.frames().filter(|address| own.range().contains(address));
    // With no address, the tool would read its standard input.
    addresses().next()?;
    let answer = ["addr2line", "llvm-addr2line"].into_iter().find_map(|tool| {
        let mut command = Command::new(tool);
        command.args(["-a", "-f", "-i", "-C", "-p", "-e"]).arg(str::from_utf8(own.path()).ok()?);
        command.args(addresses().map(|address| std::format!("{:#x}", address.wrapping_sub(own.bias()))));
        command.output().ok().filter(|output| output.status.success())
    })?;
    // Each address gets `0xADDRESS: FUNCTION at FILE:LINE`, and a line for each call that this was inlined in.
    let text = std::format!("\n{}", String::from_utf8_lossy(&answer.stdout));
    let names =
        text.split("\n0x").filter_map(|lines| lines.split_once(": ")).map(|(_, lines)| describe(lines));
    Some(addresses().zip(names).collect())
}

/// Takes the tool's lines for one address.
fn describe(lines: &str) -> String {
    let mut calls: Vec<_> = (lines.lines())
        .map(|line| line.trim_start_matches(" (inlined by) "))
        .map(|line| line.split_once(" (discriminator").map_or(line, |(line, _)| line))
        .map(|line| line.rsplit_once(" at ").unwrap_or((line, ":?")))
        .collect();
    // With line tables alone, GNU's tool gives the outermost function's path to the innermost.
    if let [(innermost, _), .., (outermost, _)] = &mut calls[..]
        && is_path(innermost)
        && !is_path(outermost)
    {
        *outermost = core::mem::replace(innermost, "inlined code");
    }
    calls::describe(&calls)
}
