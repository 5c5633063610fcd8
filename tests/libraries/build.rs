//! Compiles the C++ library.

fn main() {
    println!("cargo::rerun-if-changed=src/statics.cpp");
    cc::Build::new().cpp(true).file("src/statics.cpp").compile("statics");
}
