//! What can be told of a type from how it is written.

use proc_macro2::Span;
use quote::ToTokens;
use syn::visit::{self, Visit};
use syn::visit_mut::{self, VisitMut};
use syn::{Error, GenericArgument, Lifetime, PathArguments, Type};

/// Every mistake in a trait is reported, not just the first.
#[derive(Default)]
pub struct Errors(pub Option<Error>);

impl Errors {
    pub fn add(&mut self, at: impl ToTokens, text: &str) {
        let error = Error::new_spanned(at, text);
        match &mut self.0 {
            Some(first) => first.combine(error),
            None => self.0 = Some(error),
        }
    }
}

/// Finds the parts of a type that mean nothing in another address space.
pub struct Portable<'a> {
    pub errors: &'a mut Errors,
    pub is_result: bool,
}

impl Visit<'_> for Portable<'_> {
    fn visit_type(&mut self, part: &Type) {
        let problem = match part {
            Type::Reference(_) if self.is_result => "a result cannot borrow: return an owned value",
            Type::Reference(reference) if reference.mutability.is_some() => {
                "the only mutable argument is a plain `&mut [u8]`: return the new value instead"
            }
            Type::Ptr(_) | Type::FnPtr(_) => "a pointer means nothing on the other side: pass the data",
            Type::ImplTrait(_) | Type::TraitObject(_) => "name a concrete type that implements serde's traits",
            Type::Path(path) if path.path.segments.first().is_some_and(|first| first.ident == "Self") => {
                "`Self` exists on one side only: name a concrete type"
            }
            _ => return visit::visit_type(self, part),
        };
        self.errors.add(part, problem);
    }

    fn visit_type_reference(&mut self, reference: &syn::TypeReference) {
        match &reference.lifetime {
            Some(lifetime) => {
                self.errors.add(lifetime, "an argument is borrowed for the call alone: leave the lifetime out")
            }
            None => self.visit_type(&reference.elem),
        }
    }
}

/// A type that came through `macro_rules` is wrapped in an invisible group.
pub fn ungrouped(outer: &Type) -> &Type {
    match outer {
        Type::Group(syn::TypeGroup { elem, .. }) | Type::Paren(syn::TypeParen { elem, .. }) => ungrouped(elem),
        other => other,
    }
}

pub fn is_named(candidate: &Type, name: &str) -> bool {
    matches!(ungrouped(candidate), Type::Path(path) if path.path.segments.last().is_some_and(|last| last.ident == name))
}

/// The elements of an array, a slice or a tuple, or the type arguments of one of std's containers. The argument of any
/// other type may be a constant that looks like a type.
pub fn parts(kind: &Type) -> Vec<&Type> {
    let segment = match ungrouped(kind) {
        Type::Array(syn::TypeArray { elem, .. }) | Type::Slice(syn::TypeSlice { elem, .. }) => return vec![elem],
        Type::Tuple(tuple) => return tuple.elems.iter().collect(),
        Type::Path(path) if ["Box", "Option", "Result", "Vec"].iter().any(|name| is_named(kind, name)) => {
            path.path.segments.last()
        }
        _ => None,
    };
    let Some(PathArguments::AngleBracketed(list)) = segment.map(|last| &last.arguments) else { return Vec::new() };
    let arguments = list.args.iter().take(if is_named(kind, "Result") { 2 } else { 1 });
    let types = arguments.map_while(|argument| match argument {
        GenericArgument::Type(kind) => Some(kind),
        _ => None,
    });
    types.collect()
}

/// Whether it is made of numbers and text alone. It then holds no handle, and is `Send` and `Sync`.
pub fn is_primitive(kind: &Type) -> bool {
    const NAMES: &str = "u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64 bool char str String";
    let parts = parts(kind);
    match ungrouped(kind) {
        Type::Reference(reference) => is_primitive(&reference.elem),
        // An alias such as `io::Result<T>` hides its error.
        Type::Path(_) if parts.len() < 1 + usize::from(is_named(kind, "Result")) => {
            NAMES.split(' ').any(|name| is_named(kind, name))
        }
        Type::Path(_) | Type::Array(_) | Type::Slice(_) | Type::Tuple(_) => parts.into_iter().all(is_primitive),
        _ => false,
    }
}

/// An `async fn` may not hide a lifetime in a path, so this sees them all.
pub fn borrows(kind: &Type) -> bool {
    struct Finder(bool);
    impl Visit<'_> for Finder {
        fn visit_lifetime(&mut self, _: &Lifetime) {
            self.0 = true;
        }

        fn visit_type_reference(&mut self, _: &syn::TypeReference) {
            self.0 = true;
        }
    }
    let mut finder = Finder(false);
    finder.visit_type(kind);
    finder.0
}

/// `impl Trait` allows no elided lifetime.
pub fn with_named_lifetimes(declared: &Type) -> Type {
    struct Name;
    impl VisitMut for Name {
        fn visit_type_reference_mut(&mut self, reference: &mut syn::TypeReference) {
            reference.lifetime.get_or_insert(Lifetime::new("'_", Span::call_site()));
            visit_mut::visit_type_reference_mut(self, reference);
        }

        fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
            if lifetime.ident == "_" {
                *lifetime = Lifetime::new("'__lent", Span::call_site());
            }
        }
    }
    let mut named = declared.clone();
    Name.visit_type_mut(&mut named);
    named
}
