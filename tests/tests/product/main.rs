//! Tests of the whole product, one module a topic, in one binary so that it is linked once.

mod help;
