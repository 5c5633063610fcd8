//! A mailbox whose readers sleep in the enclave until there is mail.

use enclave_calls::Backend;
use enclave_calls::sync::{Condvar, Mutex};

#[enclave_calls::ecalls]
trait Mailbox {
    fn post(&self, letter: String);
    fn collect(&self) -> Vec<String>;
}

#[derive(Default)]
struct Letters(Mutex<Vec<String>>, Condvar);

impl Mailbox for Letters {
    fn post(&self, letter: String) {
        self.0.lock().push(letter);
        self.1.notify_one();
    }

    fn collect(&self) -> Vec<String> {
        let mut letters = self.0.lock();
        self.1.wait_while(&mut letters, |letters| letters.is_empty());
        std::mem::take(&mut letters)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mailbox = MailboxProxy::launch(Backend::jail(|_| Letters::default()))?;
    let reader = mailbox.clone();
    let collected = std::thread::spawn(move || reader.collect());
    mailbox.post("hello".into())?;
    assert_eq!(collected.join().expect("the reader does not panic")?, ["hello"]);
    Ok(())
}
