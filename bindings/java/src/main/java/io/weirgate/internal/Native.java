package io.weirgate.internal;

/**
 * The engine's methods, which {@code lib.rs} implements.
 *
 * <p>A method that asks the store returns an {@code Object} for an {@link Answer}. A decision is the array of a
 * {@link RawDecision}.
 */
final class Native {
    static {
        Library.load();
        // Elsewhere the library has an exit handler. Requests that other hooks are finishing keep their slots.
        if (Library.IS_WINDOWS) {
            Runtime.getRuntime().addShutdownHook(new Thread(Native::leaveAll, "weirgate-close"));
        }
    }

    private Native() {
    }

    static native long open(String options, Setup setup, boolean testRun);

    static native void start(long engine);

    static native void retire(long engine);

    static native void close(long engine);

    static native boolean enabled(long engine);

    static native Needs needs(long engine);

    static native void refuseOpenProxy(long engine, String setting);

    static native String metrics(long engine);

    /**
     * Returns null, and charges nothing, if a reload has changed the needs since {@code version}.
     *
     * @param request method, target, mount and peer; {@code headerTexts} names and values of headers; and attributes
     */
    static native Object admit(long engine, int version, byte[] request, int headerTexts, byte[] earlier,
            boolean provisional);

    /** The {@link Texts} are the names and values of attributes. */
    static native Object check(long engine, byte[] texts, boolean charge);

    static native RawRefusal refusal(long engine, byte[] encoded, String accept, String origin);

    static native Object settle(long engine, String ticket, String settlement);

    static native Object renew(long engine, String ticket);

    /** Returns the handle of a waiter. A negative timeout is none. */
    static native long startWait(long engine, byte[] texts, long timeoutMillis);

    static native Object step(long waiter);

    static native void endWait(long waiter);

    static native Object pause(long engine, byte[] texts, long millis);

    /** The answer is made of maps, lists, strings, numbers and booleans. */
    static native Object call(long[] engines, String action, byte[] texts, String options);

    static native Object waitFor(long pending);

    /** Returns at once. {@link #nextAnswer} gives the result when it has come. */
    static native void sendWhenAnswered(long pending, long number);

    /** Blocks until a result has come, notes its number in the array, and then returns or throws it. */
    static native Object nextAnswer(long[] number);

    static native DecisionDetails details(byte[] encoded);

    static native void finish(long hold, int status, long requestBytes, long responseBytes, boolean mayClear);

    static native void cancel(long hold);

    static native void leaveAll();

    static native void forgetMemory();

    static native void advanceClock(long millis);
}
