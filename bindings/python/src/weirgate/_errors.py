class WeirgateError(Exception):
    """The base of Weirgate's errors. A refused request is not one of them."""


class OptionError(WeirgateError, ValueError):
    """A bad option or policy."""


class InputError(WeirgateError, ValueError):
    """A bad attribute or settlement."""


class StoreError(WeirgateError):
    """The store cannot be opened or reached."""


class PanicError(WeirgateError, RuntimeError):
    """A fault in Weirgate's Rust code."""
