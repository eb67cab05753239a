//! Checks that a function is well formed.

use super::Function;

/// Says what is wrong with `func`, if anything is.
pub fn verify(func: &Function) -> Result<(), String> {
    for block in func.reverse_postorder() {
        for edge in func[block].terminator.edges() {
            let types = |values: &[_]| values.iter().map(|&v| func.ty(v)).collect::<Vec<_>>();
            if types(&edge.args) != types(&func[edge.block].params) {
                return Err(format!("{block}: the arguments of {edge} do not fit"));
            }
        }
    }
    Ok(())
}
