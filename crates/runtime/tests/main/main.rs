//! Seeded models, run on every instruction set and compared with the evaluator.

mod bytes;
mod caches;
mod control;
mod element_types;
mod elements;
mod elementwise;
mod fusion;
mod harness;
mod images;
mod indexing;
mod loop_nests;
mod movement;
mod narrow_weights;
mod offload;
mod ordering;
mod paged;
mod parallel;
mod products;
mod programs;
mod quantized;
mod resampling;
mod scatters;
mod searches;
mod signals;
