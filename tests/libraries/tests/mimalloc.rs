//! Real libraries in a jail, on mimalloc.

mod jailed;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
