//! Real libraries in a jail, on glibc's allocator.

mod jailed;
