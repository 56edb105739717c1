//! What the Node, Python and Java bindings share.
