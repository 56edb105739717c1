//! The `weirgate` command.
//!
//! `cli` starts the front doors (`doors`) and the admin listener (`admin`), which are both built on `net`.

mod admin;
mod cli;
mod doors;
mod flags;
mod net;
mod watch;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
