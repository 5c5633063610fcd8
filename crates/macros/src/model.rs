//! Reads a trait, and refuses what cannot cross the boundary.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::visit::Visit;
use syn::{
    Attribute, Error, FnArg, Ident, ItemTrait, Pat, Path, PathSegment, Receiver, ReceiverKind, ReturnType, Safety,
    Signature, TraitItem, TraitItemFn, Type, TypeParamBound, Visibility, WherePredicate, parse_quote,
};

use crate::options::{Direction, Options};
use crate::types::{Errors, Portable, is_named, is_primitive, ungrouped};

const MAX_METHODS: usize = 4000;
const MAX_ARGUMENTS: usize = 64;

pub struct Interface {
    pub name: Ident,
    /// The proxy, or for an object the handle.
    pub proxy: Ident,
    pub direction: Direction,
    pub options: Options,
    pub visibility: Visibility,
    pub docs: Vec<Attribute>,
    /// The `#[allow]`s that the trait's types and names may need wherever they are repeated.
    pub allowed: Vec<Attribute>,
    /// Those that may be interfaces. Only the compiler can tell.
    pub supertraits: Vec<Path>,
    pub methods: Vec<Method>,
    /// The constructor as a method, if it has arguments or can fail.
    pub constructor: Option<Method>,
}

