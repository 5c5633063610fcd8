//! How much heap and stack is left. Running out of either ends a process or an enclave, so code that works on a peer's
//! message asks first.

pub mod heap;
pub mod stack;
