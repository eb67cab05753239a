//! The CUDA driver and runtime APIs, as librouge.so.
