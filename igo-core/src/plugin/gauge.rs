//! The measurements that plugins report for the metrics.

/// The current value of one of a plugin's metrics.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Gauge {
    /// The name in snake case, such as `pool_connections`. A name that ends in `_total` marks a
    /// counter.
    pub name: &'static str,
    /// One line that says what is measured.
    pub help: &'static str,
    /// The current value.
    pub value: f64,
}

impl Gauge {
    /// Creates a gauge.
    pub fn new(name: &'static str, help: &'static str, value: f64) -> Self {
        Self { name, help, value }
    }
}
