use enclave_calls_macros as enclave_calls;

#[enclave_calls::ecalls]
trait Generic<T> {}

#[enclave_calls::ecalls]
trait Members {
    const LIMIT: u32;
}

#[enclave_calls::ecalls]
trait Methods {
    fn no_receiver();
    fn exclusive(&mut self);
    async fn awaited(&self);
    unsafe fn risky(&self);
    fn generic<T>(&self, value: T);
    fn launch(&self);
    #[route(fast)]
    fn routed(&self);
}

#[enclave_calls::ocalls]
trait Types {
    fn borrowed(&self) -> &str;
    fn mutable(&self, total: &mut u64);
    fn pointer(&self, address: *const u8);
    fn erased(&self, text: &dyn std::fmt::Display);
    fn marked(&self, #[out] bytes: &[u8]);
    fn forever(&self, text: &'static str);
}

#[enclave_calls::ecalls(handler = Types)]
trait Misspelt {}

#[enclave_calls::ecalls(object)]
trait Session: Members {
    fn finish(self);
    fn new(&self);
}

#[enclave_calls::ecalls(object, ocalls = Types)]
trait Launched {}

fn main() {}
