//! Analyses that the passes and the vectoriser share: the [`shapes`] of values (uniform, [`affine`]
//! or varying), the [`divergence`] of control flow, and which blocks [`reach`] others.

pub mod affine;
pub mod arguments;
pub mod congruence;
pub mod divergence;
pub mod outputs;
pub mod own_data;
pub mod range;
pub mod reach;
pub mod roots;
pub mod samples;
pub mod shapes;
