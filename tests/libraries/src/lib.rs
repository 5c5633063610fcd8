//! A small C++ library, for this package's tests.

#![allow(unsafe_code)]

unsafe extern "C-unwind" {
    /// Reads a static that a constructor fills.
    pub safe fn statics_answer() -> i32;
    /// Throws, catches and prints.
    pub safe fn statics_catch() -> bool;
    /// Throws.
    pub safe fn statics_throw();
    /// Asserts that `count` is positive.
    pub safe fn statics_assert(count: i32);
}
