//! Follows one peer's records from key to key.

use alloc::vec::Vec;

use crate::Fault;
use crate::cipher::{Cipher, HEADER_BYTES};
use crate::handshake::{CLIENT_HELLO, FINISHED, Hellos, KEY_UPDATE, Messages, SERVER_HELLO};
use crate::keylog::{Keys, Label, Secret};
use crate::schedule::Suite;

const CHANGE_CIPHER_SPEC: u8 = 20;
const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;
const APPLICATION_DATA: u8 = 23;
const HEARTBEAT: u8 = 24;

/// Why a record was not taken.
pub(crate) enum Stop {
    /// It needs a hello or a key that may still come. This is the fault if none does.
    Waiting(Fault),
    Failed(Fault),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault)
    }
}

/// What a record is read with.
pub(crate) struct Context<'a> {
    pub hellos: &'a mut Hellos,
    pub keys: &'a Keys,
    pub scratch: &'a mut Vec<u8>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    /// Nothing has been encrypted yet, except early data.
    #[default]
    Clear,
    /// A ChangeCipherSpec has come. TLS 1.2 encrypts from there on, and TLS 1.3 ignores it.
    Changed,
    /// TLS 1.3, under the handshake secret.
    Handshake,
    /// TLS 1.3, after Finished.
    Traffic,
}

#[derive(Default)]
pub(crate) struct Direction {
    /// Known from its hello.
    pub is_client: Option<bool>,
    pub missed_early_data: bool,
    pub messages: Messages,
    /// It is made when a record first needs it, as a peer logs a secret only shortly before that.
    pub cipher: Option<Cipher>,
    stage: Stage,
    /// The current TLS 1.3 traffic secret.
    secret: Option<Secret>,
}

impl Direction {
    /// Takes a whole record. If it has to wait, nothing has changed.
    pub(crate) fn read(&mut self, record: &[u8], at: &mut Context, emit: &mut impl FnMut(&[u8])) -> Result<(), Stop> {
        let outer = record[0];
        let is_sealed = match (self.stage, at.hellos.server) {
            // Its hello would have come first, so there is no use in waiting.
            _ if self.is_client.is_none() && ![HANDSHAKE, ALERT].contains(&outer) => {
                return Err(Fault::NoHandshake.into());
            }
            _ if outer == APPLICATION_DATA => true,
            (Stage::Clear, _) => false,
            // After a HelloRetryRequest and its ChangeCipherSpec, the true ServerHello is still to come.
            (_, None) if self.is_client == Some(false) => false,
            (_, None) => return Err(Stop::Waiting(Fault::NoHandshake)),
            (_, Some((_, suite))) if !suite?.is_tls13 => true,
            (Stage::Changed, _) => false,
            _ if outer == CHANGE_CIPHER_SPEC => return Ok(()),
            _ => return Err(Fault::Malformed.into()),
        };
        let (kind, plain) = match is_sealed {
            true => self.open(record, at.hellos, at.keys, at.scratch)?,
            false => (outer, &record[HEADER_BYTES..]),
        };
        match kind {
            APPLICATION_DATA if plain.is_empty() => {}
            APPLICATION_DATA => emit(plain),
            HANDSHAKE => self.read_handshake(plain, at.hellos)?,
            // Only a TLS 1.2 renegotiation encrypts one.
            CHANGE_CIPHER_SPEC if is_sealed => self.cipher = None,
            CHANGE_CIPHER_SPEC => self.stage = Stage::Changed,
            ALERT | HEARTBEAT => {}
            _ => return Err(Fault::Malformed.into()),
        }
        Ok(())
    }

