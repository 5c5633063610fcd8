//! Adds a call to a graph, one argument at a time. For a few scalars, it compiles to a few stores.

use std::borrow::Borrow;
use std::marker::PhantomData;

use enclave_calls_core::error::Failure;
use enclave_calls_core::graph::{Piece, FEEDS};
use enclave_calls_core::wire::Message;
use serde::Serialize;

use super::{Graph, Node, OkOf};

/// A call that is being added to a graph.
#[doc(hidden)]
pub struct Draft {
    start: usize,
    pieces: u8,
    /// The start and the length of the last piece, if that is of bytes and can grow.
    open_piece: Option<(usize, usize)>,
}

impl<I> Graph<I> {
    #[doc(hidden)]
    #[inline(always)]
    pub fn begin(&mut self, method: u16) -> Draft {
        if self.last_method != Some(method) {
            self.note_method(method);
        }
        let (start, [low, high]) = (self.bytes.len(), method.to_le_bytes());
        self.bytes.extend_from_slice(&[low, high, 0]);
        Draft { start, pieces: 0, open_piece: None }
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn finish<T>(&mut self, draft: Draft) -> Node<T> {
        let (index, size, limit) = (self.count as u32, self.bytes.len(), self.enclave.message_limit());
        self.bytes[draft.start + 2] = draft.pieces;
        self.count += 1;
        if size > limit {
            // The graph is refused, so it need not grow.
            self.bytes.truncate(draft.start);
            self.fail(Failure::TooLarge { size: size as u64, limit: limit as u64 });
        }
        Node { graph: self.id, index, start: draft.start as u32, content_of_ok: false, result: PhantomData }
    }

    fn note_method(&mut self, method: u16) {
        let time = self.enclave.with_connection(|connection| connection.router.graph_time(method)).unwrap_or(0);
        self.longest_time = self.longest_time.max(time);
        self.earlier_methods.extend(self.last_method.replace(method));
    }

    #[inline(always)]
    fn add_piece(&mut self, draft: &mut Draft, piece: Piece) -> usize {
        draft.pieces += 1;
        self.bytes.extend_from_slice(&piece.encode());
        self.bytes.len() - 4
    }

    #[inline(always)]
    fn add_value<T: Serialize + ?Sized>(&mut self, draft: &mut Draft, value: &T) {
        let mut encoded = Message::new(self.enclave.message_limit());
        encoded.put(value);
        let (piece, len) = match draft.open_piece {
            Some((piece, earlier)) => {
                self.bytes[piece..][..4].copy_from_slice(&Piece::Bytes(earlier + encoded.len()).encode());
                (piece, earlier + encoded.len())
            }
            None => (self.add_piece(draft, Piece::Bytes(encoded.len())), encoded.len()),
        };
        draft.open_piece = Some((piece, len));
        if let Err(problem) = encoded.check().and_then(|()| encoded.append_to(&mut self.bytes, 0)) {
            self.fail(problem);
        }
    }

    #[inline(always)]
    fn add_result<T>(&mut self, draft: &mut Draft, node: Node<T>) {
        let index = node.index as usize;
        self.flag(node, FEEDS);
        self.add_piece(draft, if node.content_of_ok { Piece::Ok(index) } else { Piece::Result(index) });
        draft.open_piece = None;
    }
}

/// An argument of type `T` in a [`Graph`]: a `T`, or a [`Node`] that gives one.
pub trait Input<T> {
    #[doc(hidden)]
    fn add_to<I>(self, graph: &mut Graph<I>, draft: &mut Draft);
}

/// An argument of type `&T` in a [`Graph`]: a reference, or a [`Node`] that gives the `Owned` form.
pub trait InputRef<T: ?Sized, Owned> {
    #[doc(hidden)]
    fn add_to<I>(self, graph: &mut Graph<I>, draft: &mut Draft);
}

impl<T: Serialize> Input<T> for T {
    #[inline(always)]
    fn add_to<I>(self, graph: &mut Graph<I>, draft: &mut Draft) {
        graph.add_value(draft, &self);
    }
}

impl<T: Serialize + ?Sized, Owned, Lender: Borrow<T> + ?Sized> InputRef<T, Owned> for &Lender {
    #[inline(always)]
    fn add_to<I>(self, graph: &mut Graph<I>, draft: &mut Draft) {
        graph.add_value::<T>(draft, Lender::borrow(self));
    }
}

macro_rules! results_as_inputs {
    ($($source:ident: $this:ident => $node:expr;)*) => {$(
        impl<T> Input<T> for $source<T> {
            #[inline(always)]
            fn add_to<I>($this, graph: &mut Graph<I>, draft: &mut Draft) {
                graph.add_result(draft, $node);
            }
        }

        impl<T: ?Sized, Owned> InputRef<T, Owned> for $source<Owned> {
            #[inline(always)]
            fn add_to<I>($this, graph: &mut Graph<I>, draft: &mut Draft) {
                graph.add_result(draft, $node);
            }
        }
    )*};
}

results_as_inputs! {
    Node: self => self;
    OkOf: self => self.0;
}
