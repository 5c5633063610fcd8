//! Puts the methods of other traits on a proxy.
//!
//! A macro cannot see the methods of a trait from another crate. So each trait has a *layer*: a wrapper with its
//! methods, which dereferences to the next. Method calls then find them, with no import.

/// Layers around what makes the calls, or that alone.
pub trait Chain: Send + Sync + Sized + 'static {
    /// What makes the calls.
    type End;

    /// Wraps `end`.
    fn new(end: Self::End) -> Self;

    /// Unwraps it.
    fn end(this: &Self) -> &Self::End;

    /// The same.
    fn end_mut(this: &mut Self) -> &mut Self::End;
}

/// Makes `$end` the end of chains.
#[macro_export]
macro_rules! ends_chains {
    ($end:ty) => {
        impl $crate::composition::Chain for $end {
            type End = Self;

            fn new(end: Self) -> Self {
                end
            }

            #[inline(always)]
            fn end(this: &Self) -> &Self {
                this
            }

            #[inline(always)]
            fn end_mut(this: &mut Self) -> &mut Self {
                this
            }
        }
    };
}

/// Marks a layer whose calls block.
pub struct AsBlocking;
/// Marks one whose calls are awaited.
pub struct AsAwaited;
/// Marks one whose calls are added to a graph.
pub struct AsGraph;