    fn open<'a>(
        &mut self,
        record: &[u8],
        hellos: &Hellos,
        keys: &Keys,
        scratch: &'a mut Vec<u8>,
    ) -> Result<(u8, &'a [u8]), Stop> {
        if let Some((kind, length)) = self.open_early(record, hellos, keys, scratch) {
            return Ok((kind, &scratch[..length]));
        }
        let (Some(client), Some((server, suite)), Some(is_client)) = (hellos.client, hellos.server, self.is_client)
        else {
            return Err(Stop::Waiting(Fault::NoHandshake));
        };
        let suite = suite?;
        let secret = |label| keys.get(&client, label).ok_or(Stop::Waiting(Fault::NoKey));
        match self.stage {
            Stage::Clear if !suite.is_tls13 => return Err(Fault::Malformed.into()),
            Stage::Clear | Stage::Changed if suite.is_tls13 => {
                let label = if is_client { Label::ClientHandshake } else { Label::ServerHandshake };
                let material = suite.tls13_material(&secret(label)?)?;
                let mut fits = || Cipher::new(suite, material).open(record, scratch).is_ok();
                // Nothing marks the end of early data that the server refused, but that this key starts to fit.
                if is_client && hellos.offers_early_data && !fits() {
                    // It counts as empty, so that what follows is still inspected.
                    self.missed_early_data = true;
                    return Ok((APPLICATION_DATA, &[]));
                }
                (self.stage, self.cipher) = (Stage::Handshake, Some(Cipher::new(suite, material)));
            }
            _ if self.cipher.is_some() => {}
            Stage::Traffic => {
                let label = if is_client { Label::ClientTraffic } else { Label::ServerTraffic };
                let current = *self.secret.insert(self.secret.map_or_else(|| secret(label), Ok)?);
                self.cipher = Some(Cipher::new(suite, suite.tls13_material(&current)?));
            }
            _ => {
                let material = suite.tls12_material(&secret(Label::Master)?, &client, &server, is_client);
                self.cipher = Some(Cipher::new(suite, material));
            }
        }
        Ok(self.cipher.as_mut().ok_or(Fault::Malformed)?.open(record, scratch)?)
    }

    /// If the record is early data, its type and the length of its plaintext, which starts `scratch`.
    ///
    /// It is sent before the ServerHello names a suite, so the suite is the one under which its tag is right.
    fn open_early(
        &mut self,
        record: &[u8],
        hellos: &Hellos,
        keys: &Keys,
        scratch: &mut Vec<u8>,
    ) -> Option<(u8, usize)> {
        let may_be_early = hellos.offers_early_data
            && self.is_client == Some(true)
            && matches!(self.stage, Stage::Clear | Stage::Changed)
            && hellos.server.is_none_or(|(_, suite)| suite.is_ok_and(|suite| suite.is_tls13));
        if !may_be_early {
            return None;
        }
        let mut open = |cipher: &mut Cipher| cipher.open(record, scratch).ok().map(|(kind, plain)| (kind, plain.len()));
        if let Some(cipher) = &mut self.cipher {
            return open(cipher);
        }
        let secret = keys.get(&hellos.client?, Label::Early)?;
        Suite::fitting(&secret).find_map(|suite| {
            let mut cipher = Cipher::new(suite, suite.tls13_material(&secret).ok()?);
            open(&mut cipher).inspect(|_| self.cipher = Some(cipher))
        })
    }

    fn read_handshake(&mut self, mut bytes: &[u8], hellos: &mut Hellos) -> Result<(), Fault> {
        while let Some((kind, body)) = self.messages.next(&mut bytes)? {
            match (kind, self.stage) {
                (FINISHED, Stage::Handshake) => (self.stage, self.cipher) = (Stage::Traffic, None),
                (KEY_UPDATE, Stage::Traffic) => {
                    let (cipher, secret) = self.cipher.take().zip(self.secret).ok_or(Fault::Malformed)?;
                    self.secret = Some(cipher.suite.updated(&secret)?);
                }
                (CLIENT_HELLO, Stage::Clear | Stage::Changed) => {
                    self.is_client = Some(true);
                    hellos.read_client(&body)?;
                }
                (SERVER_HELLO, Stage::Clear | Stage::Changed) => {
                    self.is_client = Some(false);
                    hellos.read_server(&body)?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}
