//! `app tunnel`: first its two ends joined in memory, under a clock of the test's, and then the program itself.

mod commands;
mod decryption;
mod evidence;
mod functions;
mod intrusion;
mod link;
mod network;
mod packets;
mod pair;
mod site;
