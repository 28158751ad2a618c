//! The figures that plugins give for the metrics.

/// One current figure of a plugin.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Gauge {
    /// In snake case, such as `pool_connections`. A name that ends in `_total` is a counter's.
    pub name: &'static str,
    /// One line that says what is measured.
    pub help: &'static str,
    /// The figure.
    pub value: f64,
}

impl Gauge {
    /// Makes a figure.
    pub fn new(name: &'static str, help: &'static str, value: f64) -> Self {
        Self { name, help, value }
    }
}
