fn main() {
    // Windows gives the main thread 1 MiB of stack. The limits on nesting in files assume the 8 MiB of other systems.
    if std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|toolchain| toolchain == "msvc") {
        println!("cargo::rustc-link-arg-bins=/STACK:{}", 8 << 20);
    }
    println!("cargo::rerun-if-changed=build.rs");
}
