//! Where a described value lies, and what it costs if that is inside serde's buffer.
//!
//! For `untagged`, `tag` and `flatten`, serde reads a value into a tree of its own, and makes the real one from that
//! with no call to the format. So the heap and the stack for that are estimated while the tree is read.

use core::mem::size_of;

use crate::wire::budget::{block, room_in};
use crate::wire::collections::is_buffer;
use crate::wire::error::{Done, Read};
use crate::wire::input::{COPIES_ON_STACK, Input};
use crate::wire::schema::Depth;

/// The size of a value in serde's buffer.
const BUFFERED_VALUE: usize = 32;
/// About the stack that serde takes for each level when it reads from its buffer, besides the values.
const BUFFER_FRAMES: usize = if cfg!(debug_assertions) { 4 << 10 } else { 1 << 10 };
/// About the least that a map takes which is made from serde's buffer: one node of a B-tree.
pub const BUFFERED_MAP: usize = 512;

#[derive(Clone, Copy)]
pub struct Place {
    pub depth: Depth,
    /// The size of the innermost type around it that is not serde's buffer.
    pub owner: u32,
    /// How many levels it lies inside that buffer.
    pub buffered: u16,
    pub is_key: bool,
}

/// The size of the largest value that serde may make for a place of type `T` out of sight.
#[inline]
pub fn owner<T>(input: &Input<'_, '_>) -> u32 {
    size_of::<T>().max(if room_in::<T>() == 0 { input.schema.largest_hidden } else { 0 }) as u32
}

impl Place {
    /// Charges for `count` values in serde's buffer, and for what will be made of them out of sight. Each may become
    /// another of the type around it, and each enum on the way to it may copy it.
    pub fn charge_buffered(self, input: &mut Input<'_, '_>, count: usize) -> Done {
        input.doubt.get_or_insert("");
        let Place { owner, buffered, is_key, .. } = self;
        let held = count * BUFFERED_VALUE * (usize::from(buffered) + 3);
        let made = if is_key || buffered == 0 { 0 } else { count.saturating_mul(block(owner.max(8) as usize)) };
        input.budget.charge(held.saturating_add(made)).map(|()| input.buffered += held)
    }

    /// The place of a value's parts, once the stack is known to have room for them.
    #[inline(always)]
    pub fn inside<V>(self, input: &Input<'_, '_>, depth: Depth) -> Read<Place> {
        let (buffered, owner) = (if is_buffer::<V>() { self.buffered + 1 } else { 0 }, self.owner);
        let (levels, copies) = (usize::from(buffered), COPIES_ON_STACK * owner as usize);
        let frames = if levels == 0 { 0 } else { copies + levels * (BUFFER_FRAMES + copies / 3) };
        input.check_stack(frames).map(|()| Place { depth, owner, buffered, is_key: false })
    }
}
