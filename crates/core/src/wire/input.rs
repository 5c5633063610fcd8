//! A cursor over a message, with the limits on heap and stack. The other side chose every byte.

use core::mem::{needs_drop, size_of};

use super::budget::{Budget, block};
use super::bulk::{self, Plain};
use super::error::{Done, Read, WireError};
use super::schema::{Depth, Node, Schema};
use crate::boundary::clamp;
use crate::memory::stack;

/// How many copies of a value its frames may hold, from one check of the stack to the next.
pub const COPIES_ON_STACK: usize = if cfg!(debug_assertions) { 64 } else { 12 };
/// Without recursion, values under this size cannot use much stack.
const LARGE_VALUE: usize = 4 << 10;

/// The bytes that are left, and what is known while one value is read.
pub struct Input<'i, 'de> {
    pub rest: &'de [u8],
    pub schema: &'i Schema,
    pub nodes: &'i [Node],
    pub budget: &'i mut Budget,
    /// Of the compact value that is being read.
    pub depth: Depth,
    /// The stack may not grow below this.
    stack_floor: usize,
    /// The part of the budget that serde's own buffers hold, until their value has been made.
    pub buffered: usize,
    /// Set if the value may differ from what was written. It names the first such type, once that is known.
    pub doubt: Option<&'static str>,
    /// The same, where no one type is to blame.
    pub is_unsure: bool,
    /// Set from the charge for a box of a vector's size until the next vector or string. See [`Input::charge_block`].
    may_be_shared: bool,
    /// Whether the writer has described a value that has a compact form.
    pub fell_back: bool,
    /// Whether a visitor has left some of its parts unread. Nothing can be read after that.
    pub is_astray: bool,
}

impl<'i, 'de> Input<'i, 'de> {
    #[inline]
    pub fn new(rest: &'de [u8], schema: &'i Schema, budget: &'i mut Budget) -> Read<Self> {
        let (depth, stack_floor, buffered, is_unsure, may_be_shared, fell_back, is_astray) = Default::default();
        let (nodes, doubt) = (&*schema.nodes, schema.suspect);
        let mut input = Self {
            rest,
            schema,
            nodes,
            budget,
            depth,
            stack_floor,
            buffered,
            doubt,
            is_unsure,
            may_be_shared,
            fell_back,
            is_astray,
        };
        if schema.is_recursive {
            input.watch_stack();
            input.check_stack(0)?;
        } else if schema.largest >= LARGE_VALUE {
            // The type bounds its own depth, so its frames need no margin for a further level.
            check_stack(stack::end().map_or(0, |end| end + stack::SPARE + COPIES_ON_STACK / 2 * schema.largest))?;
        }
        Ok(input)
    }

    /// For a value whose depth the peer chooses.
    #[inline]
    pub fn watch_stack(&mut self) {
        if self.stack_floor == 0 {
            self.stack_floor = stack::end().map_or(1, |end| end + stack::SPARE + COPIES_ON_STACK * self.schema.largest);
        }
    }

    /// For a visitor that is done, with so many parts left. Failing here would take a look at its value, and moving
    /// that again costs more than reading it did.
    #[inline]
    pub fn note_unread(&mut self, left: usize) {
        if left != 0 {
            (self.is_astray, self.rest) = (true, &[]);
        }
    }

    /// Fails unless the stack has room for another level, and so many bytes more.
    #[inline]
    pub fn check_stack(&self, more: usize) -> Done {
        check_stack(self.stack_floor + more)
    }

    /// Charges for a `T` that is about to be made for a place with so much room, if that means that it is in a box.
    #[inline]
    pub fn place<T>(&mut self, room: u32) -> Done {
        if size_of::<T>() > room as usize {
            return self.charge_box(size_of::<T>());
        }
        Ok(())
    }

    /// Charges for a value of `size` bytes that has a block of its own.
    #[inline]
    pub fn charge_box(&mut self, size: usize) -> Done {
        self.may_be_shared = size == size_of::<alloc::vec::Vec<u8>>();
        self.budget.charge(block(size))
    }

    /// Charges for the content of a vector or a string. An `Arc<[T]>` is copied from a vector, and looks like a box
    /// of one, so that needs room for two for a moment.
    #[inline]
    pub fn charge_block(&mut self, size: usize) -> Done {
        if self.may_be_shared {
            self.may_be_shared = false;
            return self.budget.charge(block(size).saturating_mul(2)).map(|()| self.budget.refund(block(size)));
        }
        self.budget.charge(block(size))
    }

    /// Charges for a copy of `len` bytes, if a `T` can hold one.
    #[inline]
    pub fn copy_in<T>(&mut self, len: usize) -> Done {
        if needs_drop::<T>() {
            return self.charge_block(len);
        }
        Ok(())
    }
}

#[inline]
fn check_stack(floor: usize) -> Done {
    if stack::position() < floor {
        return Err(WireError::no_stack());
    }
    Ok(())
}

/// Takes values off the front of a slice.
pub trait Take<'de> {
    /// `len` bytes, where the peer may have chosen `len`.
    fn take_bytes(&mut self, len: usize) -> Read<&'de [u8]>;

    /// `len` bytes, where the peer has no say in `len`.
    fn take_fixed(&mut self, len: usize) -> Read<&'de [u8]>;

    /// A count of elements that each take a byte or more.
    fn take_count(&mut self) -> Read<usize>;

    #[inline]
    fn take_array<const N: usize>(&mut self) -> Read<[u8; N]> {
        Ok(self.take_fixed(N)?.try_into().expect("the slice has N bytes"))
    }

    #[inline]
    fn take_plain<T>(&mut self, plain: Plain<T>) -> Read<T> {
        plain.value(self.take_fixed(size_of::<T>())?)
    }

    /// A count, and then that many elements of `size` bytes.
    #[inline]
    fn take_counted(&mut self, size: usize) -> Read<&'de [u8]> {
        let len = u32::from_le_bytes(self.take_array()?) as usize * size;
        self.take_bytes(len)
    }

    #[inline]
    fn take_flag(&mut self) -> Read<bool> {
        match self.take_array()? {
            [0] => Ok(false),
            [1] => Ok(true),
            _ => Err(bulk::not_a_flag()),
        }
    }
}

impl<'de> Take<'de> for &'de [u8] {
    #[inline]
    fn take_bytes(&mut self, len: usize) -> Read<&'de [u8]> {
        if len > self.len() {
            return Err(WireError::cut_short());
        }
        self.take_fixed(clamp(len, self.len()))
    }

    #[inline]
    fn take_fixed(&mut self, len: usize) -> Read<&'de [u8]> {
        let taken = self.get(..len).ok_or_else(WireError::cut_short)?;
        *self = &self[len..];
        Ok(taken)
    }

    #[inline]
    fn take_count(&mut self) -> Read<usize> {
        let count = u32::from_le_bytes(self.take_array()?) as usize;
        (count <= self.len()).then(|| clamp(count, self.len())).ok_or_else(WireError::cut_short)
    }
}
