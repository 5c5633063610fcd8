//! The arguments of the attributes.

use syn::meta::ParseNestedMeta;
use syn::punctuated::Punctuated;
use syn::{Path, Token, Type};

/// As many as the library has impls for tuples of.
const MOST_TRAITS: usize = 7;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Ecall,
    Ocall,
}

#[derive(Default)]
pub struct Options {
    pub is_object: bool,
    /// A proxy, or a tuple of them.
    pub ocalls: Option<Type>,
    /// The proxies of the traits that the enclave serves besides.
    pub includes: Vec<Path>,
    pub arguments: Option<Type>,
    pub error: Option<Type>,
}

impl Options {
    pub fn read(&mut self, meta: &ParseNestedMeta<'_>, direction: Direction) -> syn::Result<()> {
        match (meta.path.get_ident().map(ToString::to_string).as_deref(), direction) {
            (Some("object"), _) => self.is_object = true,
            (_, Direction::Ocall) => return Err(meta.error("expected `object`")),
            (Some("ocalls"), _) => {
                self.ocalls = Some(match &proxies(meta)?[..] {
                    [proxy] => syn::parse_quote!(#proxy),
                    several => syn::parse_quote!((#(#several,)*)),
                });
            }
            (Some("includes"), _) => self.includes = proxies(meta)?,
            (Some("arguments"), _) => self.arguments = Some(meta.value()?.parse()?),
            (Some("error"), _) => self.error = Some(meta.value()?.parse()?),
            _ => return Err(meta.error("expected `ocalls`, `includes`, `arguments`, `error` or `object`")),
        }
        if self.is_object && (self.ocalls.is_some() || !self.includes.is_empty() || self.has_constructor()) {
            return Err(meta.error("an `object` is not launched, so it takes nothing else"));
        }
        Ok(())
    }

    pub fn has_constructor(&self) -> bool {
        self.arguments.is_some() || self.error.is_some()
    }
}

/// The path of a trait's proxy.
pub fn proxy_of(interface: &Path) -> Path {
    let mut path = interface.clone();
    if let Some(last) = path.segments.last_mut() {
        last.ident = quote::format_ident!("{}Proxy", last.ident);
    }
    path
}

/// Reads `= Trait` or `= (Trait, Other)`.
fn proxies(meta: &ParseNestedMeta<'_>) -> syn::Result<Vec<Path>> {
    let value = meta.value()?;
    if !value.peek(syn::token::Paren) {
        return Ok(vec![proxy_of(&value.parse()?)]);
    }
    let list;
    syn::parenthesized!(list in value);
    let traits = Punctuated::<Path, Token![,]>::parse_terminated(&list)?;
    if !(1..=MOST_TRAITS).contains(&traits.len()) {
        return Err(meta.error(format!("name from 1 to {MOST_TRAITS} traits; make any more supertraits of these")));
    }
    Ok(traits.iter().map(proxy_of).collect())
}
