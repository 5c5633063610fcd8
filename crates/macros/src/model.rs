//! Reads a trait, and refuses what cannot cross the boundary.

use quote::{format_ident, ToTokens};
use syn::visit::{self, Visit};
use syn::{
    parse_quote, Attribute, Error, FnArg, Ident, ItemTrait, Pat, ReturnType, TraitItem, TraitItemFn, Type, Visibility,
};

const MAX_METHODS: usize = 4000;
const MAX_ARGUMENTS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Ecall,
    Ocall,
}

pub struct Interface {
    pub name: Ident,
    pub proxy: Ident,
    pub visibility: Visibility,
    pub docs: Vec<Attribute>,
    pub methods: Vec<Method>,
}

pub struct Method {
    pub number: u16,
    pub name: Ident,
    pub docs: Vec<Attribute>,
    /// A variant of `Route`.
    pub route: Option<Ident>,
    pub arguments: Vec<Argument>,
    pub result: Type,
    /// The place of the result's schema among the interface's. Those of the arguments come just before it.
    pub schema: usize,
}

pub struct Argument {
    pub name: Ident,
    pub declared: Type,
    pub passing: Passing,
    /// The place of its schema among the interface's.
    pub schema: usize,
}

pub enum Passing {
    /// Decoded as declared.
    Value,
    /// `&T`. The callee gets a borrow of the message if `in_place`, and else of a decoded `owned`.
    Reference { target: Box<Type>, owned: Box<Type>, in_place: bool },
    /// `&mut [u8]`, with or without its content.
    Buffer { sends_content: bool },
}

/// Every mistake in a trait is reported, not just the first.
#[derive(Default)]
struct Errors(Option<Error>);

impl Errors {
    fn add(&mut self, at: impl ToTokens, text: &str) {
        let error = Error::new_spanned(at, text);
        match &mut self.0 {
            Some(first) => first.combine(error),
            None => self.0 = Some(error),
        }
    }
}

impl Interface {
    /// Also removes this library's attributes from the trait.
    pub fn read(item: &mut ItemTrait, direction: Direction) -> Result<Self, Error> {
        let mut errors = Errors::default();
        if !item.generics.params.is_empty() {
            errors.add(&item.generics, "an interface cannot be generic: both halves need the same concrete types");
        }
        if item.items.len() > MAX_METHODS {
            errors.add(&item.ident, &format!("an interface can have at most {MAX_METHODS} methods"));
        }
        let mut methods = Vec::new();
        for member in &mut item.items {
            match member {
                TraitItem::Fn(method) => {
                    let first_schema = methods.last().map_or(0, |last: &Method| last.schema + 1);
                    methods.push(Method::read(method, (methods.len() as u16, first_schema), direction, &mut errors))
                }
                other => errors.add(other, "an interface can hold only methods"),
            }
        }
        let (name, visibility, docs) = (item.ident.clone(), item.vis.clone(), docs(&item.attrs));
        errors.0.map_or(Ok(Self { proxy: format_ident!("{name}Proxy"), name, visibility, docs, methods }), Err)
    }
}

impl Method {
    fn read(
        method: &mut TraitItemFn,
        (number, first_schema): (u16, usize),
        direction: Direction,
        errors: &mut Errors,
    ) -> Self {
        let signature = &mut method.sig;
        if let Some(keyword) = &signature.asyncness {
            errors.add(keyword, "declare a plain `fn`: the async proxy and handler are generated from it");
        }
        if let Some(keyword) = &signature.unsafety {
            errors.add(keyword, "a method cannot be `unsafe`: the other side can call it with anything");
        }
        if !signature.generics.params.is_empty() {
            errors.add(&signature.generics, "a method cannot be generic: name concrete types, and leave lifetimes out");
        }
        match signature.receiver() {
            Some(receiver) if receiver.reference.is_some() && receiver.mutability.is_none() => {}
            Some(receiver) => {
                errors.add(receiver, "take `&self`: calls run on many threads, so put state behind a lock")
            }
            None => errors.add(&signature.ident, "take `&self` as the first argument"),
        }
        let launchers = ["launch", "launch_with", "launch_async", "launch_async_with"];
        if direction == Direction::Ecall && launchers.iter().any(|taken| signature.ident == taken) {
            errors.add(&signature.ident, "the proxy needs this name to start the enclave; choose another");
        }
        if signature.inputs.len() > MAX_ARGUMENTS {
            errors.add(&signature.ident, &format!("a method can take at most {MAX_ARGUMENTS} arguments"));
        }
        if let Some(condition) = method.attrs.iter().find(|attribute| attribute.path().is_ident("cfg")) {
            errors.add(condition, "a method cannot be conditional: both halves need the same list");
        }
        let result = match &signature.output {
            ReturnType::Default => parse_quote!(()),
            ReturnType::Type(_, result) => (**result).clone(),
        };
        Portable { errors, is_result: true }.visit_type(&result);
        let arguments = signature.inputs.iter_mut().enumerate().filter_map(|(index, input)| match input {
            FnArg::Typed(typed) => Some(Argument::read(typed, (index, first_schema + index), direction, errors)),
            FnArg::Receiver(_) => None,
        });
        let (arguments, schema) = (arguments.collect(), first_schema + signature.inputs.len());
        let route = take(&mut method.attrs, "route").and_then(|attribute| {
            match attribute.parse_args::<Ident>().map(|route| route.to_string()).as_deref() {
                Ok("auto") => return Some(format_ident!("Auto")),
                Ok("switchless") => return Some(format_ident!("Switchless")),
                Ok("ordinary") => return Some(format_ident!("Ordinary")),
                Ok("caller_thread") => return Some(format_ident!("CallerThread")),
                _ => errors.add(attribute, "expected `auto`, `switchless`, `ordinary` or `caller_thread`"),
            }
            None
        });
        Self { number, name: signature.ident.clone(), docs: docs(&method.attrs), route, arguments, result, schema }
    }

