//! Downloads, pulls and the choice of an engine, against servers that the tests script.

mod download;
mod engine;
mod server;
