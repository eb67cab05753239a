//! One test case.

/// Any failure, as a message.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A kernel that runs once.
pub struct Probe {
    /// One line, which no other probe has.
    pub name: String,
    /// What goes between the braces of an entry whose parameters are the addresses `input` and
    /// `output`.
    pub body: String,
    pub blocks: u32,
    pub threads: u32,
    pub input: Vec<u8>,
    /// The output starts as this many zero bytes.
    pub output_size: usize,
}

impl Probe {
    /// A module in which the probe at index `i` is the kernel `probe{i}`.
    pub fn module(probes: &[Probe]) -> String {
        let entries = probes.iter().enumerate().map(|(index, Probe { body, .. })| {
            format!(".entry probe{index}(.param .u64 input, .param .u64 output)\n{{\n{body}}}\n")
        });
        format!(".version 8.7\n.target sm_90a\n.address_size 64\n{}", entries.collect::<String>())
    }
}