    pub fn buffers(&self) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().filter(|argument| matches!(argument.passing, Passing::Buffer { .. }))
    }

    pub fn values(&self) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().filter(|argument| !matches!(argument.passing, Passing::Buffer { .. }))
    }
}

impl Argument {
    fn read(
        typed: &mut syn::PatType,
        (index, schema): (usize, usize),
        direction: Direction,
        errors: &mut Errors,
    ) -> Self {
        let name = match &*typed.pat {
            Pat::Ident(pattern) => pattern.ident.clone(),
            _ => format_ident!("argument_{index}"),
        };
        let (out, in_out) = (take(&mut typed.attrs, "out"), take(&mut typed.attrs, "in_out"));
        let is_bytes = |target: &Type| matches!(target, Type::Slice(slice) if is_named(&slice.elem, "u8"));
        let passing = match ungrouped(&typed.ty) {
            Type::Reference(reference) if reference.mutability.is_some() && is_bytes(ungrouped(&reference.elem)) => {
                // What an enclave's buffer last held may be a secret, so the host sees it only on request.
                Passing::Buffer { sends_content: in_out.is_some() || (direction == Direction::Ecall && out.is_none()) }
            }
            Type::Reference(reference) if reference.mutability.is_none() => {
                let target = ungrouped(&reference.elem);
                let in_place = is_bytes(target) || is_named(target, "str") || is_named(target, "Path");
                let owned = match target {
                    Type::Slice(syn::TypeSlice { elem, .. }) => parse_quote!(::enclave_calls::__private::Vec<#elem>),
                    _ if in_place || is_named(target, "CStr") || is_named(target, "OsStr") => {
                        parse_quote!(<#target as ::enclave_calls::__private::ToOwned>::Owned)
                    }
                    _ => target.clone(),
                };
                Passing::Reference { target: Box::new(target.clone()), owned: Box::new(owned), in_place }
            }
            _ => Passing::Value,
        };
        match (&passing, &out, &in_out) {
            (Passing::Buffer { .. }, Some(_), Some(both)) => errors.add(both, "choose `#[out]` or `#[in_out]`"),
            (Passing::Buffer { .. }, ..) => {}
            (_, Some(attribute), _) | (_, _, Some(attribute)) => errors.add(attribute, "this is for `&mut [u8]` only"),
            _ => Portable { errors, is_result: false }.visit_type(&typed.ty),
        }
        Self { name, declared: (*typed.ty).clone(), passing, schema }
    }
}

/// Finds the parts of a type that mean nothing in another address space.
struct Portable<'a> {
    errors: &'a mut Errors,
    is_result: bool,
}

impl Visit<'_> for Portable<'_> {
    fn visit_type(&mut self, part: &Type) {
        let problem = match part {
            Type::Reference(_) if self.is_result => "a result cannot borrow: return an owned value",
            Type::Reference(reference) if reference.mutability.is_some() => {
                "the only mutable argument is a plain `&mut [u8]`: return the new value instead"
            }
            Type::Ptr(_) | Type::BareFn(_) => "a pointer means nothing on the other side: pass the data",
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

fn is_named(candidate: &Type, name: &str) -> bool {
    matches!(ungrouped(candidate), Type::Path(path) if path.path.segments.last().is_some_and(|last| last.ident == name))
}

fn take(attributes: &mut Vec<Attribute>, name: &str) -> Option<Attribute> {
    attributes.iter().position(|attribute| attribute.path().is_ident(name)).map(|index| attributes.remove(index))
}

fn docs(attributes: &[Attribute]) -> Vec<Attribute> {
    attributes.iter().filter(|attribute| attribute.path().is_ident("doc")).cloned().collect()
}
