//! The Rust side of `bench/run`: `weirgate-bench PROGRAM ARGUMENT...`. Each module is one program, and says at its top
//! what it takes and prints. They share an executable because each would take minutes to link.

mod client_crowd;
mod door;
mod file_store;
mod fill;
mod grpc_load;
mod h2_floor;
mod hyper_floor;
mod in_process;
mod observer_cost;
mod paced_pool;
mod plain_door;
mod stores_load;
mod sync_load;
mod tickets;
mod usage;

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let (program, arguments) = words.split_first().ok_or("usage: weirgate-bench PROGRAM ARGUMENT...")?;
    match program.as_str() {
        "client_crowd" => client_crowd::run(arguments),
        "door" => door::run(arguments),
        "file_store" => file_store::run(arguments),
        "fill" => fill::run(arguments),
        "grpc_load" => grpc_load::run(arguments),
        "h2_floor" => h2_floor::run(arguments),
        "hyper_floor" => hyper_floor::run(arguments),
        "in_process" => in_process::run(arguments),
        "observer_cost" => Ok(observer_cost::run()?),
        "paced_pool" => paced_pool::run(arguments),
        "plain_door" => plain_door::run(arguments),
        "stores_load" => stores_load::run(arguments),
        "sync_load" => sync_load::run(arguments),
        "tickets" => Ok(tickets::run(arguments)?),
        "usage" => Ok(usage::run(arguments)?),
        _ => Err(format!("there is no program {program:?}: see bench/src/main.rs").into()),
    }
}