pub struct Method {
    pub number: u16,
    /// The expression for its entry among the statics.
    pub entry: TokenStream,
    pub name: Ident,
    pub docs: Vec<Attribute>,
    /// The predicates of its `#[cfg]`s.
    pub conditions: Vec<TokenStream>,
    pub is_exclusive: bool,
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

impl Interface {
    /// Also removes this library's attributes from the trait.
    pub fn read(item: &mut ItemTrait, direction: Direction, options: Options) -> Result<Self, Error> {
        let mut errors = Errors::default();
        if !item.generics.params.is_empty() {
            errors.add(&item.generics, "an interface cannot be generic: both halves need the same concrete types");
        }
        if item.items.len() > MAX_METHODS {
            errors.add(&item.ident, &format!("an interface can have at most {MAX_METHODS} methods"));
        }
        let (mut methods, mut allowed) = (Vec::new(), allows(&item.attrs));
        let next_schema = |methods: &[Method]| methods.last().map_or(0, |last| last.schema + 1);
        for member in &mut item.items {
            match member {
                TraitItem::Fn(method) => {
                    check_receiver_and_name(&method.sig, direction, &options, &mut errors);
                    allowed.extend(allows(&method.attrs));
                    let place = (methods.len() as u16, next_schema(&methods));
                    methods.push(Method::read(method, place, direction, &mut errors));
                }
                other => errors.add(other, "an interface can hold only methods"),
            }
        }
        let constructor = options.has_constructor().then(|| {
            let (arguments, error) = (options.arguments.clone().unwrap_or(parse_quote!(())), options.error.iter());
            let mut method =
                parse_quote!(fn constructor(&self, arguments: #arguments) #(-> ::core::result::Result<(), #error>)*;);
            Portable { errors: &mut errors, is_result: true }.visit_type(&arguments);
            let method = Method::read(&mut method, (0, next_schema(&methods)), direction, &mut errors);
            Method { entry: quote!(__CONSTRUCTOR), ..method }
        });
        let supertraits = supertraits(item);
        if let Some(first) = supertraits.first().filter(|_| options.is_object) {
            errors.add(first, "an object's trait cannot have supertraits: declare their methods here");
        }
        let (name, visibility, docs) = (item.ident.clone(), item.vis.clone(), docs(&item.attrs));
        let proxy = quiet(&format_ident!("{name}{}", if options.is_object { "Handle" } else { "Proxy" }));
        let read =
            Self { proxy, name, direction, options, visibility, docs, allowed, supertraits, methods, constructor };
        errors.0.map_or(Ok(read), Err)
    }

    /// The name of a generated item, with `{}` for the trait's.
    pub fn named(&self, pattern: &str) -> Ident {
        quiet(&Ident::new(&pattern.replace("{}", &self.name.unraw().to_string()), self.name.span()))
    }
}

/// The same name, as one that a macro has made.
pub fn quiet(name: &Ident) -> Ident {
    let mut quiet = name.clone();
    quiet.set_span(name.span().resolved_at(Span::mixed_site()));
    quiet
}

fn supertraits(item: &ItemTrait) -> Vec<Path> {
    let predicates = item.generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    let in_clause = predicates.filter_map(|predicate| match predicate {
        WherePredicate::Type(predicate) if is_named(&predicate.bounded_ty, "Self") => Some(&predicate.bounds),
        _ => None,
    });
    let paths = item.supertraits.iter().chain(in_clause.flatten()).filter_map(|bound| match bound {
        TypeParamBound::Trait(bound) => Some(&bound.path),
        _ => None,
    });
    let is_plain = |last: &PathSegment| !last.arguments.is_none() || last.ident == "Send" || last.ident == "Sync";
    paths.filter(|path| !path.segments.last().is_some_and(is_plain)).cloned().collect()
}

fn check_receiver_and_name(signature: &Signature, direction: Direction, options: &Options, errors: &mut Errors) {
    match signature.receiver() {
        Some(Receiver { kind: ReceiverKind::Reference(_, _, exclusive), .. })
            if options.is_object || exclusive.is_none() => {}
        Some(receiver) if options.is_object => {
            errors.add(receiver, "take `&self` or `&mut self`; a drop frees the object")
        }
        Some(receiver) => errors.add(receiver, "take `&self`: calls run on many threads, so put state behind a lock"),
        None => errors.add(&signature.ident, "take `&self` as the first argument"),
    }
    let is_one_of = |names: &[&str]| names.iter().any(|taken| signature.ident == taken);
    if options.is_object {
        if is_one_of(&["new", "with_object", "with_object_mut", "into_async", "into_blocking", "as_blocking"]) {
            errors.add(&signature.ident, "the handle needs this name; choose another");
        }
    } else if direction == Direction::Ecall
        && is_one_of(&["launch", "launch_with", "launch_async", "launch_async_with"])
    {
        errors.add(&signature.ident, "the proxy needs this name to start the enclave; choose another");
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
        if let Safety::Unsafe(keyword) = &signature.safety {
            errors.add(keyword, "a method cannot be `unsafe`: the other side can call it with anything");
        }
        if !signature.generics.params.is_empty() {
            errors.add(&signature.generics, "a method cannot be generic: name concrete types, and leave lifetimes out");
        }
        if signature.inputs.len() > MAX_ARGUMENTS {
            errors.add(&signature.ident, &format!("a method can take at most {MAX_ARGUMENTS} arguments"));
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
        let conditions = method.attrs.iter().filter(|attribute| attribute.path().is_ident("cfg"));
        let index = usize::from(number);
        Self {
            number,
            entry: quote!(__METHODS[#index]),
            name: quiet(&signature.ident),
            docs: docs(&method.attrs),
            conditions: conditions.filter_map(|condition| condition.parse_args().ok()).collect(),
            is_exclusive: signature
                .receiver()
                .is_some_and(|receiver| matches!(receiver.kind, ReceiverKind::Reference(_, _, Some(_)))),
            route,
            arguments,
            result,
            schema,
        }
    }

    /// The attributes that remove what is generated for it, wherever it is removed itself.
    pub fn cfg(&self) -> TokenStream {
        let conditions = &self.conditions;
        quote!(#(#[cfg(#conditions)])*)
    }

    /// The expression that says whether its types have handles in them.
    pub fn has_handles(&self) -> TokenStream {
        let (entry, mut types) = (&self.entry, self.arguments.iter().map(|argument| &argument.declared));
        match types.all(is_primitive) && is_primitive(&self.result) {
            true => quote!(false),
            false => quote!(#entry.handles.exist()),
        }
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
            Pat::Ident(pattern) => quiet(&pattern.ident),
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

fn take(attributes: &mut Vec<Attribute>, name: &str) -> Option<Attribute> {
    attributes.iter().position(|attribute| attribute.path().is_ident(name)).map(|index| attributes.remove(index))
}

fn docs(attributes: &[Attribute]) -> Vec<Attribute> {
    attributes.iter().filter(|attribute| attribute.path().is_ident("doc")).cloned().collect()
}

/// An `#[expect]` would be unfulfilled in generated code, so it becomes an `#[allow]`.
fn allows(attributes: &[Attribute]) -> Vec<Attribute> {
    let allow = |attribute: &Attribute| match attribute.path().get_ident()?.to_string().as_str() {
        "allow" | "expect" => attribute.parse_args::<TokenStream>().ok().map(|lints| parse_quote!(#[allow(#lints)])),
        "deprecated" => Some(parse_quote!(#[allow(deprecated)])),
        _ => None,
    };
    attributes.iter().filter_map(allow).collect()
}
