import tempfile
import unittest
from pathlib import Path

from cycles import cycles


def found_in(files):
    with tempfile.TemporaryDirectory() as folder:
        for name, code in files.items():
            file = Path(folder, f"{name}.rs")
            file.parent.mkdir(exist_ok=True)
            file.write_text(code)
        return [cycle.replace(f"{folder}/", "") for cycle in cycles(Path(folder))]


def found_if_b_has(code, root=""):
    return found_in({"lib": f"mod a; mod b; {root}", "a": "use crate::b::B;\npub struct A;", "b": code})


class Cycles(unittest.TestCase):
    def test_every_way_to_name_a_sibling_is_seen(self):
        for code, root in [
            ("use super::a::A;", ""),
            ("use crate::{Other, a::{self as first}};", ""),
            ("fn f() { crate::a::A::new() }", ""),
            ("mod inner { use super::super::a::*; }", ""),
            ("use crate::{Other, Renamed};", "pub use a::A as Renamed;"),
            ("use crate::A;", "pub use self::a::*;"),
            ("use super::*; fn f() { A::new() }", "use a::A;"),
            ("#[cfg(test)] mod tests { fn f() { '}'; } } use super::a::A;", ""),
        ]:
            with self.subTest(code):
                [cycle] = found_if_b_has(code, root)
                self.assertIn("a.rs:1: crate::b::B", cycle)
                self.assertIn("b.rs:1: ", cycle)

    def test_comments_strings_tests_and_other_crates_are_not_imports(self):
        for code in [
            "/// See [`crate::a::A`].",
            'const TEXT: &str = r#"a " crate::a::A"#;',
            "#[cfg(test)]\nmod tests { use crate::a::A; }",
            "use a::a; use crate::Root;",
        ]:
            with self.subTest(code):
                self.assertEqual(found_if_b_has(code, "pub struct Root;"), [])

    def test_a_long_cycle_below_the_root_is_found(self):
        files = {"m/mod": "mod x; mod y; mod z; use z::Z;", "m/x": "use super::y::Y;", "m/y": "use super::Z;"}
        self.assertEqual(found_in(files), [])
        [cycle] = found_in(files | {"lib": "mod m;", "m/z": "use crate::m::x::X;"})
        self.assertIn("m::x -> m::y -> m::z", cycle)
