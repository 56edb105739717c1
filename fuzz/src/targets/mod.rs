/// One kind of input.
pub struct Target {
    /// The name of its module.
    pub name: &'static str,
    /// Tries one input.
    pub run: fn(&[u8]),
    /// Inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

mod bodies;
mod calendars;
mod cases;
mod llm;
mod logs;
mod lookups;
mod policies;
mod proxy_protocol;
mod records;
mod redis;
mod table;
mod tickets;

macro_rules! targets {
    ($($name:ident),*) => {
        /// Every target.
        pub const TARGETS: &[Target] = &[$(Target { name: stringify!($name), run: $name::run, seeds: $name::seeds }),*];

        #[cfg(test)]
        mod takes_its_seeds {
            $(#[test]
            fn $name() {
                let seeds = super::$name::seeds();
                assert!(!seeds.is_empty());
                seeds.iter().for_each(|seed| super::$name::run(seed));
            })*
        }
    };
}

targets!(bodies, calendars, cases, llm, logs, lookups, policies, proxy_protocol, records, redis, table, tickets);
