package io.weirgate;

/** The engine failed: a store cannot be opened, or it panicked. Bad input is an {@link IllegalArgumentException}. */
public final class WeirgateException extends RuntimeException {
    private static final long serialVersionUID = 1L;

    public WeirgateException(String message) {
        super(message);
    }
}
