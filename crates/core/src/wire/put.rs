//! Lets generated code borrow a flat value inside a `Result` or an `Option`.

use serde::Serialize;

use super::{Message, OK_TAG};

/// Appends an argument or a result. Inherent methods win over [`PutAny`], so generated code borrows the content
/// of a `Result` or an `Option` too, whatever alias names the type.
pub struct Put<'a, T: ?Sized>(pub &'a T);

impl<'a, T: Serialize, E: Serialize> Put<'a, Result<T, E>> {
    /// Appends the value.
    #[inline(always)]
    pub fn put(self, message: &mut Message<'a>) {
        let Ok(value) = self.0 else { return message.put_copy(self.0) };
        message.write(OK_TAG);
        message.put(value);
    }
}

impl<'a, T: Serialize> Put<'a, Option<T>> {
    /// Appends the value.
    #[inline(always)]
    pub fn put(self, message: &mut Message<'a>) {
        message.put_copy(&self.0.is_some());
        if let Some(value) = self.0 {
            message.put(value);
        }
    }
}

/// [`Put`] for all other types.
pub trait PutAny<'a, T: ?Sized> {
    /// Appends the value.
    fn put(self, message: &mut Message<'a>)
    where
        T: Serialize;
}

impl<'a, T: ?Sized> PutAny<'a, T> for Put<'a, T> {
    #[inline(always)]
    fn put(self, message: &mut Message<'a>)
    where
        T: Serialize,
    {
        message.put(self.0);
    }
}
