//! Everything that derives from the key: the MAC, canaries and random choices.

mod canary;
mod mac;
mod random;

pub(crate) use canary::Canary;
pub(crate) use mac::Mac;
pub(crate) use random::{Dice, Random, Seeds};
