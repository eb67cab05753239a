//! A content-addressed store on disk.
