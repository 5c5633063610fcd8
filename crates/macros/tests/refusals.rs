//! What the attributes refuse, and where they point.

#[test]
fn a_trait_that_cannot_work_is_an_error_at_the_offending_spot() {
    trybuild::TestCases::new().compile_fail("tests/refused/*.rs");
}
