//! Real libraries in a jail, on jemalloc.

mod jailed;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;
